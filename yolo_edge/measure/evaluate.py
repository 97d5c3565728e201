"""Score a Detector on a dataset: against its labels, or else against the FP32 model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from yolo_edge.agreement import agreement, collecting, sketch
from yolo_edge.detections import Detections, Rows
from yolo_edge.detector import Detector
from yolo_edge.geometry import Shape
from yolo_edge.measure.accuracy import Scorer, scoring_conf
from yolo_edge.measure.labels import open_labelled
from yolo_edge.progress import Progress, silent, tracked
from yolo_edge.stream.opening import image_files


@dataclass(frozen=True)
class Evaluation:
    images: int
    images_with_objects: int
    metrics: dict[str, float]  # the task's main one first


def evaluate(
    detector: Detector,
    data: Path,
    labels: Path | None = None,
    conf: float | None = None,
    iou: float | None = None,
    progress: Progress = silent,
) -> Evaluation:
    paths, truths = open_labelled(data, detector.bundle.head, labels)
    if truths:
        conf = scoring_conf(detector.bundle.head) if conf is None else conf
        scorer = Scorer(detector.bundle.head, truths)
        for position, (found, size) in enumerate(_detect(detector, paths, conf, iou, progress)):
            scorer.add(position, found, size)
        return Evaluation(len(paths), sum(map(bool, truths)), scorer.metrics())

    def sketches(source: Detector) -> list[Rows]:
        results = _detect(source, paths, collecting().conf, iou, progress)
        return [sketch(found) for found, _ in results]

    # Export has shown that the FP32 graph equals the reference model, which needs PyTorch.
    with Detector(detector.bundle.folder, precision="fp32", imgsz=detector.imgsz) as reference:
        expected = sketches(reference)
    pairs = zip(expected, sketches(detector), strict=True)
    return Evaluation(len(paths), 0, {"agreement with FP32": agreement(pairs, detector.task)})


def _detect(
    detector: Detector, paths: Sequence[Path], conf: float, iou: float | None, progress: Progress
) -> Iterator[tuple[Detections, Shape]]:
    """A file that cannot be read raises: a score over fewer images would pass for the real one."""
    task = f"Running {detector.backend} {detector.precision}"
    with detector.stream(image_files(task, paths), conf, iou) as stream:
        for _, result in zip(tracked(paths, task, progress), stream, strict=True):
            yield result.detections, result.picture.shape[:2]
