"""The small parts. Each is PyTorch's module, which holds the weights, with its formula spelled out."""

import torch
from torch import Tensor, nn

from glassformer import fused
from glassformer.nn.kernels import replaceable
from glassformer.plan import LinearPlan, NormPlan


@replaceable(fused.linear)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """[..., inputs] -> [..., outputs]"""
    return x @ weight.T if bias is None else x @ weight.T + bias


@replaceable(fused.rms_norm)
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x / √(mean(x²) + eps) · weight. It keeps vectors at a steady size, however many blocks have added to them."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))  # squares overflow in half precision
    return (wide * (wide.square().mean(dim=-1, keepdim=True) + eps).rsqrt()).to(x.dtype) * weight


@replaceable(fused.layer_norm)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """(x - mean) / √(variance + eps) · weight + bias"""
    return rms_norm(x - x.mean(dim=-1, keepdim=True), weight, eps) + bias


@replaceable()
def dropout(x: Tensor, share: float) -> Tensor:
    """Zeros a share of the numbers at random, and enlarges the others so that the mean stays."""
    return nn.functional.dropout(x, share)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class RMSNorm(nn.RMSNorm):
    eps: float

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight, self.eps)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight, self.bias, self.eps)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p) if self.training else x


def make_linear(plan: LinearPlan) -> Linear:
    return Linear(plan.inputs, plan.outputs, plan.bias)


def make_norm(plan: NormPlan | None) -> nn.Module:
    return (LayerNorm if plan.kind == "layer" else RMSNorm)(plan.size, plan.eps) if plan else nn.Identity()
