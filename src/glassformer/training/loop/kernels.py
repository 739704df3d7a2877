"""Operations with their backward pass written by hand, where PyTorch's own is slow on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_LOGITS_AT_ONCE = 1 << 18  # they stay in the cache


class Bf16Linear(torch.autograd.Function):
    """x [..., inputs] -> [..., outputs], in bf16. Autograd widens the gradients to their tensors' types."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows, weight = _usual_rows(x), weight.bfloat16()
        context.save_for_backward(rows, weight)
        return _shaped_like(x, F.linear(rows, weight, None if bias is None else bias.bfloat16()))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        (x, weight), rows = context.saved_tensors, _usual_rows(gradient)
        of_bias = rows.sum(dim=0) if context.needs_input_grad[2] else None
        return _shaped_like(gradient, rows @ weight), rows.T @ x, of_bias


def _usual_rows(x: Tensor) -> Tensor:
    """[..., W] -> [rows, W] in bf16, with a few rows of zeros below.

    PyTorch compiles a bf16 matmul for each new shape and remembers only so many. Were every batch's number of rows
    its own, that would take a third of a small model's time.
    """
    count = x.shape[:-1].numel()
    rows = count + -count % max(1 << count.bit_length() >> 6, 16)
    if rows == count:
        return x.bfloat16().reshape(count, x.shape[-1])
    padded = x.new_empty((rows, x.shape[-1]), dtype=torch.bfloat16)
    padded[:count].view(x.shape).copy_(x)
    padded[count:].zero_()
    return padded


def _shaped_like(x: Tensor, rows: Tensor) -> Tensor:
    return rows[: x.shape[:-1].numel()].unflatten(0, x.shape[:-1])


class RMSNormalise(torch.autograd.Function):
    """PyTorch has no CPU kernel for this, and differentiates it piece by piece."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        shrink = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(len(weight)).add_(eps).rsqrt_()
        unit = x * shrink
        context.save_for_backward(unit, shrink, weight)
        return unit * weight

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        unit, shrink, weight = context.saved_tensors
        products = gradient * unit
        along, of_weight = (products @ weight)[..., None], products.flatten(0, -2).sum(dim=0)
        of_x = torch.mul(gradient, weight, out=products).addcmul_(unit, along, value=-1 / len(weight)).mul_(shrink)
        return of_x, of_weight, None


class CrossEntropy(torch.autograd.Function):
    """The summed loss of logits [N, V] on answers [N]. It overwrites the logits with their gradient, as it goes."""

    @staticmethod
    def forward(context: Any, logits: Tensor, answers: Tensor, smoothing: float) -> Tensor:
        logits, outputs = logits.data, logits.shape[1]
        loss = -(1 - smoothing) * logits.gather(1, answers[:, None]).sum(dtype=torch.float64)
        rows = max(_LOGITS_AT_ONCE // outputs, 16)
        for own, wanted in zip(logits.split(rows), answers[:, None].split(rows), strict=True):
            wide = own.float()
            shares = wide.softmax(dim=1)
            loss += (wide.amax(dim=1) - shares.amax(dim=1).log()).sum()  # log Σ exp, without a second exp
            if smoothing:
                loss -= smoothing / outputs * wide.sum()
                shares -= smoothing / outputs
            own.copy_(shares.scatter_add_(1, wanted, shares.new_full(wanted.shape, smoothing - 1)))
        context.save_for_backward(logits)
        return loss.float()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.saved_tensors[0].mul_(gradient.item()), None, None
