"""Weights to INT8, per output channel, with bias correction and optional adaptive rounding."""

import numpy as np
import onnx_ir as ir
import torch
from numpy.typing import NDArray
from torch import Tensor

from yolo_edge.calibration.ranges import half_precision_scale
from yolo_edge.calibration.statistics import Moments
from yolo_edge.graph.editing import array_of
from yolo_edge.graph.qdq import Weights

_LARGEST = 127
_DAMPING = 0.01  # of the mean variance, against directions that the frames barely excite
_RUN = 64  # inputs rounded between matrix products


def round_weights(
    node: ir.Node, moments: Moments, adaptive: bool, in_pairs: bool = False
) -> Weights:
    """`in_pairs` is for CPUs: see `_largest_pair`."""
    weights = array_of(node.inputs[1])
    outputs, groups = len(weights), node.attributes["group"].as_int()
    reach = np.abs(weights).max((1, 2, 3))
    if in_pairs:
        reach = np.maximum(reach, _largest_pair(weights))
    scales = half_precision_scale(reach / _LARGEST)

    # (blocks, inputs, outputs of the block's group), in steps of the scale.
    blocks, size = moments.sums.shape
    layout = (groups, outputs // groups, blocks // groups, size)
    exact = torch.from_numpy(weights / scales[:, None, None, None]).double().reshape(layout)
    exact = exact.permute(0, 2, 3, 1).flatten(0, 1)

    codes = _compensated(exact, moments.covariance()) if adaptive else exact.round()

    # The bias takes up whatever the rounding shifts the mean output by.
    mean = moments.mean()[:, :, None]
    shift = ((exact - codes) * mean).reshape(groups, -1, outputs // groups).sum(1)
    bias = array_of(node.inputs[2]) if len(node.inputs) > 2 else 0
    codes = codes.unflatten(0, (groups, -1)).permute(0, 3, 1, 2).reshape(weights.shape)
    corrected = (bias + shift.flatten().numpy() * scales).astype(np.float32)
    return Weights(codes.numpy().astype(np.int8), scales, corrected)


def _largest_pair(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Per output, the largest sum of weights for input channels 0 and 1, 2 and 3, and so on.

    CPUs without VNNI add those two products in 16 bits, which is safe up to a sum of 128 steps.
    Adaptive rounding can push a pair a little past that, which matters only if both inputs are near
    255. Scaling for the pairs costs less than a whole bit would.
    """
    pairs = weights[:, : weights.shape[1] - 1 : 2] + weights[:, 1::2]
    largest: NDArray[np.float32] = np.abs(pairs).max((1, 2, 3), initial=0)
    return largest


def _compensated(exact: Tensor, covariance: Tensor) -> Tensor:
    """Round input by input, and let the weights still to come make up for each error.

    This is GPTQ (Frantar et al., 2022), a least-squares fit to the float layer's output, in the
    form that needs no inverse (Chee et al., 2023).
    """
    variances = covariance.diagonal(dim1=1, dim2=2)
    variances += _DAMPING * variances.mean(1, keepdim=True).clamp(min=0) + 1e-8
    order = variances.argsort(dim=1, descending=True, stable=True)[:, :, None]
    backwards = order.flip(1).expand_as(covariance)
    factor, failed = torch.linalg.cholesky_ex(
        covariance.gather(1, backwards).gather(2, backwards.mT)
    )
    if failed.any():  # inputs so nearly constant that float32 sums lost their variance
        return exact.round()
    spread = (factor / factor.diagonal(dim1=1, dim2=2)[:, None]).flip(1, 2)

    errors = exact.take_along_dim(order, 1)  # each weight, until its code is subtracted
    codes = errors.clone()
    for start in range(0, codes.shape[1], _RUN):
        span = slice(start, start + _RUN)
        codes[:, span] += spread[:, :start, span].mT @ errors[:, :start]
        # Views in NumPy, whose small operations cost far less than PyTorch's.
        run, left, within = (
            t.numpy() for t in (codes[:, span], errors[:, span], spread[:, span, span])
        )
        for index in range(run.shape[1]):
            run[:, index] = np.rint(run[:, index]).clip(-_LARGEST, _LARGEST)
            left[:, index] -= run[:, index]
            run[:, index + 1 :] += within[:, index, index + 1 :, None] * left[:, index, None]
    return torch.empty_like(codes).scatter_(1, order.expand_as(codes), codes)
