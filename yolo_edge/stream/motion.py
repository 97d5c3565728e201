"""Constant-velocity Kalman filters for many boxes at once, stepped by real time.

A box's centre, width and height move independently, so each is a filter of two states. That makes
every step a few operations on whole arrays, with no matrix to invert.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The rows of a state, each (4, boxes): the values, their speeds, and the covariance of the two.
VALUE, SPEED, VALUE_VARIANCE, COVARIANCE, SPEED_VARIANCE = range(5)
_SIZES = np.array([2, 3, 2, 3])  # for each value, the one that it scales with

# Standard deviations, as shares of the box's width or height.
_MEASURED = 0.05
_DRIFT = 0.27  # of a value, over a second
_SWERVE = 1.0  # of its speed per second, over a second
_FIRST_SPEED = 1.9  # per second


def started(measured: Floats) -> Floats:
    """`measured` is (4, boxes): centre x, centre y, width, height."""
    state, scale = np.zeros((5, *measured.shape)), _squared_sizes(measured)
    state[VALUE] = measured
    state[VALUE_VARIANCE], state[SPEED_VARIANCE] = 4 * _MEASURED**2 * scale, _FIRST_SPEED**2 * scale
    return state


def predict(state: Floats, seconds: float) -> None:
    value, speed, value_variance, covariance, speed_variance = state
    scale = _squared_sizes(value)
    value += seconds * speed
    drift = _DRIFT**2 * seconds + _SWERVE**2 * seconds**3 / 3
    value_variance += seconds * (2 * covariance + seconds * speed_variance) + drift * scale
    covariance += seconds * speed_variance + _SWERVE**2 * seconds**2 / 2 * scale
    speed_variance += _SWERVE**2 * seconds * scale


def correct(state: Floats, measured: Floats) -> None:
    spread = state[VALUE_VARIANCE] + _MEASURED**2 * _squared_sizes(measured)
    gains = state[VALUE_VARIANCE : COVARIANCE + 1] / spread
    state[: SPEED + 1] += gains * (measured - state[VALUE])
    state[SPEED_VARIANCE] -= gains[1] * state[COVARIANCE]
    state[VALUE_VARIANCE : COVARIANCE + 1] *= 1 - gains[0]


def _squared_sizes(values: Floats) -> Floats:
    squares: Floats = np.square(values.take(_SIZES, 0)) + 1
    return squares
