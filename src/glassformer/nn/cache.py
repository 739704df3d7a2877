"""The key-value cache.

A decoder's tokens see only the past, so their keys and values never change once they are made.
Keeping them lets each new token be computed alone.
"""

import torch
from torch import Tensor, nn


class Cache:
    def __init__(self) -> None:
        self.real: Tensor | None = None  # [B, K]: False where a cached token is padding
        self.entries: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # attention -> k and v, [B, G, K, D]

    def add_tokens(self, real: Tensor) -> Tensor:
        """Note the arrival of new tokens [B, Q]. Returns `real` for all tokens so far, [B, K]."""
        self.real = real if self.real is None else torch.cat([self.real, real], dim=1)
        return self.real

    def add(self, attention: nn.Module, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Keep the new tokens' keys and values. Returns those of all tokens so far."""
        if attention in self.entries:
            past_k, past_v = self.entries[attention]
            k, v = torch.cat([past_k, k], dim=2), torch.cat([past_v, v], dim=2)
        self.entries[attention] = k, v
        return k, v

    def select(self, rows: list[int]) -> None:
        """Go on with these rows of the batch. Beam search repeats good rows and drops the others."""
        if self.real is not None:
            self.real = self.real[rows]
        self.entries = {attention: (k[rows], v[rows]) for attention, (k, v) in self.entries.items()}

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens of a model that has no cross-attention."""
        if self.real is not None:
            self.real = self.real[:, :length]
        self.entries = {attention: (k[:, :, :length], v[:, :, :length]) for attention, (k, v) in self.entries.items()}
