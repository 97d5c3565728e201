import cv2
import numpy as np
import pytest

from nms_cases import head_of
from yolo_edge import YoloEdgeError
from yolo_edge.calibration.coverage import ENOUGH_TO_FIT, covering
from yolo_edge.calibration.frames import KEPT, select_frames
from yolo_edge.host.letterbox import letterboxed
from yolo_edge.progress import silent


def scene(seed, size=(96, 64)):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8), size)


def select(source):
    return select_frames(source, 128, "letterbox", silent)


def test_a_folder_a_list_and_a_yaml_give_the_same_frames(tmp_path):
    (tmp_path / "set" / "deep").mkdir(parents=True)
    paths = [tmp_path / "set" / name for name in ("a.PNG", "b.bmp", "deep/c.tif")]
    originals = [scene(0), scene(1, (1000, 300)), scene(2, (300, 400))]
    for path, frame in zip(paths, originals, strict=True):
        cv2.imwrite(str(path), frame)
    (tmp_path / "list.txt").write_text("set/a.PNG\r\n\r\nset\\b.bmp\r\n./set/deep/c.tif")
    (tmp_path / "data.yaml").write_text("train: set\nval: missing\nnames: [a]")
    for source in (tmp_path / "set", paths, tmp_path / "list.txt", str(tmp_path / "data.yaml")):
        selection = select(source)
        for kept, original in zip(selection.frames, originals, strict=True):
            assert max(kept.shape) <= 128
            np.testing.assert_array_equal(
                *(letterboxed(f, (128, 128), head_of(1)) for f in (kept, original))
            )
        assert selection.notes == ["Only 3 frames: INT8 and its check need 32 or more."]


def test_a_long_still_video_gives_up_its_few_different_moments(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "v.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (96, 64))
    for index in range(3000):
        writer.write(scene(index // 10 if 2500 <= index < 2700 else 0))
    writer.release()
    for source in (tmp_path / "v.avi", tmp_path):
        selection = select(source)
        assert len(selection.frames) == KEPT
        assert len({frame.tobytes() for frame in selection.frames}) == 21
        assert "near-identical: 21 of 128" in selection.notes[0]


def test_blank_and_unreadable_files_are_left_out_and_reported(tmp_path):
    for index in range(40):
        cv2.imwrite(str(tmp_path / f"{index}.png"), scene(index))
    cv2.imwrite(str(tmp_path / "green.png"), np.full((50, 50, 3), (0, 135, 0), np.uint8))
    (tmp_path / "bad.jpg").write_text("?")
    selection = select(tmp_path)
    assert len(selection.frames) == 40
    assert "bad.jpg" in selection.notes[0] and "1 blank" in selection.notes[1]


@pytest.mark.parametrize(("name", "cause"), [("v.mp4", "not a video"), ("a.pdf", "not an image")])
def test_a_file_that_holds_no_frames(tmp_path, name, cause):
    (tmp_path / name).write_text("?")
    with pytest.raises(YoloEdgeError, match=cause):
        select(tmp_path / name)


def test_the_fitting_frames_show_a_rare_class_and_a_rare_scene():
    brightness = np.append(np.linspace(100, 110, 99), 0)
    classes = [{0}] * 70 + [{0, 1}] + [{0}] * 28 + [set()]
    chosen = covering(classes, np.abs(brightness[:, None] - brightness))
    assert len(set(chosen)) == ENOUGH_TO_FIT and {70, 99} <= set(chosen)
    assert np.diff(sorted(chosen)).max() < 8


@pytest.mark.parametrize(("frames", "classes", "kept"), [(1, 1, 1), (9, 2, 9), (90, 50, 50)])
def test_every_class_is_fitted_however_many_frames_that_takes(frames, classes, kept):
    chosen = covering([{n % classes} for n in range(frames)], np.zeros((frames, frames)))
    assert len(chosen) == kept and len({n % classes for n in chosen}) == classes
