"""Each task's usual metric, in points from 0 to 100. mAP is COCO's, by faster-coco-eval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections
from yolo_edge.errors import YoloEdgeError
from yolo_edge.geometry import Shape
from yolo_edge.head import Head
from yolo_edge.measure.truth import Truth
from yolo_edge.results import corners_of

_COCO_MAX_DETECTIONS = 100  # per image and class
_AERIAL_MAX_DETECTIONS = 2000  # a tile can hold hundreds of one class
_ROTATED_ZOOM = 4  # rotated boxes are compared as masks, drawn this much finer than the image
_BODY_SHARE = 0.53  # of its box: stands in for a person's area, which text labels lack
_COCO_SIGMAS = (26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89)  # thousandths


def scoring_conf(head: Head) -> float:
    """mAP needs the faint detections too, and top-5 needs five classes however unlikely."""
    return 0 if head.task == "classify" else 0.001


def keypoint_sigmas(joints: int) -> NDArray[np.float64]:
    """How far off each keypoint may be, as a share of its object's size."""
    return np.divide(_COCO_SIGMAS, 1000) if joints == 17 else np.full(joints, 1 / joints)


class Scorer:
    """Takes results in any order, and keeps of each only what the metric needs."""

    def __init__(self, head: Head, truths: Sequence[Sequence[Truth]]) -> None:
        if not any(truths):
            raise YoloEdgeError("The labels hold no objects, so there is nothing to score.")
        self._head, self._truths = head, truths
        self._zoom = _ROTATED_ZOOM if head.task == "obb" else 1
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []
        self._results: list[dict[str, Any]] = []
        self._hits: list[tuple[bool, bool]] = []

    def add(self, position: int, found: Detections, size: Shape) -> None:
        if self._head.task == "classify":
            wanted = self._truths[position][0].class_id
            self._hits.append((wanted in found.class_ids[:1], wanted in found.class_ids[:5]))
            return
        height, width = (side * self._zoom for side in size)
        self._images.append({"id": position, "height": height, "width": width})
        for truth in self._truths[position]:
            fields = _annotation(truth, np.array([width, height]), self._head)
            self._annotations.append(
                {**fields, "image_id": position, "id": len(self._annotations) + 1}
            )
        for index, (*box, score, class_id) in enumerate(found.to_rows().tolist()):
            result = {"image_id": position, "category_id": int(class_id), "score": score}
            result["bbox"] = _corner_and_size(np.multiply(box, self._zoom))
            if found.masks is not None:
                result["segmentation"] = run_lengths(found.masks[index])
            if found.keypoints is not None:
                result["keypoints"] = found.keypoints[index].ravel().tolist()
            if found.rotated is not None:
                corners = corners_of(found.rotated[index : index + 1]) * self._zoom
                result["segmentation"] = [corners.ravel().tolist()]
            self._results.append(result)

    def metrics(self) -> dict[str, float]:
        """The task's main one first."""
        task = self._head.task
        if task == "classify":
            return dict(
                zip(("top-1", "top-5"), (100 * np.mean(self._hits, 0)).tolist(), strict=True)
            )
        kinds = {
            "detect": {"": "bbox"},
            "segment": {"mask ": "segm", "box ": "bbox"},
            "pose": {"keypoint ": "keypoints", "box ": "bbox"},
            "obb": {"rotated ": "segm"},
        }[task]
        return {
            prefix + name: value
            for prefix, kind in kinds.items()
            for name, value in zip(("mAP50-95", "mAP50"), self._mean_precision(kind), strict=True)
        }

    def _mean_precision(self, kind: str) -> tuple[float, float]:
        from faster_coco_eval import COCO, COCOeval_faster

        if not self._results:
            return 0.0, 0.0
        categories = [{"id": class_id} for class_id in range(len(self._head.names))]
        annotations = [dict(annotation) for annotation in self._annotations]
        coco = COCO({"images": self._images, "annotations": annotations, "categories": categories})
        results = coco.loadRes([dict(result) for result in self._results])
        evaluation = COCOeval_faster(coco, results, kind)
        if kind == "keypoints":
            evaluation.params.kpt_oks_sigmas = keypoint_sigmas(self._head.extras // 3)
        else:
            most = _AERIAL_MAX_DETECTIONS if self._head.task == "obb" else _COCO_MAX_DETECTIONS
            evaluation.params.maxDets = [most]
        evaluation.evaluate()
        evaluation.accumulate()
        precision = evaluation.eval["precision"][..., 0, -1]  # by IoU, recall and class; all sizes
        overall, at_half = (
            100 * float(part[part >= 0].mean()) for part in (precision, precision[0])
        )
        return overall, at_half


def run_lengths(mask: NDArray[np.bool_]) -> dict[str, Any]:
    """COCO's compressed form. Only the columns that the mask touches are scanned."""
    from faster_coco_eval.core import mask as codec

    height, width = mask.shape
    columns = np.flatnonzero(mask.any(0))
    counts = [height * width]
    if len(columns):
        down = mask[:, columns[0] : columns[-1] + 1].T.ravel()
        changes = np.flatnonzero(np.diff(down, prepend=False, append=False)) + columns[0] * height
        counts = np.diff(changes, prepend=0, append=height * width).tolist()
    encoded = codec.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return {"size": [height, width], "counts": encoded["counts"].decode()}


def _annotation(truth: Truth, size: NDArray[np.int64], head: Head) -> dict[str, Any]:
    box = _corner_and_size(np.multiply(truth.box, [*size, *size]))
    area = truth.area or box[2] * box[3] * (_BODY_SHARE if head.task == "pose" else 1)
    fields = {"category_id": truth.class_id, "bbox": box, "area": area, "iscrowd": int(truth.crowd)}
    outlines = [(polygon * size).ravel().tolist() for polygon in truth.polygons]
    if truth.keypoints is not None:
        fields["keypoints"] = (truth.keypoints * [*size, 1]).ravel().tolist()
        fields["num_keypoints"] = int((truth.keypoints[:, 2] > 0).sum())
    return {**fields, "segmentation": truth.run_lengths or outlines}


def _corner_and_size(box: NDArray[Any]) -> list[float]:
    return [*box[:2].tolist(), *(box[2:] - box[:2]).tolist()]
