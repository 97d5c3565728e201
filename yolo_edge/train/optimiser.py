"""Gradients to weights: the schedule, accumulation, mixed precision, and the moving average."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from yolo_edge.model.network import Network
from yolo_edge.model.stored import below
from yolo_edge.recipe import Recipe

_LONG_RUN = 10_000  # steps, from which SGD is chosen
_RATES = {"sgd": 0.01, "adamw": 0.001}
_WARM_MOMENTUM, _WARM_BIAS_RATE = 0.8, 0.1
# AdamW moves every weight by about its rate, which in a few steps undoes what a model knew.
_GENTLE = 0.1
_LEAST_WARM_UP = 100  # batches
_MOST_GRADIENT = 10.0
_AVERAGE_DECAY = 0.9999
_AVERAGE_RAMP = 2000  # it follows closely at first, for about this many steps


class Optimiser:
    def __init__(
        self, network: Network, recipe: Recipe, batches: int, device: torch.device, refining: bool
    ) -> None:
        """`batches` is per epoch. `refining` is for a model that knows most of the classes."""
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._network, self._recipe, self._batches = network, recipe, batches
        self._summed = max(round(recipe.nominal_batch / recipe.batch), 1)
        is_long = recipe.epochs * batches / self._summed > _LONG_RUN
        self.kind = recipe.optimiser.replace("auto", "sgd" if is_long else "adamw")
        self._rate = _RATES[self.kind] if recipe.lr is None else recipe.lr
        warm_up = max(recipe.warmup_epochs * batches, _LEAST_WARM_UP) if recipe.warmup_epochs else 0
        self._warm_up = min(warm_up, recipe.epochs * batches / 2)
        self.rate, self._steps, self._waiting = 0.0, 0, 0

        decay = recipe.weight_decay * recipe.batch * self._summed / recipe.nominal_batch
        gentle = _GENTLE if refining and self.kind == "adamw" and recipe.lr is None else 1
        groups = _groups(network, decay, gentle)
        self._inner: torch.optim.Optimizer
        if self.kind == "sgd":
            nesterov = recipe.momentum > 0
            self._inner = torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=nesterov)
        else:
            self._inner = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        self.mixed_precision = recipe.amp and device.type == "cuda"
        self._scaler = torch.amp.GradScaler(device.type, enabled=self.mixed_precision)
        self._pairs = [
            [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
            for model in (self.average, network)
        ]

    def prepare(self, epoch: int, batch: int) -> bool:
        """Set the rates for this batch, and say whether it completes a step."""
        recipe, done = self._recipe, epoch * self._batches + batch
        warmth = min((done + 1) / self._warm_up, 1) if self._warm_up else 1
        full = self._rate * (1 - (1 - recipe.final_lr) * epoch / recipe.epochs)
        self.rate = full * warmth
        for group in self._inner.param_groups:
            group["lr"] = self.rate * group["share"]
            if self.kind == "sgd" and recipe.momentum:
                group["momentum"] = _WARM_MOMENTUM + (recipe.momentum - _WARM_MOMENTUM) * warmth
                group["lr"] += _WARM_BIAS_RATE * (1 - warmth) * group["biases"]
        self._waiting += 1
        # An epoch ends on a step, so that a checkpoint holds all there is.
        return self._waiting >= round(1 + (self._summed - 1) * warmth) or batch + 1 == self._batches

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def step(self) -> None:
        self._scaler.unscale_(self._inner)
        nn.utils.clip_grad_norm_(self._network.parameters(), _MOST_GRADIENT, foreach=True)
        self._scaler.step(self._inner)
        self._scaler.update()
        self._inner.zero_grad()
        self._steps, self._waiting = self._steps + 1, 0
        decay = _AVERAGE_DECAY * (1 - math.exp(-self._steps / _AVERAGE_RAMP))
        torch._foreach_lerp_(self._pairs[0], self._pairs[1], 1 - decay)

    def state(self) -> dict[str, Tensor]:
        """All but the average, which is the checkpoint's model."""
        state = {f"weights/{name}": tensor for name, tensor in self._network.state_dict().items()}
        for name, parameter in self._network.named_parameters():
            moments = self._inner.state.get(parameter, {})
            state |= {f"moments/{name}/{key}": tensor for key, tensor in moments.items()}
        return state | {"steps": torch.tensor(self._steps)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._network.load_state_dict(below(state, "weights/"))
        for name, parameter in self._network.named_parameters():
            # In the parameter's own layout: fused kernels walk both through memory in step.
            self._inner.state[parameter] = {
                key: torch.empty_like(parameter).copy_(t) if t.ndim else t.to(parameter.device)
                for key, t in below(state, f"moments/{name}/").items()
            }
        self._steps = int(state["steps"])


def _groups(network: Network, decay: float, gentle: float) -> list[dict[str, Any]]:
    """Only kernels decay. The head's outputs and the normalisations always get the whole rate."""
    members: dict[tuple[bool, bool, float], list[Tensor]] = {}
    for module in network.modules():
        is_output = getattr(module, "bias", None) is not None
        for name, parameter in module.named_parameters(recurse=False):
            kind = (name == "bias", parameter.ndim > 1, 1 if is_output else gentle)
            members.setdefault(kind, []).append(parameter)
    return [
        {"params": parameters, "biases": biases, "weight_decay": decay * kernels, "share": share}
        for (biases, kernels, share), parameters in members.items()
    ]
