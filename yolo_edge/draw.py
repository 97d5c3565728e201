"""Each task's results on a picture."""

import colorsys
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections
from yolo_edge.frames import FrameLike, as_picture, bgr_of
from yolo_edge.head import Task
from yolo_edge.images import Image
from yolo_edge.results import corners_of

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_GOLDEN = 0.618  # of a turn between hues, so that neighbouring classes differ most
_VISIBLE = 0.5
# Chains through COCO's 17 keypoints: the face, the arms, and the legs with the trunk.
_LIMBS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))

Colour = list[float]


def annotated(frame: FrameLike, found: Detections, task: Task = "detect") -> Image:
    """A BGR copy of the frame with the results on it. Pass a classifier's `task` to get a list."""
    picture, labels = bgr_of(as_picture(frame)).copy(), found.labels
    line = max(1, round(max(picture.shape[:2]) / 400))
    colours = [
        [255 * part for part in colorsys.hsv_to_rgb(class_id * _GOLDEN % 1, 0.6, 1)]
        for class_id in found.class_ids.tolist()
    ]
    texts = [f"{label} {score:.2f}" for label, score in zip(labels, found.scores, strict=True)]
    if found.track_ids is not None:
        named = zip(found.track_ids.tolist(), texts, strict=True)
        texts = [text if track_id < 0 else f"#{track_id} {text}" for track_id, text in named]
    if task == "classify":
        bottom = 0
        for text, colour in zip(texts, colours, strict=True):
            bottom = _caption(picture, text, (0, bottom), colour, line, above=False)
        return picture

    worst_first = range(len(found) - 1, -1, -1)  # the best end up on top
    for index in worst_first:
        colour = colours[index]
        if found.masks is not None:
            left, top, right, bottom = np.ceil(found.boxes[index]).astype(int).tolist()
            window, inside = (
                picture[top:bottom, left:right],
                found.masks[index, top:bottom, left:right],
            )
            if window.size:
                tinted = cv2.transform(window, np.column_stack([np.eye(3), colour]) / 2)
                cv2.copyTo(tinted, inside.view(np.uint8), window)
        if found.keypoints is not None:
            _skeleton(picture, found.keypoints[index], colour, line)
    for index in worst_first:
        left, top, right, bottom = np.rint(found.boxes[index]).astype(int).tolist()
        outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        if found.rotated is not None:
            outline = np.rint(corners_of(found.rotated[index : index + 1])[0])
        cv2.polylines(picture, [outline.astype(np.int32)], True, colours[index], line, cv2.LINE_AA)
        _caption(picture, texts[index], (left, top), colours[index], line, above=True)
    return picture


def _caption(
    picture: Image, text: str, corner: tuple[int, int], colour: Colour, line: int, above: bool
) -> int:
    """Return the row below it."""
    scale, weight = max(0.4, line / 4), max(1, line // 2)
    (width, height), descent = cv2.getTextSize(text, _FONT, scale, weight)
    left = max(0, min(corner[0], picture.shape[1] - width))
    top = max(0, corner[1] - above * (height + descent))
    cv2.rectangle(picture, (left, top), (left + width, top + height + descent), colour, -1)
    cv2.putText(picture, text, (left, top + height), _FONT, scale, (0, 0, 0), weight, cv2.LINE_AA)
    return top + height + descent


def _skeleton(picture: Image, keypoints: NDArray[np.float32], colour: Colour, line: int) -> None:
    points, seen = np.rint(keypoints[:, :2]).astype(int).tolist(), keypoints[:, 2] > _VISIBLE
    for limb in _LIMBS if len(points) == 17 else ():
        for start, end in pairwise(limb):
            if seen[start] and seen[end]:
                cv2.line(picture, points[start], points[end], colour, line, cv2.LINE_AA)
    for index in np.flatnonzero(seen):
        cv2.circle(picture, points[index], line + 1, (255, 255, 255), -1, cv2.LINE_AA)
