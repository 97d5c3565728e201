"""Each task's metric, on results whose score can be worked out by hand."""

import json

import cv2
import numpy as np
import pytest
from faster_coco_eval.core import mask as codec

from yolo_edge import Detections, YoloEdgeError
from yolo_edge.head import Head
from yolo_edge.measure.accuracy import Scorer, run_lengths
from yolo_edge.measure.labels import open_labelled

SIZE, NAMES = (100, 200), ("cat", "dog")
BOX = [40, 20, 140, 80]
OUTLINE = [40, 20, 140, 20, 140, 80, 40, 80]
POINTS = [[50, 30, 2], [130, 70, 2], [0, 0, 0]]


def mask(right=140):
    masks = np.zeros((1, *SIZE), bool)
    masks[0, 20:80, 40:right] = True
    return masks


def fractions(numbers):
    return " ".join(map(str, (np.reshape(numbers, (-1, 2)) / SIZE[::-1]).ravel()))


LINES = {
    "detect": "1 0.45 0.5 0.5 0.6",
    "segment": f"1 {fractions(OUTLINE)}",
    "obb": f"1 {fractions(OUTLINE)}",
    "pose": "1 0.45 0.5 0.5 0.6 0.25 0.3 2 0.65 0.7 2 0 0 0",
}


@pytest.mark.parametrize("source", ["text", "coco"])
@pytest.mark.parametrize(
    ("task", "box", "more", "points"),
    [
        ("detect", BOX, {}, 100),
        ("detect", [40, 20, 112, 80], {}, 50),  # IoU 0.72 passes five of the ten thresholds
        ("segment", BOX, {"masks": mask()}, 100),
        ("segment", BOX, {"masks": mask(112)}, 50),
        ("obb", BOX, {"rotated": np.float32([[90, 50, 60, 100, np.pi / 2]])}, 100),
        ("obb", BOX, {"rotated": np.float32([[90, 50, 60, 100, 0]])}, 0),  # IoU 0.43
        ("pose", BOX, {"keypoints": np.float32([[*POINTS[:2], [7, 7, 1]]])}, 100),
        ("pose", BOX, {"keypoints": np.float32([[POINTS[0], [-90, -90, 1], [7, 7, 1]]])}, 10),
    ],
)
def test_map(tmp_path, source, task, box, more, points):
    head = Head(NAMES, (8,), 1, task, extras=9 * (task == "pose"))
    (tmp_path / "a.jpg").touch()
    (tmp_path / "a.txt").write_text(LINES[task])
    annotation = {"image_id": 7, "category_id": 18, "bbox": [40, 20, 100, 60]}
    annotation |= {"segmentation": [OUTLINE], "keypoints": np.ravel(POINTS).tolist()}
    coco = {
        "images": [{"id": 7, "file_name": "val\\a.jpg", "width": 200, "height": 100}],
        "categories": [
            {"id": 0, "name": "pets"},
            {"id": 17, "name": "cat"},
            {"id": 18, "name": "dog"},
        ],
        "annotations": [annotation],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    labels = tmp_path / "coco.json" if source == "coco" else None
    scorer = Scorer(head, open_labelled(tmp_path, head, labels).truths)
    scorer.add(0, Detections.from_rows(np.float32([[*box, 0.9, 1]]), NAMES, **more), SIZE)
    assert next(iter(scorer.metrics().values())) == pytest.approx(points)


def test_class_folders_give_top_1_and_top_5(tmp_path):
    head = Head(("dog", "cat"), (32,), 1, "classify")
    for name in ("val/cat/a.png", "val/cat/b.png", "val/dog/c.png", "train/cat/d.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / name), np.zeros((2, 2), np.uint8))
    images, truths = open_labelled(tmp_path, head)
    scorer = Scorer(head, truths)
    cat_first = Detections.from_rows(np.float32([[*BOX, 0.9, 1], [*BOX, 0.1, 0]]), head.names)
    for position in range(len(images)):
        scorer.add(position, cat_first, SIZE)
    assert scorer.metrics() == pytest.approx({"top-1": 200 / 3, "top-5": 100})


def test_boxes_cannot_score_a_segmenter(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "a.txt").write_text(LINES["detect"])
    with pytest.raises(YoloEdgeError, match="line 1: expected a class and a polygon"):
        open_labelled(tmp_path, Head(NAMES, (8,), 1, "segment", 8))


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_run_lengths_decode_to_the_mask(share):
    bits = np.random.default_rng(0).random((7, 9)) < share
    np.testing.assert_array_equal(codec.decode(run_lengths(bits)), bits)
