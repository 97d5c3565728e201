"""Whatever happens to a picture, its labels must still lie on its objects."""

import cv2
import numpy as np
import pytest
import torch

from yolo_edge.head import Head
from yolo_edge.measure.truth import Truth
from yolo_edge.recipe import Recipe
from yolo_edge.train.anchors import k_means
from yolo_edge.train.augment import Augmenter
from yolo_edge.train.batches import collate
from yolo_edge.train.data import Split
from yolo_edge.train.objects import Objects

SIDE = 128
TRUE_COLOURS = {"hue": 0, "saturation": 0, "brightness": 0}
# A slanted red bar, with a green dot at its left end and a blue one at its right.
BAR = cv2.boxPoints(((90, 50), (100, 36), 25)).astype(float)
DOTS = np.array([(58, 35), (122, 65)])


@pytest.fixture
def examples(tmp_path):
    picture = np.zeros((120, 200, 3), np.uint8)
    cv2.fillPoly(picture, [np.rint((BAR - 0.5) * 16).astype(np.int32)], (0, 0, 255), shift=4)
    for dot, colour in zip(DOTS, [(0, 255, 255), (255, 0, 255)], strict=True):
        cv2.circle(picture, dot.tolist(), 9, colour, -1)
    cv2.imwrite(str(tmp_path / "bar.png"), picture)

    def make(task, mirrored=(1, 0), epoch=0, **settings):
        outline = BAR / (200, 120)
        keypoints = np.column_stack([DOTS / (200, 120), [2, 2]]) if task == "pose" else None
        truth = Truth(0, (*outline.min(0), *outline.max(0)), (outline,), keypoints=keypoints)
        split = Split(
            [tmp_path / "bar.png"] * 40, [[truth]] * 40, SIDE, Head(("a",), (8,), 1, task, 6)
        )
        augmenter = Augmenter(split, Recipe(**TRUE_COLOURS | settings), mirrored)
        return [augmenter[epoch, index] for index in range(40)]

    return make


def red_of(picture):
    return picture[..., 2] > 160


@pytest.mark.parametrize("settings", [{}, {"mosaic": 0}, {"copy_paste": 1}])
def test_masks_and_boxes_follow_the_picture(examples, settings):
    batch = examples("segment", **settings)
    _, targets = collate(batch, "segment")
    red = np.array([red_of(picture)[2::4, 2::4] for picture, _ in batch])
    labelled = targets.masks.numpy() >= 0
    assert (red & labelled).sum() / (red | labelled).sum() > 0.9
    for index, (image, box) in enumerate(zip(targets.images, targets.boxes, strict=True)):
        rows, columns = np.nonzero(targets.masks[image].numpy() == index)
        points = 4 * np.column_stack([columns, rows]) + 2
        assert ((points >= box[:2].numpy() - 1) & (points <= box[2:].numpy() + 1)).all()


def test_a_lone_box_is_tight(examples):
    for picture, objects in examples("detect", mosaic=0):
        x, y, width, height = cv2.boundingRect(red_of(picture).view(np.uint8))
        np.testing.assert_allclose(objects.boxes[0].ravel(), [x, y, x + width, y + height], atol=2)


def test_rotated_boxes_turn_with_a_mirror_image(examples):
    _, targets = collate(examples("obb", mosaic=0, scale=0), "obb")
    assert set(np.degrees(targets.angles.numpy()).round()) == {25, -25}
    sizes = targets.boxes[:, 2:] - targets.boxes[:, :2]
    np.testing.assert_allclose(sizes, np.tile([64, 23], (40, 1)), atol=0.5)


@pytest.mark.parametrize("mirrored", [(1, 0), None])
def test_left_keypoints_stay_on_the_left(examples, mirrored):
    colours = set()
    for picture, objects in examples("pose", mirrored):
        for left, right in objects.keypoints:
            assert left[0] < right[0]
            if left[2] and (left[:2] > 2).all() and (left[:2] < SIDE - 2).all():
                colours.add(tuple(picture[int(left[1]), int(left[0])] > 127))
    assert colours == {(False, True, True)} | ({(True, False, True)} if mirrored else set())


def test_mixing_adds_objects_until_the_last_epochs(examples):
    def count(**settings):
        return sum(len(objects) for _, objects in examples("segment", **settings))

    assert 40 == count(epoch=90, mixup=1, copy_paste=1) < count(epoch=89) < count(copy_paste=1)
    assert count(mixup=1) > 1.5 * count()


def test_colours_vary_within_their_bounds(examples):
    pictures = [p for p, _ in examples("detect", mosaic=0, hue=0.015, brightness=0.4)]
    brightest = [int(picture[..., 2].max()) for picture in pictures]
    assert 0.6 * 255 - 1 <= min(brightest) < 200 and max(brightest) == 255


def test_a_cut_polygon_is_the_true_intersection():
    random = np.random.default_rng(0)
    window = np.float32([(0, 0), (50, 0), (50, 50), (0, 50)])
    for _ in range(30):
        outline = cv2.convexHull(random.uniform(-20, 70, (9, 2)).astype(np.float32))[:, 0]
        truth = Truth(0, (*outline.min(0), *outline.max(0)), (outline.astype(float),))
        [cut] = Objects.of([truth], 0).cut_to(np.zeros(2), np.full(2, 50)).outlines
        area, _ = cv2.intersectConvexConvex(outline, window)
        assert cv2.contourArea(cut.astype(np.float32)) == pytest.approx(area, rel=1e-3)


def test_k_means_finds_the_shapes_that_made_the_labels():
    shapes = torch.tensor([(10.0, 12), (60, 20), (30, 90), (200, 180)])
    sizes = shapes.repeat(100, 1) * (1 + 0.05 * torch.randn(400, 2, generator=torch.Generator()))
    torch.testing.assert_close(k_means(sizes, 4), shapes, rtol=0.03, atol=0)
