import numpy as np
import pytest

from nms_cases import CASES, brute_force, head_of, noisy
from yolo_edge.host.candidates import DENSE, Branches
from yolo_edge.host.decode import decode


def assert_matches_brute_force(case):
    rows = decode(case.maps, case.head, case.thresholds)
    assert rows.dtype == np.float32
    np.testing.assert_allclose(rows, brute_force(case), rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_table(name):
    assert_matches_brute_force(CASES[name])


@pytest.mark.parametrize("seed", range(20))
def test_random_thresholds(seed):
    conf, iou = np.random.default_rng(seed).random(2) * (0.4, 1)
    settings = {"conf": conf, "iou": iou, "agnostic": seed % 2}
    assert_matches_brute_force(noisy(head_of(3), (128, 128), -2, 0.5, seed, **settings))


@pytest.mark.parametrize(
    ("name", "left_edges"),
    [
        ("empty", []),
        ("single", [40]),
        ("tied cells", [4, -40]),
        ("signed zeros tie", [4]),
        ("score equal to conf", []),
        ("iou equal to the limit", [20, 28]),
        ("the suppressed do not suppress", [4, 20]),
        ("classes keep apart", [4, 12]),
        ("agnostic", [4]),
        ("filtered before suppression", [12]),
    ],
)
def test_cases_worked_by_hand(name, left_edges):
    case = CASES[name]
    assert decode(case.maps, case.head, case.thresholds)[:, 0].tolist() == left_edges


@pytest.mark.parametrize(("iou", "calls"), [(0.7, [256]), (0.0, [256, 4 * 336])])
def test_boxes_are_read_only_for_the_best_unless_those_fall_short(iou, calls):
    case = noisy(head_of(3), (128, 128), 0, 0.5, 0, conf=0, iou=iou, max_det=40, agnostic=True)
    case.maps[:] = [np.tile(level, (1, 2, 2, 1)) for level in case.maps]
    counts = []

    def read(maps, cells):
        counts.append(sum(map(len, cells)))
        return DENSE.read(maps, cells)

    rows = decode(case.maps, case.head, case.thresholds, Branches(read))
    np.testing.assert_allclose(rows, brute_force(case), rtol=1e-6, atol=1e-5)
    assert counts == calls
