"""Divide the calibration frames into those to fit on and those to check on."""

from dataclasses import dataclass

import numpy as np

from yolo_edge.agreement import DEFAULT_CONF, agreement
from yolo_edge.bundle import Calibration
from yolo_edge.calibration.coverage import covering
from yolo_edge.calibration.frames import Selection
from yolo_edge.detections import Rows
from yolo_edge.errors import YoloEdgeError
from yolo_edge.exporter.reference import sketch_all
from yolo_edge.head import Head
from yolo_edge.images import Image
from yolo_edge.pipeline import Pipeline
from yolo_edge.progress import Progress

_CHECK_EVERY = 4
_CONFIDENT = 0.25
_NAMES_SHOWN = 10


@dataclass(frozen=True)
class CalibrationFrames:
    unchecked: list[Image]  # all that are not held out
    fitting: list[Image]  # those of them that cover the rest
    held_out: list[Image]  # those with the most objects first
    answers: list[Rows]  # the float model's, for the held-out frames
    notes: list[str]

    def agreement_of(self, pipeline: Pipeline, head: Head, task: str, progress: Progress) -> float:
        found = sketch_all(pipeline, self.held_out, DEFAULT_CONF, task, progress)
        return agreement(zip(self.answers, found, strict=True), head.task)

    def record(self, method: str, adaptive_rounding: bool) -> Calibration:
        counts = len(self.fitting), len(self.held_out)
        return Calibration(*counts, method, adaptive_rounding, tuple(self.notes))


def hold_out(
    selection: Selection, in_float: Pipeline, head: Head, progress: Progress
) -> CalibrationFrames:
    """Every fourth by the number of objects, so that both sets get full and empty scenes alike."""
    frames, names = selection.frames, head.names
    found = sketch_all(in_float, frames, DEFAULT_CONF, "Finding their objects", progress)
    objects = [rows[rows[:, 4] >= _CONFIDENT, 5] for rows in found]
    if sum(len(class_ids) > 0 for class_ids in objects) < 2:
        raise YoloEdgeError(
            f"The model detects nothing in all, or all but one, of the {len(frames)} calibration "
            "frames, so they can neither calibrate nor check it. Use frames that show its objects."
        )

    notes = list(selection.notes)
    seen = set(np.concatenate(objects).tolist())
    if unseen := [name for class_id, name in enumerate(names) if class_id not in seen]:
        more = ", ..." if len(unseen) > _NAMES_SHOWN else "."
        notes.append(
            f"{len(unseen)} of {len(names)} classes never appear, so INT8 is unchecked on them: "
            + ", ".join(unseen[:_NAMES_SHOWN])
            + more
        )

    order = sorted(range(len(frames)), key=lambda index: -len(objects[index]))
    checking = order[1::_CHECK_EVERY]
    rest = [index for index in range(len(frames)) if index not in checking]
    classes = [set(objects[index].tolist()) for index in rest]
    chosen = [rest[n] for n in sorted(covering(classes, selection.distances[np.ix_(rest, rest)]))]
    unchecked, fitting, held_out = ([frames[n] for n in part] for part in (rest, chosen, checking))
    return CalibrationFrames(unchecked, fitting, held_out, [found[n] for n in checking], notes)
