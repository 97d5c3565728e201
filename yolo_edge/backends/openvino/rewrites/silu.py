"""In an INT8 graph, SiLU becomes a polynomial that is within 0.0004 of it everywhere.

SiLU is ReLU less a dip, |x| sigmoid(-|x|). That sigmoid is nearly a cubic in the eighth power of a
ramp. Without an `exp` or a division, it takes two thirds of the time.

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

# Fitted for the least largest error. One three times as large costs 0.1 to 0.2 mAP.
_RAMP_END, _CUBIC = 16.88, (-0.4764688, 0.9134552, 0.0572235)  # from the highest power to the first
_SQUARINGS = 3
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
    unit = grid[0] if grid else 1
    x = apply("multiply", x, floats(1 / unit))  # which the convolution does at no cost
    size = apply("abs", x)
    p = apply("maximum", _times_plus(size, floats(-unit / _RAMP_END), floats(1)), floats(0))
    for _ in range(_SQUARINGS):
        p = apply("multiply", p, p)
    factor, *rest = (floats(-coefficient) for coefficient in _CUBIC)
    for coefficient in rest:
        factor = _times_plus(p, factor, coefficient)

    relu = apply("maximum", x, floats(0))
    if grid:
        relu = apply("add", relu, floats(grid[1] + 0.5))
    silu = _times_plus(apply("multiply", p, size), factor, relu)
    return apply("minimum", silu, floats(_TOP)) if grid else silu


def _times_plus(first: Value, second: Value, addend: Value) -> Value:
    return apply("add", apply("multiply", first, second), addend)
