"""Each task's engine. `compile` passes only if it reproduces the reference's masks and points."""

import cv2
import pytest

from support import FIXTURES, assert_same, frames_of, succeeded, yolo_edge
from yolo_edge import Detector

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("task", "precision", "field", "shape"),
    [
        ("segment", "fp16", "masks", (120, 160)),
        ("pose", "fp32", "keypoints", (3, 3)),
        ("obb", "fp32", "rotated", (5,)),
        ("classify", "fp32", "scores", ()),
    ],
)
def test_a_task(task, precision, field, shape):
    bundle = FIXTURES / f"format-1-{task}"
    options = ["--backend", "tensorrt", "--precision", precision, "--batch", 3]
    assert float(succeeded(yolo_edge("compile", bundle, *options)).split()[-1]) > 0.95
    frames = [cv2.resize(frame, (160, 120)) for frame in frames_of(bundle)]
    with Detector(bundle, "tensorrt", precision) as detector:
        together = detector.batch(frames, conf=0.02)
        alone = [detector(frame, conf=0.02) for frame in frames]
    assert_same(together, alone)
    for first, second in zip(together, alone, strict=True):
        assert len(first) and getattr(first, field).shape == (len(first), *shape)
        assert (getattr(first, field) == getattr(second, field)).all()
