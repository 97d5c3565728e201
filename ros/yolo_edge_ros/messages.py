"""Results as ROS messages. Every number is a Python float, since older setters take no other."""

import array
from collections.abc import Sequence
from typing import Any

from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    LabelInfo,
    ObjectHypothesisWithPose,
    VisionClass,
)

from yolo_edge import Detections


def detection_array(found: Detections, header: Header) -> Detection2DArray:
    low, high = found.boxes[:, :2], found.boxes[:, 2:]
    centres, sizes, angles = (low + high) / 2, high - low, [0.0] * len(found)
    if found.rotated is not None:  # ours turn clockwise on screen, and ROS's the other way
        centres, sizes = found.rotated[:, :2], found.rotated[:, 2:4]
        angles = (-found.rotated[:, 4]).tolist()
    message = Detection2DArray(header=header)
    for index, angle in enumerate(angles):
        detection, result = Detection2D(header=header), ObjectHypothesisWithPose()
        result.hypothesis.class_id = str(found.class_ids[index])
        result.hypothesis.score = float(found.scores[index])
        detection.results.append(result)
        box = detection.bbox
        box.center.position.x, box.center.position.y = centres[index].tolist()
        (box.size_x, box.size_y), box.center.theta = sizes[index].tolist(), angle
        if found.track_ids is not None and found.track_ids[index] >= 0:
            detection.id = str(found.track_ids[index])
        message.detections.append(detection)
    return message


def label_info(names: Sequence[str], conf: float, header: Header) -> LabelInfo:
    classes = [VisionClass(class_id=index, class_name=name) for index, name in enumerate(names)]
    return LabelInfo(header=header, class_map=classes, threshold=float(conf))


def bgr_image(pixels: Any, header: Header) -> Image:
    height, width = pixels.shape[:2]
    image = Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width)
    image.data = array.array("B", pixels.tobytes())  # any other type is checked byte by byte
    return image
