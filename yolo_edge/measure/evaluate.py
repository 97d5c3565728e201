"""Score a Detector on a dataset: against its labels, or else against the FP32 model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yolo_edge.agreement import agreement, collecting
from yolo_edge.detections import Detections
from yolo_edge.detector import Detector
from yolo_edge.geometry import Shape
from yolo_edge.measure.accuracy import EVAL_CONF, Accuracy, accuracy
from yolo_edge.measure.dataset import open_dataset
from yolo_edge.measure.labels import label_file, read_labels
from yolo_edge.progress import Progress, silent
from yolo_edge.stream.files import Failed, detect_files


@dataclass(frozen=True)
class Evaluation:
    images: int
    label_files: int
    accuracy: Accuracy | None = None
    agreement: float | None = None


def evaluate(
    detector: Detector,
    data: Path,
    conf: float = EVAL_CONF,
    iou: float = 0.7,
    progress: Progress = silent,
) -> Evaluation:
    dataset = open_dataset(data)
    paths = dataset.images
    labels = read_labels(dataset, detector.names)
    if labels is not None:
        found, sizes = _detect(detector, paths, conf, iou, progress)
        label_files = sum(label_file(path) is not None for path in paths)
        return Evaluation(len(paths), label_files, accuracy=accuracy(found, labels, sizes))

    conf = collecting().conf
    # Export has shown that the FP32 graph equals the reference model, which needs PyTorch.
    with Detector(detector.bundle.folder, precision="fp32", imgsz=detector.imgsz) as reference:
        expected, _ = _detect(reference, paths, conf, iou, progress)
    found, _ = _detect(detector, paths, conf, iou, progress)
    return Evaluation(len(paths), 0, agreement=agreement(zip(expected, found, strict=True)))


def _detect(
    detector: Detector, paths: Sequence[Path], conf: float, iou: float, progress: Progress
) -> tuple[list[Detections], list[Shape]]:
    found, sizes = {}, {}
    for result in detect_files(detector, paths, conf=conf, iou=iou):
        if isinstance(result, Failed):
            raise result.error  # a score over fewer images would pass for the real one
        found[result.position], sizes[result.position] = result.found, result.image.shape[:2]
        progress(f"Running {detector.backend} {detector.precision}", len(found), len(paths))
    return [found[at] for at in range(len(paths))], [sizes[at] for at in range(len(paths))]
