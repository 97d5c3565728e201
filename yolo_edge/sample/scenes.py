"""Compose one labelled scene from a seed."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_edge.geometry import Shape
from yolo_edge.images import Image
from yolo_edge.sample.backdrop import backdrop, fill
from yolo_edge.sample.props import NAMES, ON_A_POLE, SIDE, VARIANTS, prop

KEYPOINTS = ("top", "bottom", "left", "right")  # the middles of the rotated box's sides
MIRRORED_KEYPOINTS = (0, 1, 3, 2)

_LEAST_VISIBLE = 0.65  # of each object
_MOST_TILT = 0.5  # radians


@dataclass
class Placed:
    """Coordinates are pixels."""

    class_id: int
    corners: NDArray[np.float64]  # of the whole object's rotated box
    visible: NDArray[np.bool_]  # over the whole picture
    area: int  # before anything hid it

    @property
    def keypoints(self) -> NDArray[np.float64]:
        return (self.corners[[0, 2, 3, 1]] + self.corners[[1, 3, 0, 2]]) / 2


def scene(
    seed: tuple[int, ...], shape: Shape, only: int | None = None
) -> tuple[Image, list[Placed]]:
    """With `only`, a close-up of one object of that class."""
    random, (height, width) = np.random.default_rng(seed), shape
    horizon = max(1, int(height * random.uniform(0.25, 0.5)))
    picture = backdrop(random, height, width, horizon)
    placed: list[Placed] = []
    for depth in np.sort(random.random(random.integers(3, 10) if only is None else 1)):
        class_id = int(random.integers(len(NAMES))) if only is None else only
        size = max(shape) * (0.09 + 0.17 * depth) * random.uniform(0.8, 1.25)
        x, foot = (
            random.uniform(0.04, 0.96) * width,
            horizon + (0.1 + 0.9 * depth) * (height - horizon),
        )
        centre = np.array([x, foot - size * (1.1 if NAMES[class_id] in ON_A_POLE else 0.45)])
        if only is not None:
            size, centre = (
                min(shape) * (0.4 + 0.4 * depth),
                random.uniform(0.4, 0.6, 2) * shape[::-1],
            )
            foot = centre[1] + size * (1.1 if NAMES[class_id] in ON_A_POLE else 0.45)
        _place(picture, placed, random, class_id, centre, size, foot)

    light = random.uniform(0.65, 1.1) * random.uniform(0.93, 1.07, 3)
    mottle = cv2.resize(random.normal(1, 0.05, (6, 8, 1)) * light, (width, height)).astype("f4")
    grain = random.standard_normal((height, width, 1), np.float32) * random.uniform(1, 5)
    return (picture * mottle + grain).clip(0, 255).astype(np.uint8), placed


def _place(
    picture: Image,
    placed: list[Placed],
    random: np.random.Generator,
    class_id: int,
    centre: NDArray[np.float64],
    size: float,
    foot: float,
) -> None:
    """Paint an object in front of the others, unless too much of any would be lost."""
    levels, corners = prop(class_id, int(random.integers(VARIANTS)))
    tilt = float(np.clip(random.normal(0, 0.2), -_MOST_TILT, _MOST_TILT))
    turn = np.array([[np.cos(tilt), -np.sin(tilt)], [np.sin(tilt), np.cos(tilt)]])
    linear = turn * (size * random.uniform(0.85, 1.05), size)
    corners = centre + (corners - 0.5) @ linear.T

    level = levels[int(np.clip(np.log2(SIDE / size), 0, len(levels) - 1))]
    per_pixel = linear / len(level)
    shift = centre - 0.5 - per_pixel @ np.full(2, len(level) / 2 - 0.5)
    layer = cv2.warpAffine(level, np.column_stack([per_pixel, shift]), picture.shape[1::-1])
    covered = layer[..., 3] > 127
    area = int((level[..., 3] > 127).sum() * np.linalg.det(per_pixel))
    shown = [(covered, area), *((other.visible & ~covered, other.area) for other in placed)]
    if any(np.count_nonzero(part) < max(_LEAST_VISIBLE * whole, 1) for part, whole in shown):
        return

    # Its shadow and pole go under the objects that are already there.
    under, (x, y) = picture.copy(), centre
    if NAMES[class_id] in ON_A_POLE:
        half = size / 28
        pole = [(x - half, y), (x + half, y), (x + half, foot), (x - half, foot)]
        fill(under, pole, np.full(3, random.uniform(110, 190)))
    else:
        axes = (round(size * 0.45), round(size * 0.1))
        cv2.ellipse(under, (round(x), round(corners[2:, 1].mean())), axes, 0, 0, 360, (0, 0, 0), -1)
        under = cv2.addWeighted(under, 0.3, picture, 0.7, 0)
    for other in placed:
        cv2.copyTo(picture, other.visible.view(np.uint8), under)
        other.visible &= ~covered
    clear = cv2.cvtColor(255 - layer[..., 3], cv2.COLOR_GRAY2BGR)
    behind = cv2.multiply(under, clear, scale=1 / 255)
    cv2.scaleAdd(cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR), random.uniform(0.8, 1), behind, picture)
    placed.append(Placed(class_id, corners, covered, area))
