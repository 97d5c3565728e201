"""Score a network on a split, with the runtime's own letterbox, decoding and metric."""

import torch

from yolo_edge.geometry import Shape, input_shape, place
from yolo_edge.host.letterbox import letterboxed
from yolo_edge.host.pipeline import interpreted
from yolo_edge.images import Image
from yolo_edge.measure.accuracy import Scorer, scoring_conf
from yolo_edge.model.network import Network
from yolo_edge.thresholds import Thresholds
from yolo_edge.train.batches import network_input, stacked
from yolo_edge.train.data import Split

_MOST_DETECTIONS = 100  # COCO's limit, which also spares the early epochs' masks


@torch.no_grad()
def validate(network: Network, split: Split, batch: int, device: torch.device) -> dict[str, float]:
    head, scorer = network.head, Scorer(network.head, split.truths)
    most = max(_MOST_DETECTIONS, 2 * max(map(len, split.truths)))
    thresholds = Thresholds(scoring_conf(head), max_det=most)
    imgsz = split.imgsz if head.resize == "letterbox" else (split.imgsz, split.imgsz)
    queues: dict[Shape, list[tuple[int, Image]]] = {}

    def score(shape: Shape) -> None:
        queue = queues.pop(shape)
        pixels = stacked([letterboxed(picture, shape, head) for _, picture in queue])
        outputs = network(network_input(pixels, device))
        maps = [output.permute(0, 2, 3, 1).contiguous().cpu().numpy() for output in outputs]
        for slot, (position, picture) in enumerate(queue):
            placement = place(picture.shape[:2], shape, head.resize)
            own = [each[slot : slot + 1] for each in maps]
            scorer.add(position, interpreted(own, placement, head, thresholds), placement.frame)

    for position in range(len(split)):
        picture = split.picture(position)
        shape = input_shape(picture.shape[:2], imgsz, head.alignment)
        queues.setdefault(shape, []).append((position, picture))
        if len(queues[shape]) == batch:
            score(shape)
    for shape in list(queues):
        score(shape)
    return scorer.metrics()
