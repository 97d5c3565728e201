"""The settings of a training run. They stand apart from `train`, which needs PyTorch to import."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from yolo_edge.errors import YoloEdgeError

OPTIMISERS = ("auto", "sgd", "adamw")

_COUNTS = {"epochs": 1, "batch": 1, "nominal_batch": 1, "patience": 0, "close_mosaic": 0, "seed": 0}
_AMOUNTS = {
    **dict.fromkeys(("lr", "final_lr", "momentum", "weight_decay"), 1.0),
    **dict.fromkeys(("mosaic", "mixup", "copy_paste", "flip"), 1.0),
    **dict.fromkeys(("hue", "saturation", "brightness", "translate"), 1.0),
    "scale": 0.95,
    "warmup_epochs": math.inf,
}


@dataclass(frozen=True)
class Recipe:
    epochs: int = 100
    imgsz: int | None = None  # the checkpoint's; from scratch, 640, or 224 for a classifier
    batch: int = 16  # over all processes
    nominal_batch: int = 64  # gradients are summed over about this many images per step
    patience: int = 100  # epochs without a better score before it stops; 0 never does
    seed: int = 0

    optimiser: str = "auto"
    lr: float | None = None  # 0.01 for SGD, 0.001 for AdamW
    final_lr: float = 0.01  # as a share of `lr`
    momentum: float = 0.937  # SGD's
    weight_decay: float = 5e-4
    warmup_epochs: float = 3
    amp: bool = True  # mixed precision, on a GPU

    mosaic: float = 1.0  # this and the next three are probabilities
    mixup: float = 0.0
    copy_paste: float = 0.0
    flip: float = 0.5
    close_mosaic: int = 10  # the last epochs have no mosaic, mixup or copy-paste
    hue: float = 0.015  # this and the rest are the most change either way, as a share
    saturation: float = 0.7
    brightness: float = 0.4
    translate: float = 0.1
    scale: float = 0.5

    def __post_init__(self) -> None:
        for name, least in _COUNTS.items():
            if not (isinstance(count := getattr(self, name), Integral) and int(count) >= least):
                raise YoloEdgeError(f"{name}={count!r}: expected a whole number, {least} or more.")
        for name, most in _AMOUNTS.items():
            amount = 0 if name == "lr" and self.lr is None else getattr(self, name)
            if not (isinstance(amount, Real) and 0 <= float(amount) <= most):
                raise YoloEdgeError(f"{name}={amount!r}: expected a number from 0 to {most:g}.")
        if self.optimiser not in OPTIMISERS:
            raise YoloEdgeError(f"optimiser={self.optimiser!r}: expected {', '.join(OPTIMISERS)}.")
