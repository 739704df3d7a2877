"""Attention: each token scores the tokens it may see, and gathers from them by weight."""

import torch
from torch import Tensor, nn

from glassformer import fused
from glassformer.nn.cache import LayerCache
from glassformer.nn.kernels import replaceable
from glassformer.nn.layers import make_linear, make_norm
from glassformer.nn.positions import apply_rotary
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.plan import AttentionPlan


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None, taps: Taps) -> Tensor:
    """softmax(q·kᵀ · scale + bias) · v, for q [..., Q, D] and k, v [..., K, D].

    The scale is usually 1/√D. A sum of D products grows like √D, and left so large the scores would
    give one key all the weight.
    """
    products = taps("products", q @ k.mT)  # [..., Q, K]: how well each query matches each key
    scores = products * scale
    if bias is not None:
        scores = scores + bias  # the mask, and in some models a bias for distance
    scores = taps("scores", scores)
    weights = taps("weights", softmax(scores))  # [..., Q, K]: each row adds up to 1
    return weights @ v  # [..., Q, D]


def softmax(scores: Tensor) -> Tensor:
    """exp(score) / Σ exp(scores) along each row. If an edit leaves a row nothing but -inf, it gets zeros."""
    return scores.softmax(dim=-1).masked_fill(scores.isneginf(), 0.0)


def attend_in_heads(q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None, taps: Taps = NO_TAPS) -> Tensor:
    """The same for q [B, H, Q, D] and k, v [B, G, K, D]. Each key-value head serves H/G query heads."""
    group = q.shape[1] // k.shape[1]
    return attention(q, k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1), scale, bias, taps)


@replaceable(fused.attention)
def attend_unwatched(q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None) -> Tensor:
    """While no tap wants the table of scores, a kernel may do without it."""
    return attend_in_heads(q, k, v, scale, bias)


def split_heads(x: Tensor, size: int) -> Tensor:
    """[B, T, heads·size] -> [B, heads, T, size]"""
    return x.unflatten(-1, (-1, size)).transpose(1, 2)


def attend_and_join(q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None, taps: Taps) -> Tensor:
    """What each head gathers, side by side: [B, Q, H·D]."""
    q, k, v = taps("q", q), taps("k", k), taps("v", v)
    if taps.watch("products", "scores", "weights"):
        mixed = attend_in_heads(q, k, v, scale, bias, taps)
    else:
        mixed = attend_unwatched(q, k, v, scale, bias)
    return taps("mixed", mixed).transpose(1, 2).flatten(2)


def make_mask(real: Tensor, queries: int, causal: bool, dtype: torch.dtype) -> Tensor:
    """What to add to the scores, [B, Q, K]: 0 where a query may see a key, a huge negative elsewhere.

    `real` [B, K] is the padding mask. In causal attention the queries are the last Q of the K tokens.
    """
    batch, keys = real.shape
    visible = real[:, None, :].expand(batch, queries, keys)
    if causal:
        visible = visible.tril(diagonal=keys - queries)  # a token sees itself and the past
    # Finite, and with room for a score on top, so that half precision never overflows.
    hidden = torch.finfo(dtype).min / 2
    return torch.full_like(visible, hidden, dtype=dtype).masked_fill_(visible, 0.0)


class Attention(nn.Module):
    """Several heads of attention side by side. Their results are joined and projected.

    Self-attention takes q, k and v from the same tokens. Cross-attention takes q from the decoder,
    and k and v from the encoder's output, the `memory`.
    """

    def __init__(self, plan: AttentionPlan) -> None:
        super().__init__()
        self.head_size, self.scale, self.rotary = plan.head_size, plan.scale, plan.rotary
        self.query, self.key, self.value = make_linear(plan.query), make_linear(plan.key), make_linear(plan.value)
        self.output = make_linear(plan.output)
        self.query_norm, self.key_norm = make_norm(plan.query_norm), make_norm(plan.key_norm)

    def forward(
        self,
        x: Tensor,  # [B, Q, W]
        *,  # these have no defaults, so that a module which wraps this one cannot lose them unnoticed
        bias: Tensor | None,  # [B, H or 1, Q, K]: the mask, plus any bias for distance
        angles: Tensor | None,  # [B, Q, D/2]
        memory: Tensor | None,  # [B, K, W]
        cache: LayerCache | None,
        taps: Taps = NO_TAPS,
    ) -> Tensor:  # [B, Q, W]
        cache = cache or LayerCache()
        q = self.query_norm(split_heads(self.query(x), self.head_size))  # [B, H, Q, D]
        if memory is None:
            k, v = self._keys_and_values(x)  # [B, G, Q, D]
            if self.rotary and angles is not None:
                q, k = apply_rotary(q, angles, self.rotary), apply_rotary(k, angles, self.rotary)
            k, v = cache.add(k, v)  # [B, G, K, D]: the earlier tokens', then these
        else:  # the encoder's output is the same at every step
            k, v = cache.cross = cache.cross or self._keys_and_values(memory)
        return self.output(attend_and_join(q, k, v, self.scale, bias, taps))

    def _keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.key_norm(split_heads(self.key(x), self.head_size)), split_heads(self.value(x), self.head_size)
