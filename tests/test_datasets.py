import numpy as np
import pytest

from yolo_edge import YoloEdgeError
from yolo_edge.head import Head
from yolo_edge.measure.dataset import open_dataset
from yolo_edge.measure.labels import open_labelled
from yolo_edge.measure.yolo_labels import read_label_file

NAMES = ("cat", "no", "007")


@pytest.fixture
def root(tmp_path):
    for kind in ("images", "labels"):
        (tmp_path / "pets" / kind / "val").mkdir(parents=True)
    for name in "ab":
        (tmp_path / "pets" / "images" / "val" / f"{name}.jpg").touch()
    return tmp_path / "pets"


def labels_from(root, text):
    (root / "labels" / "val" / "a.txt").write_bytes(text.encode())
    truths = open_labelled(root, Head(NAMES, (8,), 1)).truths
    return [np.reshape([(t.class_id, *t.box) for t in image], (-1, 5)) for image in truths]


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5 0.5 0.2 0.4\n",
        "\ufeff1 0.5 0.5 0.2 0.4\r\n\r\n",
        "\n 1.0\t.5  5e-1 0.2 0.4 # checked",
        "1 0.4 0.3 0.6 0.3 0.5 0.7",
    ],
)
def test_labels_as_people_save_them(root, text):
    labelled, background = labels_from(root, text)
    np.testing.assert_allclose(labelled, [[1, 0.4, 0.3, 0.6, 0.7]])
    assert background.shape == (0, 5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 0.5 0.5 0.2", "4 value"),
        ("cat 0.5 0.5 0.2 0.4", "only numbers"),
        ("1 0,5 0,5 0,2 0,4", "decimal point"),
        ("3 0.5 0.5 0.2 0.4", "class 3"),
        ("1 320 240 50 60", "fractions"),
        ("1 nan 0.5 0.2 0.4", "fractions"),
    ],
)
def test_a_bad_label_names_its_file_and_line(root, line, cause):
    with pytest.raises(YoloEdgeError, match=rf"a\.txt, line 2: .*{cause}"):
        labels_from(root, f"0 0.5 0.5 1 1\n{line}")


@pytest.mark.parametrize(
    "text",
    [
        "val: images/val\nnames: [cat, no, 007]",
        "\ufeffpath: .\r\nval: images\\val\r\nnames:\r\n\t0: cat\r\n\t1: no\r\n\t2: 007\r\n",
        "path: ../datasets/pets\nval: [images/val]\nnames: [cat, no, 007]",
        "val:\xa0images/val\nnames:\n\xa0\xa0- cat\n\xa0\xa0- no\n\xa0\xa0- 007",
        "val: ../images/val\ntest:\nnames: ['cat', 'no', '007']",
    ],
)
def test_dataset_yaml_as_people_write_it(root, text):
    (root / "data.yaml").write_bytes(text.encode())
    dataset = open_dataset(root / "data.yaml")
    assert [path.name for path in dataset.images] == ["a.jpg", "b.jpg"]
    assert dataset.names == dict(enumerate(NAMES))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("val: gone", "gone does not exist"), ("names: [a]", "`val:`"), ("a: b\nc: [", "line 2")],
)
def test_a_bad_yaml_names_the_cause(root, text, cause):
    (root / "data.yaml").write_text(text)
    with pytest.raises(YoloEdgeError, match=cause):
        open_dataset(root / "data.yaml")


def test_class_ids_follow_the_names(root):
    (root / "names.txt").write_text("007\nCat\n")
    assert labels_from(root, "0 .5 .5 1 1\n1 .5 .5 1 1")[0][:, 0].tolist() == [2, 0]
    (root / "names.txt").write_text("cat\nnone\n007\n")
    assert labels_from(root, "1 .5 .5 1 1")[0][:, 0].tolist() == [1]
    (root / "names.txt").write_text("dog\n")
    with pytest.raises(YoloEdgeError, match="no 'dog'"):
        labels_from(root, "0 .5 .5 1 1")


@pytest.mark.parametrize("number", ["nan", "inf", "1e308"])
def test_a_keypoint_that_is_not_labelled_must_still_be_a_number(tmp_path, number):
    (tmp_path / "a.txt").write_text(f"0 .5 .5 .2 .2 {number} 0 0\n")
    with pytest.raises(YoloEdgeError, match="line 1: expected finite"):
        read_label_file(tmp_path / "a.txt", Head(("a",), (8,), 1, "pose", 3), {0: 0})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"val: {'a' * 300}", "does not exist"),
        (f"val: images\nkpt_shape: [{'9' * 20}, 3]\nflip_idx: [0]", "limit of 1024"),
        ("val: images\nkpt_shape: [2, 3]\nflip_idx: [1, 1]", "each of 0 to 1 once"),
        ("val: images\nnames:\n  0: a\n  1:", "is empty"),
        ("val: images\nnames: [[a, b]]", "where text should be"),
    ],
)
def test_absurd_values_in_a_yaml_are_named(root, text, cause):
    (root / "data.yaml").write_text(text)
    with pytest.raises(YoloEdgeError, match=cause):
        open_dataset(root / "data.yaml")
