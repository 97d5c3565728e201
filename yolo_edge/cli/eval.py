from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from yolo_edge.cli import options
from yolo_edge.cli.display import progress_bar, say
from yolo_edge.cli.outputs import check_json_output, write_report
from yolo_edge.detector import Detector
from yolo_edge.geometry import size_text
from yolo_edge.measure.evaluate import evaluate


def command(
    bundle: options.BundlePath,
    data: Annotated[Path, Argument(help="A folder of images, or a dataset YAML.")],
    labels: options.Labels = None,
    json_path: options.JsonReport = None,
    conf: Annotated[
        float | None, Option(help="Keep detections that score above this.", show_default="0.001")
    ] = None,
    iou: options.Iou = None,
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    imgsz: options.Imgsz = None,
    device: options.Device = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Measure mAP or top-1 on labelled images; without labels, agreement with the FP32 model."""
    check_json_output(json_path, force)
    size = options.parse_size(imgsz)
    detector = Detector(
        bundle, backend, precision, imgsz=size, device=device, threads=threads, always_gate=True
    )
    with detector, progress_bar() as progress:
        result = evaluate(detector, data, labels, conf, iou, progress)

    say(f"{detector.backend}: {detector.executes}, imgsz {size_text(detector.imgsz)}")
    say(f"{result.images} images, {result.images_with_objects} with labelled objects")
    digits = 2 if result.images_with_objects else 3
    say("   ".join(f"{name} {value:.{digits}f}" for name, value in result.metrics.items()))
    setting = {
        "backend": detector.backend,
        "precision": detector.precision,
        "imgsz": detector.imgsz,
    }
    write_report(json_path, {**setting, "executes": detector.executes, **asdict(result)})
