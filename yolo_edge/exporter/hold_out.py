"""Divide the calibration frames into those to fit on and those to check on."""

from dataclasses import dataclass

import numpy as np

from yolo_edge.agreement import DEFAULT_CONF
from yolo_edge.bundle import Calibration
from yolo_edge.calibration.frames import Selection
from yolo_edge.detections import Rows
from yolo_edge.errors import YoloEdgeError
from yolo_edge.exporter.reference import Reference, sketch_all
from yolo_edge.images import Image
from yolo_edge.progress import Progress

_CHECK_EVERY = 4
_CONFIDENT = 0.25
_NAMES_SHOWN = 10


@dataclass(frozen=True)
class CalibrationFrames:
    fitting: list[Image]
    held_out: list[Image]  # those with the most objects first
    answers: list[Rows]  # the reference's, for the held-out frames
    notes: list[str]

    def record(self, method: str, adaptive_rounding: bool) -> Calibration:
        counts = len(self.fitting), len(self.held_out)
        return Calibration(*counts, method, adaptive_rounding, tuple(self.notes))


def hold_out(selection: Selection, reference: Reference, progress: Progress) -> CalibrationFrames:
    """Every fourth by the number of objects, so that both sets get full and empty scenes alike."""
    frames, names = selection.frames, reference.head.names
    task = "Running the reference"
    found = sketch_all(reference.pipeline(), frames, DEFAULT_CONF, task, progress)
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
    fitting = [frame for index, frame in enumerate(frames) if index not in checking]
    held_out = [frames[index] for index in checking]
    return CalibrationFrames(fitting, held_out, [found[index] for index in checking], notes)
