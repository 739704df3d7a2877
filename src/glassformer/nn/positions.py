"""Position codes. Attention alone ignores order: to it, 我爱你 and 你爱我 are the same three tokens.

sinusoidal  a fixed vector for each position, added to the token's vector
learned     the same, from a table that is trained (an nn.Embedding in stack.py)
relative    a trained number for each distance, added to the scores
rotary      q and k are turned by an angle that grows with position, so q·k depends on distance

The frequencies and the buckets of distance are fixed numbers, from plan/position_tables.py.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from glassformer.nn.kernels import replaceable
from glassformer.plan import RotaryPlan, TablePlan
from glassformer.plan.position_tables import SINUSOID_BASE, frequencies


def position_angles(positions: Tensor, rates: Sequence[float]) -> Tensor:
    """[..., T] -> [..., T, rates], in radians."""
    return positions[..., None] * torch.tensor(rates, dtype=torch.float32, device=positions.device)


def sinusoids(angles: Tensor, width: int) -> Tensor:
    """[..., T, W/2] -> [..., T, W]: sines, then cosines. The 2017 paper interleaves the same channels."""
    return torch.cat([angles.sin(), angles.cos()], dim=-1)[..., :width]


def fixed_sinusoids(count: int, width: int) -> Tensor:
    """[count, W]: the code of the first so many positions."""
    return sinusoids(position_angles(torch.arange(count), frequencies(width, SINUSOID_BASE).tolist()), width)


@replaceable()
def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Turn x [B, heads, T, D] by angles [B, T, D/2]. Channels i and i + D/2 are a point in a plane."""
    cos, sin = angles.cos()[:, None].to(x.dtype), angles.sin()[:, None].to(x.dtype)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


def apply_rotary(x: Tensor, angles: Tensor, plan: RotaryPlan) -> Tensor:
    """`rotate`, with the variations that some models have."""
    if plan.size < x.shape[-1]:  # only the last channels of each head carry its position
        return torch.cat([x[..., : -plan.size], apply_rotary(x[..., -plan.size :], angles, plan)], dim=-1)
    if plan.interleaved:  # channels 2i and 2i + 1 are the point: sort them into halves, and back
        halves = x.unflatten(-1, (-1, 2)).mT.flatten(-2)
        x = rotate(halves, angles).unflatten(-1, (2, -1)).mT.flatten(-2)
    else:
        x = rotate(x, angles)
    return x if plan.gain == 1 else x * plan.gain


class RelativeBias(nn.Embedding):
    """One trained number for each head and bucket of distance. All layers of a stack share it."""

    def __init__(self, plan: TablePlan, buckets: tuple[int, ...]) -> None:
        super().__init__(plan.rows, plan.width)
        self.buckets = buckets  # of each distance from -reach to reach

    def between(self, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        """[B, Q] and [B, K] -> [B, H, Q, K]"""
        reach, buckets = len(self.buckets) // 2, torch.tensor(self.buckets, device=key_positions.device)
        distances = key_positions[:, None, :] - query_positions[:, :, None]
        return self(buckets[distances.clamp(-reach, reach) + reach]).permute(0, 3, 1, 2)
