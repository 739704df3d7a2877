"""Kernels that work on each row alone: norms, activations, scales and rotary positions.

The C library's exp and erf take one number at a time. The polynomials here take a whole register.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

from glassformer.engines.cpu.intrinsics import float_from_bits, floats, kernel, larger, reduction
from glassformer.engines.cpu.layout import Activation
from glassformer.engines.interface import Floats

_ONE, _HALF, _ZERO = f32(1), f32(0.5), f32(0)
_LN2_HIGH = f32(355 / 512)  # has so few bits that its whole multiples are exact
_LN2_LOW = f32(math.log(2) - 355 / 512)
_EXP_SERIES = tuple(f32(1 / math.factorial(power)) for power in range(7, -1, -1))
# Abramowitz and Stegun, formula 7.1.26: erf to within 1.5e-7.
_ERF_RATE = f32(0.3275911)
_ERF_SERIES = tuple(map(f32, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)))


@kernel
def exp(x: f32) -> f32:
    """2ⁿ · exp(r), with n whole and |r| ≤ ln(2)/2. The floor keeps later products clear of slow subnormals."""
    x = f32(-60) if x < f32(-60) else f32(87) if x > f32(87) else x
    n = np.floor(x * f32(1 / math.log(2)) + _HALF)
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = _ZERO
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    return series * float_from_bits((np.int32(n) + 127) << 23)


@kernel
def _gelu(x: f32) -> f32:
    z = abs(x) * f32(math.sqrt(0.5))
    t = _ONE / (_ONE + _ERF_RATE * z)
    series = _ZERO
    for coefficient in _ERF_SERIES:
        series = (series + coefficient) * t
    tail = _HALF * series * exp(-z * z)  # of the normal distribution, beyond |x|
    return x * (_ONE - tail if x > _ZERO else tail)


@kernel
def sigmoid(x: f32) -> f32:
    return _ONE / (_ONE + exp(-x))


@kernel
def activate(step: Any, row: Floats) -> None:
    x = row[step.target : step.target + step.size]
    if step.activation == Activation.RELU:
        for i in range(len(x)):
            x[i] = _ZERO if x[i] < _ZERO else x[i]
    elif step.activation == Activation.GELU:
        for i in range(len(x)):
            x[i] = _gelu(x[i])
    elif step.activation == Activation.GELU_TANH:  # (1 + tanh u) / 2 is sigmoid(2u)
        for i in range(len(x)):
            x[i] *= sigmoid(f32(math.sqrt(8 / math.pi)) * x[i] * (_ONE + f32(0.044715) * x[i] * x[i]))
    elif step.activation == Activation.SILU:
        for i in range(len(x)):
            x[i] *= sigmoid(x[i])
    else:
        for i in range(len(x)):
            x[i] = f32(2) * sigmoid(f32(2) * x[i]) - _ONE
    if step.gated:
        up = row[step.target + step.size :]
        for i in range(len(x)):
            x[i] *= up[i]


@reduction
def total(x: Floats) -> f32:
    result = _ZERO
    for i in range(len(x)):
        result += x[i]
    return result


@reduction
def _squared_distance(x: Floats, centre: f32) -> f32:
    result = _ZERO
    for i in range(len(x)):
        result += (x[i] - centre) * (x[i] - centre)
    return result


@kernel
def normalise(step: Any, weights: int, row: Floats) -> None:
    size = step.size
    weight, bias = floats(weights + step.weight, size), floats(weights + step.bias, size)
    for start in range(0, step.heads * size, size):
        x, out = row[step.source + start :][:size], row[step.target + start :]
        mean = total(x) / f32(size) if step.centre else _ZERO
        factor = _ONE / np.sqrt(_squared_distance(x, mean) / f32(size) + step.eps)
        if step.source == step.target:  # a loop over two arrays that overlap would not use vectors
            for i in range(size):
                x[i] = (x[i] - mean) * factor * weight[i] + bias[i]
        else:
            for i in range(size):
                out[i] = (x[i] - mean) * factor * weight[i] + bias[i]


@kernel
def rotate(step: Any, row: Floats) -> None:
    half = step.turned // 2
    sin, cos = row[step.angles :], row[step.angles + half :]
    for head in range(step.heads):
        x = row[step.target + (head + 1) * step.size - step.turned :]
        if step.interleaved:
            _turn(x[0::2], x[1::2], sin, cos, half)
        else:
            _turn(x, x[half:], sin, cos, half)


@kernel
def _turn(first: Floats, second: Floats, sin: Floats, cos: Floats, pairs: int) -> None:
    for i in range(pairs):
        first[i], second[i] = (first[i] * cos[i] - second[i] * sin[i], second[i] * cos[i] + first[i] * sin[i])


@kernel
def scale(step: Any, row: Floats) -> None:
    factor = step.scale * sigmoid(row[step.gate]) if step.gated else step.scale
    if step.add:
        add_scaled(row[step.source :], row[step.target :], step.size, factor)
    else:
        copy_scaled(row[step.source :], row[step.target :], step.size, factor)


@kernel
def copy_scaled(source: Floats, target: Floats, count: int, factor: f32) -> None:
    for i in range(count):
        target[i] = source[i] * factor


@kernel
def add_scaled(source: Floats, target: Floats, count: int, factor: f32) -> None:
    for i in range(count):
        target[i] += source[i] * factor


@kernel
def exponentiate(scores: Floats) -> f32:
    """Softmax without its division. Returns the divisor."""
    highest = _largest(scores)
    for i in range(len(scores)):
        scores[i] = exp(scores[i] - highest)
    return total(scores)


@kernel
def _largest(x: Floats) -> f32:
    result = x[0]
    for i in range(len(x)):
        result = larger(result, x[i])
    return result
