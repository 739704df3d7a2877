"""Dropout that draws no numbers."""

import math

import numpy as np
import torch
from torch import Tensor

_NOISE_PERIOD = 1_048_573  # a prime


class Noise:
    """Dropout masks, cut from one table of random numbers.

    Copying is several times faster than drawing. And a text's masks depend on its own two keys alone, so they are
    the same however a batch is shared among processes.
    """

    def __init__(self, share: float, seed: int, device: torch.device) -> None:
        kept = np.random.default_rng(seed).random(_NOISE_PERIOD) >= share
        self._table = torch.from_numpy(kept / np.float32(max(1 - share, 1e-6))).to(device, torch.float32)
        self.places = self._strides = torch.zeros(0, dtype=torch.int64)

    @staticmethod
    def keys(rows: int, seed: int, step: int) -> np.ndarray:
        return np.random.default_rng([seed, step, 2]).integers(1, _NOISE_PERIOD, (rows, 2))

    def begin(self, keys: np.ndarray) -> None:
        """Call before each forward pass, with its rows' keys [B, 2]."""
        self.places, self._strides = torch.from_numpy(keys).to(self._table.device).unbind(1)

    def drop(self, x: Tensor) -> Tensor:
        """[B, T, W] -> [B, T, W]. Rows past the last key, which are negatives, take the keys again further on."""
        size = x[0].numel()
        if len(self._table) < _NOISE_PERIOD + size:
            self._table = self._table[:_NOISE_PERIOD].repeat(2 + size // _NOISE_PERIOD)
        self.places = (self.places + self._strides) % _NOISE_PERIOD
        places = self.places
        if len(x) > len(places):
            laps = size * torch.arange(math.ceil(len(x) / len(places)), device=places.device)
            places = (laps[:, None] + places).flatten()[: len(x)] % _NOISE_PERIOD
        return x * self._table.unfold(0, size, 1).index_select(0, places).view(x.shape)
