import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Option

from yolo_edge.cli import options
from yolo_edge.cli.display import complain, progress_bar, say
from yolo_edge.cli.json_lines import STANDARD_OUTPUT, fields_of, json_lines
from yolo_edge.cli.outputs import check_json_output
from yolo_edge.cli.pictures import Pictures
from yolo_edge.cli.tally import Tally
from yolo_edge.detector import Detector
from yolo_edge.errors import YoloEdgeError
from yolo_edge.images import media_below
from yolo_edge.stream.flow import Stream


def command(
    bundle: options.BundlePath,
    sources: Annotated[
        list[str],
        Argument(
            help="Images, videos, folders, patterns, .txt lists, ROS bags, camera numbers, URLs or "
            "GStreamer pipelines."
        ),
    ],
    json_path: Annotated[
        Path | None, Option("--json", help="Write a JSON line per frame; - is standard output.")
    ] = None,
    save: Annotated[
        Path | None, Option(help="Write annotated pictures and videos to this folder.")
    ] = None,
    track: Annotated[bool, Option("--track", help="Give each object a lasting id.")] = False,
    conf: Annotated[
        float | None, Option(help="Keep detections that score above this.", show_default="0.25")
    ] = None,
    iou: options.Iou = None,
    max_det: Annotated[
        int | None, Option(help="Keep at most this many.", show_default="300; a classifier's top 5")
    ] = None,
    classes: Annotated[str | None, Option(help="Keep only these names or ids: person,2.")] = None,
    agnostic: Annotated[bool, Option("--agnostic", help="Suppress across classes.")] = False,
    frames: Annotated[int | None, Option(min=1, help="Stop after this many results.")] = None,
    reconnect: Annotated[float, Option(min=0, help="Seconds to wait for a lost camera.")] = 30,
    topic: Annotated[str | None, Option(help="Which of a bag's image topics.")] = None,
    bits: Annotated[int | None, Option(help="How many bits a bag's 16-bit images fill.")] = None,
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    imgsz: options.Imgsz = None,
    device: options.Device = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Detect objects in images, videos and live streams. A bad file does not stop the rest."""
    to_pipe = json_path == STANDARD_OUTPUT
    check_json_output(None if to_pipe else json_path, force)
    tally, size = Tally(complain if to_pipe else say), options.parse_size(imgsz)

    def failed(name: str, error: YoloEdgeError) -> None:
        tally.failures += 1
        complain(f"Error: {error}")
        write({"source": name, "error": str(error)})

    with ExitStack() as stack:
        detector = stack.enter_context(
            Detector(bundle, backend, precision, imgsz=size, device=device, threads=threads)
        )
        stream = detector.stream(
            [name for source in sources for name in _without_outputs(source, save)],
            conf,
            iou,
            max_det=max_det,
            classes=_classes(classes, detector.names),
            agnostic=agnostic,
            track=track,
            reconnect=reconnect,
            topic=topic,
            bits=bits,
            on_error=failed,
        )
        live = any(source.live for source in stream.sources)
        folders = [Path(source) for source in sources if source and os.path.isdir(source)]
        pictures = save and stack.enter_context(
            Pictures(save, force, stream.sources, folders, detector.task)
        )
        write = stack.enter_context(json_lines(json_path, live))
        complain(f"Running on {detector.backend}: {detector.executes}")
        progress = stack.enter_context(progress_bar())
        if live:
            stack.enter_context(_ended_by_signals(stream))
        for result in islice(stream, frames):
            source = stream.sources[result.origin]
            if json_path:
                write(fields_of(result, is_still=bool(source.files)))
            if pictures:
                pictures.add(result)
            tally.add(result, is_still=bool(source.files))
            if not source.files:
                task, total = ("Streaming", None) if live else (source.name, source.count)
                progress(task, result.index + 1, total)
    tally.finish()


@contextmanager
def _ended_by_signals(stream: Stream) -> Iterator[None]:
    """Ctrl-C and SIGTERM end the loop between frames, so that what was recorded is kept whole."""

    def end(number: int, frame: object) -> None:
        Thread(target=stream.close).start()  # this thread may hold the stream's lock

    before = {number: signal.signal(number, end) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _without_outputs(source: str, save: Path | None) -> Sequence[str | Path]:
    """Leaves out an earlier run's pictures, when those are saved inside the source folder."""
    folder = Path(source)
    if not (save and os.path.isdir(source) and folder.resolve() in save.resolve().parents):
        return [source]
    own = [path for path in media_below(folder) if save.resolve() not in path.resolve().parents]
    return own or [source]


def _classes(text: str | None, names: tuple[str, ...]) -> list[int | str] | None:
    if text is None:
        return None
    parts = [part.strip() for part in text.split(",")]
    return [int(part) if part.isdecimal() and part not in names else part for part in parts]
