import numpy as np
import pytest

from nms_cases import head_of
from yolo_edge.geometry import input_shape, place
from yolo_edge.host.letterbox import Letterbox, letterboxed


@pytest.mark.parametrize(
    ("frame", "imgsz", "shape"),
    [
        ((720, 1280), 640, (384, 640)),
        ((1280, 720), 640, (640, 384)),
        ((480, 640), 320, (256, 320)),
        ((20, 8000), 640, (32, 640)),
        ((1, 1), 640, (640, 640)),
        ((720, 1280), (512, 416), (512, 416)),
    ],
)
def test_input_shape(frame, imgsz, shape):
    assert input_shape(frame, imgsz, 32) == shape


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("resize", ["letterbox", "stretch", "crop"])
def test_a_box_returns_from_the_input_to_where_it_was(seed, resize):
    head = head_of(1, resize=resize)
    random = np.random.default_rng(seed)
    height, width = random.integers((600, 700), (900, 2000)).tolist()
    box = np.array([width * 0.3, height * 0.35, width * 0.5, height * 0.7], int)
    frame = np.zeros((height, width, 3), np.uint8)
    frame[box[1] : box[3], box[0] : box[2]] = 255
    rows, columns = np.nonzero(letterboxed(frame, (384, 640), head)[..., 0] > 127)
    seen = np.float32([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.5, 7]])
    [back] = place((height, width), (384, 640), resize).to_source(seen)
    np.testing.assert_allclose(back[:4], box, atol=max(height / 384, width / 640) * 0.6)
    assert back[4:].tolist() == [0.5, 7]


@pytest.mark.parametrize("resize", ["letterbox", "stretch"])
def test_any_frame_fits_its_input_and_its_corners_come_back(resize):
    random = np.random.default_rng(0)
    for _ in range(2000):
        frame = tuple(np.exp(random.uniform(0, 9, 2)).astype(int).tolist())
        imgsz = 32 * int(random.integers(1, 60))
        shape = input_shape(frame, imgsz, 32)
        spot = place(frame, shape, resize)
        assert (
            max(shape) == imgsz
            and 0 <= shape[0] - spot.height < 32
            and 0 <= shape[1] - spot.width < 32
        )
        corners = np.float32(
            [(spot.left, spot.top), (spot.left + spot.width, spot.top + spot.height)]
        )
        np.testing.assert_allclose(spot.points_to_source(corners), [(0, 0), frame[::-1]], atol=0.01)


def test_a_reused_input_keeps_nothing_of_the_last_frame():
    letterbox = Letterbox((64, 64), head_of(1))
    letterbox.fill(np.zeros((64, 64, 3), np.uint8))
    letterbox.fill(np.full((32, 64, 3), 200, np.uint8))
    assert letterbox.tensor[0, :, 0, 0].tolist() == [114] * 16 + [200] * 32 + [114] * 16
