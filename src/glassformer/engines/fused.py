"""PyTorch's fused kernels, in the place of nn/'s formulas."""

from contextlib import AbstractContextManager
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.nn.attention import attend_in_heads
from glassformer.nn.kernels import Kernels, using
from glassformer.nn.layers import layer_norm, linear, rms_norm
from glassformer.nn.taps import Taps


def fused() -> AbstractContextManager[None]:
    """Within `with gf.fused():`, a Transformer that you call takes these kernels, and not its formulas."""
    return using(fused_kernels())


def fused_kernels() -> Kernels:
    as_flags = lru_cache(maxsize=2)(_as_flags)  # a stack's layers share their masks, so each is looked at once

    def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None, taps: Taps) -> Tensor:
        # The kernel never holds the whole Q × K table, and with a scale of 0 it gives NaN.
        if taps.watch("products", "scores", "weights") or scale <= 0:
            with using({}):
                return attend_in_heads(q, k, v, scale, bias, taps)
        (mask, causal), shared = as_flags(bias), q.shape[1] > k.shape[1]
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=shared)

    return {
        attend_in_heads: attend,
        linear: F.linear,
        layer_norm: lambda x, weight, bias, eps: F.layer_norm(x.to(weight.dtype), weight.shape, weight, bias, eps),
        rms_norm: lambda x, weight, eps: F.rms_norm(x.to(weight.dtype), weight.shape, weight, eps),
    }


def _as_flags(bias: Tensor | None) -> tuple[Tensor | None, bool]:
    """The kernel's `attn_mask` and `is_causal`. It is faster with no mask, and with the flag for a plain triangle."""
    if bias is None or bias.requires_grad or bias.shape[:3] != (1, 1, bias.shape[3]):
        return bias, False
    if not bias.any():
        return None, False
    future = torch.ones_like(bias, dtype=torch.bool).triu_(1)
    is_triangle = torch.equal(bias != 0, future) and torch.equal(bias == torch.finfo(bias.dtype).min / 2, future)
    return None if is_triangle else bias, is_triangle
