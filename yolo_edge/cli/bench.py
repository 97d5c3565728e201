from contextlib import closing
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Annotated

import cv2
import msgspec
from typer import Argument, Option

from yolo_edge import limits
from yolo_edge.bench.sweep import Sweep
from yolo_edge.bundle import Bundle
from yolo_edge.cli import options
from yolo_edge.cli.display import progress_bar, say
from yolo_edge.cli.outputs import check_json_output, write_report
from yolo_edge.cli.report import Deadline, Html, check_html_output, show
from yolo_edge.errors import YoloEdgeError
from yolo_edge.frames import bgr_of
from yolo_edge.geometry import Shape
from yolo_edge.images import Image
from yolo_edge.measure.latency import self_test_frames
from yolo_edge.stream.opening import open_sources

_CAMERA = "1280x720"
_FRAMES = 8
_VIDEO_STEP = 15  # frames between those that are taken, so that they differ
_SECONDS, _SECONDS_TO_DECIDE = 4, 12  # p99 needs more calls


def command(
    bundles: Annotated[list[Path], Argument(metavar="BUNDLE...", help="Folders from `export`.")],
    backend: Annotated[
        list[str] | None,
        Option(help="Only this back end, or pytorch; may be repeated.", show_default="all"),
    ] = None,
    precision: Annotated[
        list[str] | None, Option(help="Only this precision; may be repeated.", show_default="all")
    ] = None,
    imgsz: Annotated[
        list[str] | None,
        Option(help="Longest side, or WIDTHxHEIGHT; may be repeated.", show_default="the bundle's"),
    ] = None,
    batch: Annotated[
        list[int] | None,
        Option(min=1, max=limits.BATCH, help="Frames per call; may be repeated.", show_default="1"),
    ] = None,
    frame: Annotated[
        str | None, Option(help="Scale the frames to WIDTHxHEIGHT.", show_default=_CAMERA)
    ] = None,
    image: Annotated[
        str | None,
        Option(help="Time frames of this picture, folder, video or camera, at their own size."),
    ] = None,
    data: Annotated[Path | None, Option(help="Labelled images, to measure mAP on.")] = None,
    labels: options.Labels = None,
    rate: Annotated[
        float | None,
        Option(min=0.1, help="Pace the frames as a camera would, at this many a second."),
    ] = None,
    deadline: Deadline = None,
    seconds: Annotated[
        float | None,
        Option(min=0, help="To time each row for.", show_default="4; 12 with --rate or --deadline"),
    ] = None,
    runs: Annotated[int | None, Option(min=1, help="Time this many calls instead.")] = None,
    profile: Annotated[bool, Option("--profile", help="List the slowest layers.")] = False,
    json_path: options.JsonReport = None,
    html: Html = None,
    device: options.Device = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Measure latency, memory and power beside accuracy, for each way to run the bundles."""
    check_json_output(json_path, force)
    check_html_output(html, force)
    opened = [Bundle.open(path) for path in bundles]
    shape = options.parse_shape(frame or _CAMERA, "--frame")
    frames = (
        _frames_of(image, shape if frame else None) if image else self_test_frames(opened[0], shape)
    )
    usual = _SECONDS_TO_DECIDE if rate or deadline else _SECONDS
    sweep = Sweep(
        bundles=opened,
        backends=backend or [],
        precisions=precision or [],
        sizes=[options.parse_size(size) for size in imgsz or []] or [None],
        batches=batch or [1],
        frames=frames,
        seconds=usual if seconds is None else seconds,
        runs=runs,
        rate=rate,
        deadline=deadline,
        data=data,
        labels=labels,
        profile=profile,
        device=device,
        threads=threads,
    )
    with progress_bar() as progress:
        report = sweep.run(progress)
    if not report.results:
        for subject, reason in report.skipped.items():
            say(f"{subject} cannot run here: {reason}")
        raise YoloEdgeError("No back end can run this here.")
    write_report(json_path, msgspec.to_builtins(report))
    show([report], deadline, html)


def _frames_of(name: str, shape: Shape | None) -> list[Image]:
    source, frames = open_sources([name], 0, None, None)[0], []
    step = 1 if source.files else min(_VIDEO_STEP, (source.count or 10**9) // _FRAMES or 1)
    with closing(source.captures(Event())) as captures:
        for capture in islice(captures, 0, _FRAMES * step, step):
            if isinstance(capture.picture, YoloEdgeError):
                raise capture.picture
            picture = bgr_of(capture.picture)
            frames.append(cv2.resize(picture, shape[::-1]) if shape else picture)
    return frames
