"""What lies behind the sample's objects: sky, buildings, trees, a road and litter."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from yolo_edge.images import Image

_SKIES = [((215, 150, 90), (240, 225, 205)), ((150, 100, 80), (150, 190, 245)), ((165,) * 3,) * 2]
_GROUNDS = [(70, 135, 95), (120, 160, 185), (140, 140, 138), (75, 105, 130)]
_SUBPIXEL_BITS = 4


def fill(picture: Image, points: ArrayLike, colour: ArrayLike) -> None:
    outline = np.rint(np.multiply(points, 1 << _SUBPIXEL_BITS)).astype(np.int32)
    cv2.fillPoly(picture, [outline], np.asarray(colour).tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)


def backdrop(random: np.random.Generator, height: int, width: int, horizon: int) -> Image:
    picture = np.empty((height, width, 3), np.uint8)
    zenith, haze = np.add(_SKIES[random.integers(len(_SKIES))], random.uniform(-10, 10, (2, 3)))
    ground = np.add(_GROUNDS[random.integers(len(_GROUNDS))], random.uniform(-20, 20, 3))
    picture[:horizon] = np.linspace(zenith, haze, horizon)[:, None]
    picture[horizon:] = np.linspace(ground, 0.75 * ground, height - horizon)[:, None]

    def block(x: float, y: float, across: float, up: float, colour: ArrayLike) -> None:
        fill(picture, [(x, y), (x + across, y), (x + across, y - up), (x, y - up)], colour)

    def blob(x: float, y: float, across: float, up: float, corners: int, colour: ArrayLike) -> None:
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + random.uniform(0, 7)
        reach = random.uniform(0.75, 1.1, (corners, 1)) * (across, up)
        fill(picture, (x, y) + reach * np.column_stack([np.cos(angles), np.sin(angles)]), colour)

    for _ in range(random.integers(2, 9)):  # buildings
        x, across, up = random.uniform((-0.1, 0.08, 0.25), (1, 0.22, 0.9)) * (width, width, horizon)
        wall = random.uniform(80, 190) + random.uniform(-25, 25, 3)
        block(x, horizon, across, up, wall)
        glass, pane = wall * random.choice([0.55, 1.18]), across / 7
        for row in np.arange(1.5 * pane, up - 1.5 * pane, 2 * pane):
            for column in (1, 3, 5):
                block(x + column * pane, horizon - row, pane, pane, glass)
    for _ in range(random.integers(0, 7)):  # trees
        x, size = random.uniform((0, 0.03), (1, 0.07)) * width
        block(x - size / 8, horizon + 1, size / 4, size, (40, 60, 85))
        blob(x, horizon - 1.5 * size, size, size, 14, random.uniform((30, 85, 30), (60, 140, 80)))

    far, near, half = random.uniform((0.2, 0.1, 0.3), (0.8, 0.9, 0.7)) * width
    road = [(far - 3, horizon), (far + 3, horizon), (near + half, height), (near - half, height)]
    fill(picture, road, np.full(3, random.uniform(55, 105)))
    for start in (0.05, 0.16, 0.36, 0.68):  # its centre line
        depths = np.array([start, start, 1.4 * start, 1.4 * start])
        xs = far + depths * (near - far + np.array([-1, 1, 1, -1]) * width / 70)
        fill(picture, np.column_stack([xs, horizon + depths * (height - horizon)]), (215, 220, 220))
    for _ in range(random.integers(8, 30)):  # stones and litter, in the objects' colours too
        x, depth, size = random.uniform((0, 0, 0.01), (width, 1, 0.045))
        size *= width * (0.3 + depth)
        colour = random.uniform(20, 235, 3) if random.random() < 0.4 else ground * random.random()
        y = horizon + size + depth * (height - horizon)
        blob(x, y, size, size * random.uniform(0.3, 0.8), int(random.integers(3, 9)), colour)
    return picture
