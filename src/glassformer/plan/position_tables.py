"""The fixed numbers behind the position codes of nn/positions.py. They are rounded to fp32 as in training."""

import math

import numpy as np

SINUSOID_BASE = 10_000.0


def frequencies(size: int, base: float) -> np.ndarray:
    """Radians per token for each pair of channels: from 1 down to nearly 1/base."""
    exponents = np.arange(0, size, 2, dtype=np.float32) / size
    return 1 / (base ** exponents.astype(float)).astype(np.float32)


def slowed(
    plain: np.ndarray, factor: float, original_context: int | None, slow_turns: float, fast_turns: float
) -> np.ndarray:
    """Frequencies under a RotaryScaling."""
    if original_context is None:
        return plain / factor
    turns = plain * original_context / (2 * math.pi)
    spared = ((turns - slow_turns) / (fast_turns - slow_turns)).clip(0, 1)
    return (1 - spared) * plain / factor + spared * plain


def slowed_by_yarn(
    plain: np.ndarray, base: float, factor: float, original_context: int, turns: tuple[float, float], rounded: bool
) -> np.ndarray:
    """The blend runs from the pair that makes the greater number of `turns` to the one that makes the smaller."""
    last, first = (len(plain) * math.log(original_context / (2 * math.pi * count), base) for count in turns)
    if rounded:
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * len(plain) - 1)
    slowing = ((np.arange(len(plain), dtype=np.float32) - first) / (last - first or 0.001)).clip(0, 1)
    return slowing * plain / factor + (1 - slowing) * plain


def distance_buckets(buckets: int, reach: int, causal: bool) -> np.ndarray:
    """For each key's position minus the query's, from -reach to reach. Exact when near, ever wider when far."""
    distances = np.arange(-reach, reach + 1)
    if causal:  # there is only the past
        first, steps = 0 * distances, (-distances).clip(min=0)
    else:  # half of the buckets look back, half look ahead
        buckets //= 2
        first, steps = (distances > 0) * buckets, abs(distances)
    exact = buckets // 2
    logs = np.log(steps.clip(min=exact).astype(np.float32) / exact, dtype=float).astype(np.float32)
    far = exact + (logs / math.log(reach / exact) * (buckets - exact)).astype(int)
    return first + np.where(steps < exact, steps, far.clip(max=buckets - 1))
