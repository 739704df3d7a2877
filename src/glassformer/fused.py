"""PyTorch's fused kernels, with the arguments of the formulas in nn/ that they stand in for."""

import torch
import torch.nn.functional as F
from torch import Tensor


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x.to(weight.dtype), weight.shape, weight, bias, eps)


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x.to(weight.dtype), weight.shape, weight, eps)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(x, weight if weight.requires_grad else weight.to(x.dtype), bias)  # a frozen one may be narrower


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None) -> Tensor:
    """It never holds the whole Q × K table. It is faster with no mask, and with its own flag for a plain triangle."""
    shape = _shape_of(bias) if scale > 0 else None  # that flag's mask is scaled too, and -inf · 0 is NaN
    mask, is_grouped = None if shape else bias, q.shape[1] > k.shape[1]
    return F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=shape == "triangle", scale=scale, enable_gqa=is_grouped
    )


def _shape_of(bias: Tensor | None) -> str | None:
    """Whether one mask for all texts and heads is "open" or a "triangle"."""
    if bias is None or bias.requires_grad or bias.shape[:3] != (1, 1, bias.shape[3]) or torch.compiler.is_compiling():
        return None
    if "shape_of_mask" not in (notes := vars(bias)):  # a stack's layers share their mask, so it is looked at once
        future, hidden = torch.ones_like(bias, dtype=torch.bool).triu_(1), torch.finfo(bias.dtype).min / 2
        is_triangle = torch.equal(bias != 0, future) and torch.equal(bias == hidden, future)
        notes["shape_of_mask"] = "triangle" if is_triangle else None if bias.any() else "open"
    return notes["shape_of_mask"]
