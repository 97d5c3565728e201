"""Check our reading of a model against the .onnx that its own framework exported.

A fork can change what a block computes and keep its name, which no checkpoint shows.
"""

import ast
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from yolo_edge.detections import Rows
from yolo_edge.errors import CheckFailedError, YoloEdgeError
from yolo_edge.head import Head
from yolo_edge.host.decode import decode
from yolo_edge.host.letterbox import letterboxed
from yolo_edge.images import Image
from yolo_edge.model.network import Network
from yolo_edge.thresholds import Thresholds

_COMPARED = 50  # of their best cells
_EVERYTHING = Thresholds(conf=0, iou=1, max_det=20 * _COMPARED, agnostic=True)


class PeerGraph:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise YoloEdgeError(f"Cannot run {path} as an ONNX graph: {error}") from error
        self._metadata = self._session.get_modelmeta().custom_metadata_map
        self._input = self._session.get_inputs()[0]
        self._tolerance = 0.05 if "float16" in self._input.type else 0.005

    @property
    def is_nms_free(self) -> bool:
        """Such a graph gives rows of (x1, y1, x2, y2, score, class), not every cell's scores."""
        shape = self._session.get_outputs()[0].shape
        return self._metadata.get("end2end") == "True" or list(shape[1:]) == [300, 6]

    def check(self, network: Network, frame: Image) -> None:
        head, (batch, channels, *sides) = network.head, self._input.shape
        if not all(isinstance(side, int) for side in sides):
            sides = ast.literal_eval(self._metadata.get("imgsz", "[640, 640]"))
        if channels == 1:
            frame = frame[..., :1].repeat(3, 2)
        canvas = letterboxed(frame, (sides[0], sides[1]), head)[None]
        images = canvas[..., ::-1][..., :channels].transpose(0, 3, 1, 2) / 255
        images = images.repeat(batch if isinstance(batch, int) else 1, 0)
        dtype = np.float16 if "float16" in self._input.type else np.float32
        theirs = self._session.run(None, {self._input.name: images.astype(dtype)})
        ours = network.session(canvas)

        errors = {}
        if head.whole_output:
            whole = np.moveaxis(theirs[head.task == "segment"][0], 0, -1).ravel()
            same_size = whole.size == ours[-1].size
            gap = np.abs(whole - ours[-1].ravel()).max() if same_size else np.inf
            errors[head.whole_output] = gap / np.abs(whole).max()
        if head.map_names:
            rows = decode(ours[: head.map_count], head, _EVERYTHING)
            errors["detections"] = _worst_error(self._rows(theirs[0][0], head), rows)
        for name, error in errors.items():
            if not error <= self._tolerance:
                raise CheckFailedError(
                    f"Our reading of the model disagrees with {self.path}: the {name} differ by "
                    f"{error:.1%}. Either these are other weights, or they come from a fork whose "
                    "blocks compute something else. No bundle was written."
                )

    def _rows(self, output: NDArray[Any], head: Head) -> Rows:
        """Their best cells, in the form that `decode` gives."""
        output, classes = output.astype(np.float32), len(head.names)
        if self.is_nms_free:
            # A cell can appear again with its second class.
            rows = output[np.sort(np.unique(output[:, :4], axis=0, return_index=True)[1])]
            centred = head.task == "obb"
        else:
            cells = output if not head.logits else output.T  # YOLOv5 has objectness, and rows
            first = 4 if head.logits else 5
            if cells.shape[1] < first + classes:
                return np.empty((0, 0), np.float32)
            scores = cells[:, first : first + classes] * (1 if head.logits else cells[:, 4:5])
            columns = [cells[:, :4], scores.max(1), scores.argmax(1), cells[:, first + classes :]]
            rows, centred = np.column_stack(columns), True
        rows = rows[np.argsort(-rows[:, 4], kind="stable")[:_COMPARED]]
        if centred:
            rows[:, :4] = np.hstack(
                [rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]
            )
        if head.task == "pose" and rows.shape[1] - 6 == head.extras // 3 * 2:
            rows = np.insert(rows, range(8, rows.shape[1] + 1, 2), 1, axis=1)  # all are visible
        return rows


def _worst_error(theirs: Rows, ours: Rows) -> float:
    """Over their rows, the distance to our nearest, as a share of each column's size."""
    if theirs.shape[1] != ours.shape[1]:
        return np.inf
    theirs, ours = np.delete(theirs, 5, 1), np.delete(ours, 5, 1)  # near-ties swap the class
    gaps = np.abs(theirs[:, None] - ours) / (np.abs(theirs).max(0) + 1e-6)
    return float(gaps.max(2).min(1).max())
