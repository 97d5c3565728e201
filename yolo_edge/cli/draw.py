"""Boxes and labels on a picture."""

import colorsys

import cv2

from yolo_edge.detections import Detections
from yolo_edge.frames import Image

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_GOLDEN = 0.618  # of a turn between hues, so that neighbouring classes differ most


def annotated(image: Image, found: Detections) -> Image:
    picture = image.copy()
    line = max(1, round(max(image.shape[:2]) / 400))
    scale, weight = max(0.4, line / 4), max(1, line // 2)
    worst_first = found[::-1]  # the best end up on top
    for row, label in zip(worst_first.to_rows().tolist(), worst_first.labels, strict=True):
        left, top, right, bottom = map(round, row[:4])
        colour = [255 * part for part in colorsys.hsv_to_rgb(row[5] * _GOLDEN % 1, 0.6, 1)]
        cv2.rectangle(picture, (left, top), (right, bottom), colour, line)

        text = f"{label} {row[4]:.2f}"
        (width, height), descent = cv2.getTextSize(text, _FONT, scale, weight)
        left, top = max(0, min(left, image.shape[1] - width)), max(0, top - height - descent)
        cv2.rectangle(picture, (left, top), (left + width, top + height + descent), colour, -1)
        cv2.putText(
            picture, text, (left, top + height), _FONT, scale, (0, 0, 0), weight, cv2.LINE_AA
        )
    return picture
