from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from yolo_edge.backends import BACKENDS, PRECISIONS, check_choice
from yolo_edge.bundle import Bundle
from yolo_edge.cli import options
from yolo_edge.cli.display import progress_bar, say, show_table
from yolo_edge.cli.outputs import check_json_output, write_report
from yolo_edge.detector import Detector
from yolo_edge.errors import CheckFailedError, UnavailableError, YoloEdgeError
from yolo_edge.geometry import size_text
from yolo_edge.images import read_image
from yolo_edge.measure.latency import measure_latency, self_test_frames


def command(
    bundle_path: options.BundlePath,
    backend: Annotated[
        list[str] | None, Option(help="Only this back end; may be repeated.", show_default="all")
    ] = None,
    precision: Annotated[
        list[str] | None, Option(help="Only this precision; may be repeated.", show_default="all")
    ] = None,
    frame: Annotated[str, Option(help="Scale the bundle's frames to WIDTHxHEIGHT.")] = "1280x720",
    image: Annotated[
        Path | None, Option(help="Time this picture instead, at its own size.")
    ] = None,
    runs: Annotated[int, Option(min=1, help="Timed frames per row.")] = 200,
    json_path: options.JsonReport = None,
    imgsz: options.Imgsz = None,
    device: options.Device = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Measure latency from frame to boxes, per back end, precision and stage."""
    for name in backend or []:
        check_choice("backend", name, tuple(BACKENDS))
    for name in precision or []:
        check_choice("precision", name, PRECISIONS)
    check_json_output(json_path, force)
    bundle = Bundle.open(bundle_path)
    size = bundle.input_size(options.parse_size(imgsz))
    shape = options.parse_shape(frame, "--frame")
    frames = [read_image(image)] if image else self_test_frames(bundle, shape)

    results: list[dict[str, Any]] = []
    skipped: dict[str, str] = {}
    with progress_bar() as progress:
        for name in backend or BACKENDS:
            try:
                BACKENDS[name].describe(device)
            except UnavailableError as error:
                skipped[name] = str(error)
                continue
            for choice in precision or PRECISIONS:
                progress(f"Timing {name} {choice}", 0, None)
                try:
                    with Detector(
                        bundle_path, name, choice, imgsz=size, device=device, threads=threads
                    ) as detector:
                        stages = measure_latency(detector, frames, runs)
                except (UnavailableError, CheckFailedError) as error:
                    skipped[f"{name} {choice}"] = str(error)
                    continue
                row = {"backend": name, "precision": choice, "executes": detector.executes}
                results.append({**row, "ms": {key: asdict(ms) for key, ms in stages.items()}})

    frame_text = size_text(frames[0].shape[:2])
    if results:
        say(f"Milliseconds as p50 / p99: {frame_text} frames, imgsz {size_text(size)}, {runs} runs")
        _show(results)
    for subject, reason in skipped.items():
        say(f"{subject} cannot run here: {reason}")
    if not results:
        raise YoloEdgeError("No back end can run this bundle here.")
    setting = {"frame": frame_text, "imgsz": size, "runs": runs}
    write_report(json_path, {**setting, "results": results, "skipped": skipped})


def _show(results: list[dict[str, Any]]) -> None:
    rows = [
        [f"{result['backend']} {result['precision']}"]
        + [f"{ms['p50']:.2f} / {ms['p99']:.2f}" for ms in result["ms"].values()]
        for result in results
    ]
    show_table(["", *results[0]["ms"]], rows, text_columns=1)
    for row, result in zip(rows, results, strict=True):
        say(f"{row[0]} executes {result['executes']}")
