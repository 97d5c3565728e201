"""The other real checkpoints, against other programs' answers."""

import json

import pytest

from support import assert_reproduces, assert_tensorrt_builds, assert_whole_flow, oracle
from yolo_edge import Detector
from yolo_edge.exporter import export
from yolo_edge.measure.evaluate import evaluate

YOLOV5 = """if True:
    import json, sys, types, cv2, torch
    # Past the package's front door, which wants cloud clients, to the model and its NMS.
    package = sys.modules["yolov5"] = types.ModuleType("yolov5")
    package.__path__ = [sys.path[1] + "/yolov5"]
    package.__file__ = package.__path__[0] + "/__init__.py"
    sys.path.append(package.__path__[0])
    from yolov5.utils.augmentations import letterbox
    from yolov5.utils.general import non_max_suppression, scale_boxes
    model = torch.load(sys.argv[1], weights_only=False)["model"].float().eval()
    model.model[-1].dynamic = True
    for module in model.modules():
        module.recompute_scale_factor = None
    answers = {}
    for path in sys.argv[3:]:
        image = cv2.imread(path)
        square = letterbox(image, 640, auto=False)[0][..., ::-1].copy()
        with torch.no_grad():
            output = model(torch.from_numpy(square).permute(2, 0, 1)[None] / 255)[0]
        [rows] = non_max_suppression(output, 0.25, 0.45)
        scale_boxes((640, 640), rows[:, :4], image.shape)
        answers[path.rpartition("/")[2]] = [
            {"xyxy": row[:4], "score": row[4], "class_id": int(row[5])} for row in rows.tolist()
        ]
    model.model[-1].export = True
    blank = (torch.zeros(1, 3, 256, 320),)
    torch.onnx.export(model, blank, sys.argv[2] + ".onnx", dynamo=False)
    json.dump(answers, open(sys.argv[2], "w"))
"""


@pytest.mark.parametrize(
    ("answers", "model", "nms", "points"),
    [
        ("yolo26n", "weights/yolo26n.pt", None, 39.39),
        ("yolo26n.one2one", "weights/yolo26n.pt", False, 39.54),
        ("yolo26n-seg", "weights/yolo26n-seg.pt", None, None),
        ("yolo26n-seg.one2one", "weights/yolo26n-seg.pt", False, None),
        ("yolo11n-pose", "weights/yolo11n-pose.pt", None, None),
        ("yolo-fastest-1.1", "darknet/yolo-fastest-1.1.cfg", None, 9.33),
    ],
)
def test_fp32_reproduces_the_expected_answers(data, tmp_path, answers, model, nms, points):
    imgsz, conf = (None, 0.25) if model.endswith("cfg") else ((640, 640), 0.001)
    bundle = export(data / model, tmp_path / "bundle", nms=nms, imgsz=imgsz, targets=["host"])
    for backend in ("onnxruntime", "openvino"):
        with Detector(bundle.folder, backend, "fp32") as detector:
            assert_reproduces(detector, data, answers)
            if points and backend == "openvino":
                scored = evaluate(detector, data / "coco_val", conf=conf).metrics["mAP50-95"]
                assert scored == pytest.approx(points, abs=0.1)


def test_yolov5_agrees_with_its_own_package(data, tmp_path):
    weights = data / "weights" / "yolov5n.pt"
    names = json.loads((data / "expected" / "yolov8n.json").read_text())
    (tmp_path / "expected").mkdir()
    (tmp_path / "coco_val").symlink_to(data / "coco_val")
    images = [data / "coco_val" / "images" / name for name in names]
    oracle("-c", YOLOV5, weights, tmp_path / "expected" / "yolov5n.json", *images)
    options = {"targets": ["host"], "reference": tmp_path / "expected" / "yolov5n.json.onnx"}
    bundle = export(weights, tmp_path / "bundle", imgsz=(640, 640), **options)
    with Detector(bundle.folder, precision="fp32") as detector:
        # It undoes an odd padding as if that were split evenly, which is half a pixel off.
        assert_reproduces(detector, tmp_path, "yolov5n", pixels=0.51)


def test_yolov5_through_int8_and_every_back_end(data, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for image in sorted((data / "coco128" / "images").iterdir())[:12]:
        (frames / image.name).symlink_to(image)
    bundle = assert_whole_flow(data / "weights" / "yolov5n.pt", frames, tmp_path, imgsz=256)
    assert_tensorrt_builds(bundle.folder, tmp_path)
