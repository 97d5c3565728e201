from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from yolo_edge.cli import options
from yolo_edge.cli.display import progress_bar, say
from yolo_edge.cli.outputs import check_json_output, write_report
from yolo_edge.detector import Detector
from yolo_edge.geometry import size_text
from yolo_edge.measure.accuracy import EVAL_CONF
from yolo_edge.measure.evaluate import evaluate


def command(
    bundle: options.BundlePath,
    data: Annotated[Path, Argument(help="A folder with images/ and labels/, or a dataset YAML.")],
    json_path: options.JsonReport = None,
    conf: options.Conf = EVAL_CONF,
    iou: options.Iou = 0.7,
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    imgsz: options.Imgsz = None,
    device: options.Device = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Measure mAP on labelled images; without labels, agreement with the FP32 model."""
    check_json_output(json_path, force)
    size = options.parse_size(imgsz)
    detector = Detector(bundle, backend, precision, imgsz=size, device=device, threads=threads)
    with detector, progress_bar() as progress:
        result = evaluate(detector, data, conf, iou, progress)

    say(f"{detector.backend}: {detector.executes}, imgsz {size_text(detector.imgsz)}")
    say(f"{result.images} images, {result.label_files} with a label file")
    if result.accuracy:
        say(f"mAP50-95 {result.accuracy.map50_95:.2f}   mAP50 {result.accuracy.map50:.2f}")
    else:
        say(f"Agreement with FP32 {result.agreement:.3f}")
    setting = {
        "backend": detector.backend,
        "precision": detector.precision,
        "imgsz": detector.imgsz,
    }
    write_report(json_path, {**setting, "executes": detector.executes, **asdict(result)})
