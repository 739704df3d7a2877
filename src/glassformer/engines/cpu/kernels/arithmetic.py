"""Loops over runs of numbers, for the kernels. An argument that is no array is an address.

The C library's exp and erf take one number at a time. The polynomials here take a whole register.
"""

import math

import numpy as np
from numpy import float32 as f32

from glassformer.engines.cpu.kernels.intrinsics import float_from_bits, floats, helper, larger, reduction
from glassformer.engines.cpu.layout import FLOAT, Activation
from glassformer.engines.interface import Floats

_ONE, _HALF, _ZERO = f32(1), f32(0.5), f32(0)
_LN2_HIGH = f32(355 / 512)  # has so few bits that its whole multiples are exact
_LN2_LOW = f32(math.log(2) - 355 / 512)
_EXP_SERIES = tuple(f32(1 / math.factorial(power)) for power in range(7, -1, -1))
# Abramowitz and Stegun, formula 7.1.26: erf to within 1.5e-7.
_ERF_RATE = f32(0.3275911)
_ERF_SERIES = tuple(map(f32, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)))


@helper
def exp(x: f32) -> f32:
    """2ⁿ · exp(r), with n whole and |r| ≤ ln(2)/2. The floor keeps later products clear of slow subnormals."""
    x = f32(-60) if x < f32(-60) else f32(87) if x > f32(87) else x
    n = np.floor(x * f32(1 / math.log(2)) + _HALF)
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = _ZERO
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    return series * float_from_bits((np.int32(n) + 127) << 23)


@helper
def _gelu(x: f32) -> f32:
    z = abs(x) * f32(math.sqrt(0.5))
    t = _ONE / (_ONE + _ERF_RATE * z)
    series = _ZERO
    for coefficient in _ERF_SERIES:
        series = (series + coefficient) * t
    tail = _HALF * series * exp(-z * z)  # of the normal distribution, beyond |x|
    return x * (_ONE - tail if x > _ZERO else tail)


@helper
def sigmoid(x: f32) -> f32:
    return _ONE / (_ONE + exp(-x))


@helper
def activate(activation: int, x: Floats) -> None:
    if activation == Activation.RELU:
        for i in range(len(x)):
            x[i] = _ZERO if x[i] < _ZERO else x[i]
    elif activation == Activation.GELU:
        for i in range(len(x)):
            x[i] = _gelu(x[i])
    elif activation == Activation.GELU_TANH:  # (1 + tanh u) / 2 is sigmoid(2u)
        for i in range(len(x)):
            x[i] *= sigmoid(f32(math.sqrt(8 / math.pi)) * x[i] * (_ONE + f32(0.044715) * x[i] * x[i]))
    elif activation == Activation.SILU:
        for i in range(len(x)):
            x[i] *= sigmoid(x[i])
    else:
        for i in range(len(x)):
            x[i] = f32(2) * sigmoid(f32(2) * x[i]) - _ONE


@reduction
def total(x: Floats) -> f32:
    result = _ZERO
    for i in range(len(x)):
        result += x[i]
    return result


@reduction
def squared_distance(x: Floats, centre: f32) -> f32:
    result = _ZERO
    for i in range(len(x)):
        result += (x[i] - centre) * (x[i] - centre)
    return result


@helper
def copy_scaled(source: int, target: int, count: int, factor: f32) -> None:
    x, out = floats(source, count), floats(target, count)
    for i in range(count):
        out[i] = x[i] * factor


@helper
def add_scaled(source: int, target: int, count: int, factor: f32) -> None:
    x, out = floats(source, count), floats(target, count)
    for i in range(count):
        out[i] += x[i] * factor


@helper
def clear(target: int, count: int) -> None:
    out = floats(target, count)
    for i in range(count):
        out[i] = 0


@helper
def exponentiate(scores: Floats) -> f32:
    """Softmax without its division. Returns the divisor."""
    highest = _largest(scores)
    for i in range(len(scores)):
        scores[i] = exp(scores[i] - highest)
    return total(scores)


@helper
def log_sum_exp(scores: Floats, room: Floats) -> tuple[f32, f32]:
    """In two terms, since their sum would lose digits."""
    highest = _largest(scores)
    for i in range(len(scores)):
        room[i] = exp(scores[i] - highest)
    return highest, f32(math.log(total(room)))


@helper
def _largest(x: Floats) -> f32:
    result = x[0]
    for i in range(len(x)):
        result = larger(result, x[i])
    return result


@helper
def turn(target: int, angles: int, count: int, interleaved: bool) -> None:
    """Rotary positions. `angles` are the sines, then the cosines."""
    half, x = count // 2, floats(target, count)
    sin, cos = floats(angles, half), floats(angles + half * FLOAT, half)
    if interleaved:
        for i in range(half):
            first, second = x[2 * i], x[2 * i + 1]
            x[2 * i], x[2 * i + 1] = first * cos[i] - second * sin[i], second * cos[i] + first * sin[i]
    else:
        y = floats(target + half * FLOAT, half)
        for i in range(half):
            x[i], y[i] = x[i] * cos[i] - y[i] * sin[i], y[i] * cos[i] + x[i] * sin[i]
