"""Attention: each token scores the tokens it may see, and gathers from them by weight."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glassformer.nn.cache import Cache
from glassformer.nn.norm import make_norm
from glassformer.nn.positions import rotate
from glassformer.nn.spec import Spec
from glassformer.nn.taps import NO_TAPS, Taps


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


def make_mask(real: Tensor, queries: int, causal: bool, dtype: torch.dtype) -> Tensor:
    """What to add to the scores, [B, Q, K]: 0 where a query may see a key, a huge negative elsewhere.

    `real` [B, K] is False for padding. In causal attention the queries are the last Q of the K tokens.
    """
    batch, keys = real.shape
    visible = real[:, None, :].expand(batch, queries, keys)
    if causal:
        visible = visible.tril(diagonal=keys - queries)  # a token sees itself and the past
    # Finite, and with room for a score on top, so that half precision never overflows.
    hidden = torch.finfo(dtype).min / 2
    return torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, hidden)


class Attention(nn.Module):
    """Several heads of attention side by side. Their results are joined and projected.

    Self-attention takes q, k and v from the same tokens. Cross-attention takes q from the decoder,
    and k and v from the encoder's output, the `memory`.
    """

    def __init__(self, spec: Spec, layer: int, *, causal: bool = False) -> None:
        super().__init__()
        self.head_size = spec.head_size
        self.group = spec.heads // spec.kv_heads  # this many query heads share one key-value head
        self.scale = spec.score_scale(layer)
        self.causal = causal
        self.query = nn.Linear(spec.width, spec.heads * spec.head_size, bias=spec.qkv_bias)
        self.key = nn.Linear(spec.width, spec.kv_heads * spec.head_size, bias=spec.qkv_bias)
        self.value = nn.Linear(spec.width, spec.kv_heads * spec.head_size, bias=spec.qkv_bias)
        self.output = nn.Linear(spec.heads * spec.head_size, spec.width, bias=spec.attention_output_bias)
        self.query_norm = make_norm(spec, spec.head_size) if spec.qk_norm else nn.Identity()
        self.key_norm = make_norm(spec, spec.head_size) if spec.qk_norm else nn.Identity()

    def forward(
        self,
        x: Tensor,  # [B, Q, W]
        *,
        memory: Tensor | None = None,  # [B, K, W]
        bias: Tensor | None = None,  # [B, H or 1, Q, K]; None means no padding and nothing cached
        angles: Tensor | None = None,  # [B, Q, D/2]
        cache: Cache | None = None,
        taps: Taps = NO_TAPS,
    ) -> Tensor:  # [B, Q, W]
        q = rotate(self.query_norm(self._split_heads(self.query(x))), angles)  # [B, H, Q, D]
        k, v = self._keys_and_values(x, memory, angles, cache)  # [B, G, K, D]
        q, k, v = taps("q", q), taps("k", k), taps("v", v)

        causal = self.causal and bias is None  # a bias already holds the mask
        if taps.watch("products", "scores", "weights"):
            if causal:
                bias = make_mask(x.new_ones(x.shape[:2], dtype=torch.bool), x.shape[1], causal, x.dtype)[:, None]
            k, v = k.repeat_interleave(self.group, dim=1), v.repeat_interleave(self.group, dim=1)
            mixed = attention(q, k, v, self.scale, bias, taps)
        else:  # the same arithmetic in one kernel, which never holds the whole Q × K table
            mixed = F.scaled_dot_product_attention(
                q, k, v, attn_mask=bias, is_causal=causal, scale=self.scale, enable_gqa=self.group > 1
            )
        mixed = taps("mixed", mixed)  # [B, H, Q, D]

        joined = mixed.transpose(1, 2).flatten(2)  # [B, Q, H·D]
        return taps("output", self.output(joined))

    def _keys_and_values(
        self, x: Tensor, memory: Tensor | None, angles: Tensor | None, cache: Cache | None
    ) -> tuple[Tensor, Tensor]:
        if memory is not None and cache is not None and self in cache.entries:
            return cache.entries[self]  # the encoder's output is the same at every step
        source = x if memory is None else memory
        k = rotate(self.key_norm(self._split_heads(self.key(source))), angles)
        v = self._split_heads(self.value(source))
        return (k, v) if cache is None else cache.add(self, k, v)

    def _split_heads(self, x: Tensor) -> Tensor:
        """[B, T, heads·D] -> [B, heads, T, D]"""
        return x.unflatten(-1, (-1, self.head_size)).transpose(1, 2)
