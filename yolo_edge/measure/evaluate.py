"""Score a Detector on a dataset: against its labels, or else against the FP32 model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from yolo_edge.agreement import agreement, collecting, sketch
from yolo_edge.detections import Rows
from yolo_edge.detector import Detector
from yolo_edge.measure.accuracy import Scorer, scoring_conf
from yolo_edge.measure.by_shape import Detected, detect_files
from yolo_edge.measure.labels import open_labelled
from yolo_edge.progress import Progress, silent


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
        for position, size, found in _detect(detector, paths, conf, iou, progress):
            scorer.add(position, found, size)
        return Evaluation(len(paths), sum(map(bool, truths)), scorer.metrics())

    def sketches(source: Detector) -> dict[int, Rows]:
        results = _detect(source, paths, collecting().conf, iou, progress)
        return {result.position: sketch(result.found) for result in results}

    # Export has shown that the FP32 graph equals the reference model, which needs PyTorch.
    with Detector(detector.bundle.folder, precision="fp32", imgsz=detector.imgsz) as reference:
        expected = sketches(reference)
    pairs = ((expected[position], rows) for position, rows in sketches(detector).items())
    return Evaluation(len(paths), 0, {"agreement with FP32": agreement(pairs, detector.task)})


def _detect(
    detector: Detector, paths: Sequence[Path], conf: float, iou: float | None, progress: Progress
) -> Iterator[Detected]:
    for done, result in enumerate(detect_files(detector, paths, conf=conf, iou=iou), 1):
        progress(f"Running {detector.backend} {detector.precision}", done, len(paths))
        yield result
