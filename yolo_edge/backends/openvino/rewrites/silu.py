"""In an INT8 graph, SiLU becomes a polynomial that is within 0.0013 of it everywhere.

SiLU is ReLU less a dip, |x| sigmoid(-|x|). That sigmoid is nearly p (k - p), where p is the 32nd
power of a ramp. Without an `exp` or a division, it takes two thirds of the time.

It runs after the convolution and not inside it, so it declines maps too large to stay in the cache.
"""

import math
from typing import Any

from yolo_edge.backends.openvino.rewrites.editing import (
    Node,
    Value,
    apply,
    floats,
    nodes_of,
    only_reader,
    redirect,
)

_SLOPE, _START, _K = 0.0272295, 0.9817057, 1.422019  # by least squares, weighted towards zero
_SQUARINGS = 5
_DEEPEST = 0.28  # of the dip
_TOP = 255
_MOST_VALUES = 450_000


def cheapen_silu(model: Any) -> None:
    for sigmoid in nodes_of(model, "Sigmoid"):
        x, product = sigmoid.input_value(0), only_reader(sigmoid.output(0), "Multiply")
        if product is None or x not in product.input_values() or math.prod(x.shape) > _MOST_VALUES:
            continue
        quantise = only_reader(product.output(0), "FakeQuantize")
        grid = _grid(quantise) if quantise else None
        last = quantise if quantise and grid else product
        redirect(last.output(0).get_target_inputs(), _silu(x, grid))


def _grid(quantise: Node) -> tuple[float, float] | None:
    """Its scale and zero point, if the polynomial can give the codes itself.

    The cast to bytes rounds down and wraps, so no value may fall below the lowest code.
    """
    low, high, *codes = (v.get_node().get_data().item() for v in quantise.input_values()[1:])
    scale, is_cast = (high - low) / _TOP, only_reader(quantise.output(0), "Convert") is not None
    fits = is_cast and codes == [0, _TOP] and low - scale < -_DEEPEST
    return (scale, -low / scale) if fits else None


def _silu(x: Value, grid: tuple[float, float] | None) -> Value:
    unit, order = grid[0] if grid else 1, 2**_SQUARINGS
    # The convolution scales x at no cost. This gain leaves the dip in `unit`s with no other factor.
    gain = (_SLOPE * unit) ** (-1 / (2 * order + 1))
    scaled, to_units = apply("multiply", x, floats(gain * _SLOPE)), 1 / (gain * _SLOPE * unit)

    size = apply("abs", scaled)
    p = apply("minimum", apply("add", size, floats(-gain * _START)), floats(0))
    for _ in range(_SQUARINGS):
        p = apply("multiply", p, p)
    dip = apply("multiply", apply("multiply", p, size), apply("add", p, floats(-_K * gain**order)))

    relu = apply("maximum", scaled, floats(0))
    if grid:
        relu = apply("add", relu, floats((grid[1] + 0.5) / to_units))
    silu = apply("add", dip, apply("multiply", relu, floats(to_units)))
    return apply("minimum", silu, floats(_TOP)) if grid else silu
