"""How much accuracy INT8 may cost, and whether a graph stays within that."""

from dataclasses import dataclass
from pathlib import Path

from yolo_edge.calibration.search import Verdict
from yolo_edge.errors import YoloEdgeError
from yolo_edge.exporter.hold_out import CalibrationFrames
from yolo_edge.exporter.reference import Reference
from yolo_edge.images import read_image
from yolo_edge.measure.accuracy import Scorer, scoring_conf
from yolo_edge.measure.labels import open_labelled
from yolo_edge.pipeline import Pipeline
from yolo_edge.progress import Progress, tracked
from yolo_edge.thresholds import Thresholds

MIN_AGREEMENT = 0.88  # docs/int8.md has the evidence


@dataclass(frozen=True)
class Budget:
    min_agreement: float | None
    data: Path | None
    max_map_drop: float | None
    labels: Path | None = None

    def __post_init__(self) -> None:
        if self.min_agreement is not None and not 0 <= self.min_agreement <= 1:
            raise YoloEdgeError(f"--min-agreement {self.min_agreement}: expected 0 to 1.")
        if self.max_map_drop is not None and not self.max_map_drop >= 0:
            raise YoloEdgeError(f"--max-map-drop {self.max_map_drop}: expected 0 or more points.")
        if self.max_map_drop is not None and self.data is None:
            raise YoloEdgeError("--max-map-drop needs labelled images: add --data DATASET.")


class Judge:
    def __init__(
        self, budget: Budget, reference: Reference, frames: CalibrationFrames, progress: Progress
    ) -> None:
        self._budget, self._frames, self._progress = budget, frames, progress
        self._head = reference.head
        if budget.data is not None:
            self._labelled = open_labelled(budget.data, reference.head, budget.labels)
            if not self._labelled.truths:
                raise YoloEdgeError(f"{budget.data} has no labels, so it gives no mAP.")
            self._reference_map = self._map(reference.pipeline(), "Scoring the reference")

    def __call__(self, pipeline: Pipeline, subject: str) -> Verdict:
        budget, task = self._budget, f"Checking {subject}"
        score = self._frames.agreement_of(pipeline, self._head, task, self._progress)
        drop = None
        if budget.data is not None:
            drop = self._reference_map - self._map(pipeline, f"Scoring {subject}")

        shortfall = None
        if budget.min_agreement is not None and not score >= budget.min_agreement:
            shortfall = f"it agrees {score:.3f} and --min-agreement is {budget.min_agreement}"
        if drop is not None and budget.max_map_drop is not None and drop > budget.max_map_drop:
            shortfall = f"it loses {drop:.2f} mAP and --max-map-drop is {budget.max_map_drop}"
        return Verdict(score, drop, shortfall)

    def _map(self, pipeline: Pipeline, task: str) -> float:
        scorer = Scorer(self._head, self._labelled.truths or [])
        wanted = Thresholds(scoring_conf(self._head))
        for position, path in enumerate(tracked(self._labelled.images, task, self._progress)):
            image = read_image(path)
            scorer.add(position, pipeline([image], wanted)[0], image.shape[:2])
        return next(iter(scorer.metrics().values()))
