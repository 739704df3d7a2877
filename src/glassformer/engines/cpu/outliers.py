"""Trained models have a few channels that are far louder than the rest, and rounding suffers most from those.

All this is judged from the weights alone, so packing needs no sample text.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from glassformer.checkpoints.arrays import widened
from glassformer.engines.interface import Floats

_MOST_LOUD_CHANNELS = 8
_ROWS = 64  # widened at a time


def balancing_factors(parts: Sequence[np.ndarray]) -> Floats:
    """[inputs]: an input's weights are divided by this and its activations multiplied, so that they round alike."""
    squares = sum(np.einsum("oi,oi->i", rows, rows) for part in parts for rows in _in_pieces(part))
    return np.clip(squares, 1e-24, None) ** 0.25


def neuron_boosts(experts: Sequence[Sequence[np.ndarray]], gains: np.ndarray) -> Floats:
    """[neurons]: how much finer the weights after each neuron should be rounded, given its gate and up rows.

    A handful of neurons in a language model have rows many times longer than the others. On a text's first token
    they reach thousands, and so does the error of any weight that they meet.
    """
    squared_gains, boosts = widened(gains) ** 2, []
    for matrices in experts:
        squares = [np.concatenate([rows**2 @ squared_gains for rows in _in_pieces(matrix)]) for matrix in matrices]
        sizes = np.sqrt(squares).prod(axis=0)
        sizes /= np.median(sizes) + 1e-30
        boosts.append(np.where(sizes > 4, sizes.clip(max=8), 1))
    return np.max(boosts, axis=0)


def loud_channels(gains: np.ndarray) -> list[int]:
    """The channels that a norm amplifies most. GPT-2's reach 200 beside 0.35, and rounding their weights shows."""
    gains = abs(widened(gains))
    greatest = np.argsort(-gains, kind="stable")[:_MOST_LOUD_CHANNELS]
    return greatest[gains[greatest] > 5 * np.median(gains)].tolist()


def _in_pieces(matrix: np.ndarray) -> Iterator[Floats]:
    return (widened(matrix[first : first + _ROWS]) for first in range(0, len(matrix), _ROWS))
