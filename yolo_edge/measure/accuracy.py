"""COCO's mean average precision, by faster-coco-eval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from yolo_edge.detections import Detections
from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import Shape
from yolo_edge.measure.labels import Labels

EVAL_CONF = 0.001


@dataclass(frozen=True)
class Accuracy:
    """In points, from 0 to 100."""

    map50_95: float
    map50: float


def accuracy(
    found: Sequence[Detections], labels: Sequence[Labels], sizes: Sequence[Shape]
) -> Accuracy:
    from faster_coco_eval import COCO, COCOeval_faster

    truths: list[dict[str, Any]] = []
    results: list[dict[str, Any]] = []
    for image, (detections, rows, size) in enumerate(zip(found, labels, sizes, strict=True)):
        for class_id, *box in (rows * np.array([1, *size[::-1], *size[::-1]])).tolist():
            truths.append({**_annotation(image, class_id, box), "id": len(truths) + 1})
        for *box, score, class_id in detections.to_rows().tolist():
            results.append({**_annotation(image, class_id, box), "score": score})
    if not truths:
        raise YoloEdgeError("The label files hold no objects, so there is nothing to score.")
    if not results:
        return Accuracy(0.0, 0.0)

    images = [{"id": image} for image in range(len(found))]
    categories = [{"id": class_id} for class_id in range(len(found[0].names))]
    coco = COCO({"images": images, "annotations": truths, "categories": categories})
    evaluation = COCOeval_faster(coco, coco.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return Accuracy(100 * float(evaluation.stats[0]), 100 * float(evaluation.stats[1]))


def _annotation(image: int, class_id: float, box: list[float]) -> dict[str, Any]:
    left, top, width, height = box[0], box[1], box[2] - box[0], box[3] - box[1]
    return {
        "image_id": image,
        "category_id": int(class_id),
        "bbox": [left, top, width, height],
        "area": width * height,
        "iscrowd": 0,
    }
