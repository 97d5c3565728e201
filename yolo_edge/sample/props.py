"""The sample's objects, each painted once on a transparent square."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_edge.images import Image

SIDE = 256
VARIANTS = 6  # of each class

Colour = tuple[int, int, int]
Points = Sequence[tuple[float, float]]

_WHITE, _BLACK = (240, 240, 240), (28, 26, 26)
_RED, _ORANGE, _YELLOW, _BLUE = (36, 32, 205), (16, 108, 245), (30, 205, 245), (175, 95, 25)


class Prop(NamedTuple):
    levels: list[Image]  # BGRA with the alpha multiplied in, each half the size of the last
    corners: NDArray[np.float64]  # of its box, clockwise from the top left, as fractions


class _Brush:
    """Coordinates are fractions of the square."""

    def __init__(self) -> None:
        self.canvas = np.zeros((SIDE, SIDE, 4), np.uint8)

    def polygon(self, points: Points | NDArray[np.float64], colour: Colour) -> None:
        outline = np.rint(np.multiply(points, SIDE)).astype(np.int32)
        cv2.fillPoly(self.canvas, [outline], (*colour, 255))

    def box(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        self.polygon([(left, top), (right, top), (right, bottom), (left, bottom)], colour)

    def regular(self, sides: int, radius: float, turn: float, y: float, colour: Colour) -> None:
        angles = turn + np.arange(sides) * 2 * np.pi / sides
        self.polygon((0.5, y) + radius * np.column_stack([np.sin(angles), -np.cos(angles)]), colour)

    def text(self, words: str, y: float, width: float, colour: Colour) -> None:
        # Strokes of our own, since OpenCV 4 and 5 have different fonts.
        letters: dict[str, Points] = {
            "S": [(1, 0), (0, 0), (0, 1), (1, 1), (1, 2), (0, 2)],
            "T": [(0, 0), (1, 0), (0.5, 0), (0.5, 2)],
            "O": [(0, 0), (1, 0), (1, 2), (0, 2), (0, 0)],
            "P": [(0, 2), (0, 0), (1, 0), (1, 1), (0, 1)],
        }
        unit = width / (1.6 * len(words) - 0.6)
        for index, letter in enumerate(words):
            corner = (0.5 - width / 2 + 1.6 * index * unit, y - unit)
            strokes = np.rint((np.multiply(letters[letter], unit) + corner) * SIDE).astype(np.int32)
            cv2.polylines(self.canvas, [strokes], False, (*colour, 255), SIDE // 26)

    def round_off(self) -> None:
        """Light it as a cylinder."""
        light = 0.6 + 0.4 * np.cos((np.linspace(0, 1, SIDE) - 0.42) * 4.2).clip(0)
        self.canvas[..., :3] = self.canvas[..., :3] * light[:, None]


def _cone(brush: _Brush, variant: int) -> None:
    def band(top: float, bottom: float, colour: Colour) -> None:
        upper, lower = (0.045 + 0.23 * y for y in (top, bottom))
        sides = [(-upper, top), (upper, top), (lower, bottom), (-lower, bottom)]
        brush.polygon(np.add(sides, (0.5, 0)), colour)

    band(0.03, 0.9, _ORANGE)
    band(0.26, 0.42, _WHITE)
    if variant % 2:
        band(0.56, 0.68, _WHITE)
    brush.box(0.17, 0.88, 0.83, 0.97, _BLACK if variant % 3 else _ORANGE)
    brush.round_off()


def _barrel(brush: _Brush, variant: int) -> None:
    red, green, blue = colour = (_BLUE, (60, 130, 40), _YELLOW)[variant % 3]
    brush.box(0.2, 0.05, 0.8, 0.95, colour)
    for y in (0.03, 0.33, 0.63, 0.93):
        brush.box(0.185, y, 0.815, y + 0.04, (red // 2, green // 2, blue // 2))
    if variant >= 3:
        brush.regular(4, 0.1, 0, 0.5, _WHITE)
    brush.round_off()


def _barrier(brush: _Brush, variant: int) -> None:
    ground, stripe = ((_WHITE, _RED), (_YELLOW, _BLACK), (_WHITE, _ORANGE))[variant % 3]
    for x in (0.1, 0.82):
        brush.box(x, 0.25, x + 0.08, 0.76, (150, 150, 150))
    for top in (0.24, 0.48):
        brush.box(0.03, top, 0.97, top + 0.19, ground)
        for x in np.arange(0.03, 0.8, 0.245):
            slant = [(0.09, 0), (0.205, 0), (0.115, 0.19), (0, 0.19)]
            brush.polygon(np.add(slant, (x, top)), stripe)


def _stop_sign(brush: _Brush, variant: int) -> None:
    brush.regular(8, 0.51, np.pi / 8, 0.5, _WHITE)
    brush.regular(8, 0.46, np.pi / 8, 0.5, (_RED, (40, 40, 170))[variant % 2])
    brush.text("STOP", 0.5, 0.68, _WHITE)


def _warning_sign(brush: _Brush, variant: int) -> None:
    border, ground = ((_RED, _WHITE), (_BLACK, _YELLOW), (_RED, _YELLOW))[variant % 3]
    brush.regular(3, 0.55, 0, 0.64, border)
    brush.regular(3, 0.39, 0, 0.64, ground)
    brush.box(0.468, 0.43, 0.532, 0.67, _BLACK)
    brush.regular(8, 0.042, 0, 0.75, _BLACK)


def _marker(brush: _Brush, variant: int) -> None:
    brush.box(0.03, 0.03, 0.97, 0.97, _WHITE)
    brush.box(0.11, 0.11, 0.89, 0.89, _BLACK)
    for x, y in 0.24 + 0.13 * np.argwhere(np.random.default_rng(variant).random((4, 4)) < 0.45):
        brush.box(x, y, x + 0.13, y + 0.13, _WHITE)


_PAINTERS: dict[str, Callable[[_Brush, int], None]] = {
    "cone": _cone,
    "barrel": _barrel,
    "barrier": _barrier,
    "stop sign": _stop_sign,
    "warning sign": _warning_sign,
    "marker": _marker,
}
NAMES = tuple(_PAINTERS)
ON_A_POLE = frozenset(NAMES[3:])


@cache
def prop(class_id: int, variant: int) -> Prop:
    brush = _Brush()
    _PAINTERS[NAMES[class_id]](brush, variant)
    levels: list[Image] = [brush.canvas]
    while len(levels[-1]) > 8:
        levels.append(cv2.resize(levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA))
    x, y, width, height = cv2.boundingRect(brush.canvas[..., 3].copy())
    corners = np.add((x, y), [(0, 0), (width, 0), (width, height), (0, height)]) / SIDE
    return Prop(levels, corners)
