"""Each token's first vector, as in nn/stack.py.

This is NumPy, not PyTorch: after any parallel operation PyTorch's threads spin for some milliseconds,
on the cores that the step needs.
"""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer.engines.interface import Floats
from glassformer.nn.positions import SINUSOID_BASE, frequencies, rotary_frequencies
from glassformer.nn.spec import Spec, StackName


class Embedding:
    def __init__(self, spec: Spec, name: StackName, weights: Mapping[str, Tensor]) -> None:
        self._spec = spec
        self._tokens = _Table(weights[f"{name}.tokens.weight"])
        self._segments = _Table(weights[f"{name}.segments.weight"]) if spec.segments else None
        self._positions = None
        if spec.positions == "learned":
            self._positions = _Table(weights[f"{name}.positions.weight"][spec.position_offset :])
        is_sinusoidal = spec.positions == "sinusoidal"
        self._frequencies = (
            frequencies(spec.width, SINUSOID_BASE) if is_sinusoidal else rotary_frequencies(spec)
        ).numpy()

    def vectors(self, ids: NDArray[np.int64], positions: NDArray[np.int64]) -> Floats:
        """[rows, width], before any norm."""
        x = self._tokens.rows(ids) * np.float32(self._spec.embedding_scale)
        if self._segments:
            x += self._segments.rows(np.array([0]))
        if self._positions:
            x += self._positions.rows(positions)
        if self._spec.positions == "sinusoidal":
            x += np.roll(self.cosines_and_sines(positions), len(self._frequencies), axis=1)[:, : x.shape[1]]
        return x

    def cosines_and_sines(self, positions: NDArray[np.int64]) -> Floats:
        """[rows, 2 · frequencies]"""
        angles = positions.astype(np.float32)[:, None] * self._frequencies
        return np.concatenate([np.cos(angles), np.sin(angles)], axis=1)


class _Table:
    """Rows as fp32, from a table in any floating type. NumPy has no bf16, the upper half of an fp32."""

    def __init__(self, table: Tensor) -> None:
        self._is_bf16 = table.dtype == torch.bfloat16
        self._table = (table.view(torch.uint16) if self._is_bf16 else table).detach().numpy()

    def rows(self, indices: NDArray[np.int64]) -> Floats:
        rows = self._table[indices]
        return (rows.astype(np.uint32) << 16).view(np.float32) if self._is_bf16 else rows.astype(np.float32)
