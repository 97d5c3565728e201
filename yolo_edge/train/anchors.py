"""Training an anchor-based head: anchors by k-means, and confidence trained toward IoU."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from yolo_edge.head import Head
from yolo_edge.model.anchor_heads import AnchorHead
from yolo_edge.train.batches import Targets
from yolo_edge.train.cells import Cells
from yolo_edge.train.data import Split
from yolo_edge.train.losses import Terms
from yolo_edge.train.overlaps import centres_of, complete_iou, iou, sizes_of

_SUITABLE = (
    0.5  # besides its best anchor, an object goes to those whose shape overlaps its own so much
)
_GAINS = {"box": 5.0, "objectness": 1.0, "class": 1.0}
_ROUNDS = 100
_MOST_PICTURES = 2000


def shape_iou(these: Tensor, those: Tensor) -> Tensor:
    """Of every pair of (width, height), about one centre."""
    shared = torch.minimum(these[:, None], those).prod(2)
    return shared / (these.prod(1, keepdim=True) + those.prod(1) - shared)


def k_means(sizes: Tensor, count: int) -> Tensor:
    """Smallest first. The distance is 1 - IoU, so that large boxes weigh no more than small."""
    ranked = sizes[sizes.prod(1).argsort()]
    anchors = ranked[((torch.arange(count) + 0.5) / count * len(sizes)).long()]
    for _ in range(_ROUNDS):
        nearest = shape_iou(sizes, anchors).argmax(1, keepdim=True).expand(-1, 2)
        anchors = anchors.scatter_reduce(0, nearest, sizes, "mean", include_self=False)
    return anchors[anchors.prod(1).argsort()]


def fit_anchors(module: AnchorHead, head: Head, split: Split) -> None:
    labelled = [index for index, truths in enumerate(split.truths) if truths]
    sizes: list[NDArray[np.float64]] = []
    for index in labelled[:: len(labelled) // _MOST_PICTURES + 1]:
        shape, boxes = (
            split.picture(index).shape[1::-1],
            np.array([t.box for t in split.truths[index]]),
        )
        sizes.append((boxes[:, 2:] - boxes[:, :2]) * shape * split.imgsz / max(shape))
    pixels = k_means(torch.from_numpy(np.concatenate(sizes)).clamp(min=1), len(head.strides))
    fitted = iter((pixels / torch.tensor(head.strides)[:, None]).tolist())
    module.anchors = [
        level._replace(sizes=[next(fitted) for _ in level.sizes]) for level in module.anchors
    ]


def anchor_loss(
    outputs: Sequence[Tensor], targets: Targets, head: Head, module: AnchorHead
) -> Terms:
    found, device = Cells(outputs, head), outputs[0].device
    anchors = torch.tensor(
        [size for level in module.anchors for size in level.sizes], device=device
    )
    anchors = anchors * anchors.new_tensor(head.strides)[:, None]
    fits = shape_iou(sizes_of(targets.boxes), anchors)
    suitable = (fits > _SUITABLE) | (fits == fits.amax(1, keepdim=True))
    counts = torch.tensor([level[0, 0].numel() for level in outputs[::2]], device=device)
    # With a reach of 1, this is the one cell that holds the object's centre.
    offsets = (centres_of(targets.boxes)[:, None] - found.centres) / found.strides
    reach = module.anchors[0].reach / 2
    near = ((offsets >= -reach) & (offsets < reach)).all(2)
    objects, cells = (near & suitable.repeat_interleave(counts, 1)).nonzero(as_tuple=True)

    images, wanted = targets.images[objects], targets.boxes[objects]
    boxes, scores = found.boxes(found.channels[images, cells], cells), found.scores[images, cells]
    objectness = found.scores[..., 0]
    confidence = torch.zeros(objectness.numel(), device=device).scatter_reduce_(
        0, images * objectness.shape[1] + cells, iou(boxes.detach(), wanted), "amax"
    )
    classes = functional.one_hot(targets.class_ids[objects], len(head.names)).float()
    cross_entropy = functional.binary_cross_entropy_with_logits
    terms = {
        "box": (1 - complete_iou(boxes, wanted)).sum(),
        "objectness": cross_entropy(objectness.flatten(), confidence, reduction="sum"),
        "class": cross_entropy(scores[:, 1:], classes, reduction="sum"),
    }
    return {name: _GAINS[name] * term / max(len(objects), 1) for name, term in terms.items()}
