"""How well Ultralytics' INT8 model and our INT8 graphs agree with FP32, on the same pictures."""

import argparse
import os
from pathlib import Path

import onnx_ir

from side_by_side import PEER_ENVIRONMENT
from yolo_edge import Detector
from yolo_edge.agreement import agreement, collecting
from yolo_edge.bundle import Bundle
from yolo_edge.detections import Rows
from yolo_edge.exporter.finished import for_tensorrt
from yolo_edge.images import find_images, read_image

SHAPE = (640, 640)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="ours, exported with --calib")
    parser.add_argument("peer", type=Path, help="Ultralytics' OpenVINO INT8 folder")
    parser.add_argument("images", type=Path, help="a folder of pictures")
    given = parser.parse_args()
    images, wanted = [read_image(path) for path in find_images(given.images)], collecting()

    def answers(precision: str) -> list[Rows]:
        with Detector(given.bundle, "openvino", precision, imgsz=SHAPE) as detector:
            return [found.to_rows() for found in detector.batch(images, wanted.conf)]

    reference, found = answers("fp32"), {"yolo_edge, OpenVINO": answers("int8")}
    graph = for_tensorrt(onnx_ir.load(given.bundle / "tensorrt-int8.onnx"))
    pipeline = graph.pipeline(Bundle.open(given.bundle).head, SHAPE)
    found["yolo_edge, TensorRT's graph"] = [result.to_rows() for result in pipeline(images, wanted)]

    os.environ.update(PEER_ENVIRONMENT)
    from ultralytics import YOLO  # last, since it changes OpenCV's settings

    peer = YOLO(given.peer, task="detect")
    results = (peer(image, conf=wanted.conf, verbose=False)[0] for image in images)
    found["Ultralytics, OpenVINO"] = [result.boxes.data.numpy() for result in results]
    for name, rows in found.items():
        print(f"{name}: {agreement(zip(reference, rows, strict=True)):.3f}")


if __name__ == "__main__":
    main()
