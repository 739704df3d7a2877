"""Position codes. Attention alone ignores order: to it, 我爱你 and 你爱我 are the same three tokens.

sinusoidal  a fixed vector for each position, added to the token's vector
learned     the same, from a table that is trained (an nn.Embedding in stack.py)
relative    a trained number for each distance, added to the scores
rotary      q and k are turned by an angle that grows with position, so q·k depends on distance
"""

import math

import torch
from torch import Tensor, nn

from glassformer.nn.spec import Spec

SINUSOID_BASE = 10_000.0


def frequencies(size: int, base: float) -> Tensor:
    """Radians per token for each pair of channels: from 1 down to nearly 1/base."""
    return 1.0 / base ** (torch.arange(0, size, 2, device="cpu") / size)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[..., T] -> [..., T, W]: sines, then cosines. The 2017 paper interleaves the same channels."""
    angles = positions[..., None] * frequencies(width, SINUSOID_BASE).to(positions.device)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)[..., :width]


def rotary_frequencies(spec: Spec) -> Tensor:
    """[D/2]. A token's angles are its position times these."""
    plain = frequencies(spec.head_size, spec.rotary_base)
    scaling = spec.rotary_scaling
    if scaling is None:
        return plain
    slowed = plain / scaling.factor
    if scaling.original_context is None:
        return slowed
    turns = plain * scaling.original_context / (2 * math.pi)
    spared = ((turns - scaling.slow_turns) / (scaling.fast_turns - scaling.slow_turns)).clamp(0, 1)
    return torch.lerp(slowed, plain, spared)


def rotate(x: Tensor, angles: Tensor | None) -> Tensor:
    """Turn x [B, heads, T, D] by angles [B, T, D/2]. Channels i and i + D/2 are a point in a plane."""
    if angles is None:
        return x
    cos, sin = angles.cos()[:, None].to(x.dtype), angles.sin()[:, None].to(x.dtype)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


def distance_buckets(distances: Tensor, spec: Spec, causal: bool) -> Tensor:
    """The bucket of each distance (key's position - query's): exact when near, ever wider when far."""
    if causal:  # there is only the past
        buckets, first, steps = spec.relative_buckets, torch.zeros_like(distances), (-distances).clamp(min=0)
    else:  # half of the buckets look back, half look ahead
        buckets = spec.relative_buckets // 2
        first, steps = (distances > 0) * buckets, distances.abs()
    exact = buckets // 2
    share_of_range = (steps.clamp(min=exact) / exact).log() / math.log(spec.relative_distance / exact)
    far = (exact + (share_of_range * (buckets - exact)).long()).clamp(max=buckets - 1)
    return first + torch.where(steps < exact, steps, far)


class RelativeBias(nn.Embedding):
    """One trained number for each head and bucket of distance. All layers of a stack share it."""

    def __init__(self, spec: Spec, causal: bool) -> None:
        super().__init__(spec.relative_buckets, spec.heads)
        self.spec = spec
        self.causal = causal

    def between(self, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        """[B, Q] and [B, K] -> [B, H, Q, K]"""
        distances = key_positions[:, None, :] - query_positions[:, :, None]
        return self(distance_buckets(distances, self.spec, self.causal)).permute(0, 3, 1, 2)
