"""The key-value cache.

A decoder's tokens see only the past, so their keys and values never change once they are made.
Keeping them lets each new token be computed alone.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass
class LayerCache:
    own: tuple[Tensor, Tensor] | None = None  # self-attention's k and v [B, G, K, D], or its latent and shared key
    cross: tuple[Tensor, Tensor] | None = None  # cross-attention's

    def add(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Keep the new tokens' keys and values. Returns those of all tokens so far."""
        self.own = (torch.cat([self.own[0], k], dim=2), torch.cat([self.own[1], v], dim=2)) if self.own else (k, v)
        return self.own


@dataclass
class Cache:
    real: Tensor | None = None  # [B, K]: the padding mask of the cached tokens
    layers: dict[int, LayerCache] = field(default_factory=lambda: defaultdict(LayerCache))

    def add_tokens(self, real: Tensor) -> Tensor:
        """Note the arrival of new tokens [B, Q]. Returns `real` for all tokens so far, [B, K]."""
        self.real = real if self.real is None else torch.cat([self.real, real], dim=1)
        return self.real
