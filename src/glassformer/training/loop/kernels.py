"""Faster leaf kernels for nn/'s formulas, in training on a CPU. Where PyTorch's backward pass is slow, it is ours."""

from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer import fused
from glassformer.nn.attention import attend_unwatched
from glassformer.nn.kernels import Kernels
from glassformer.nn.layers import linear, rms_norm
from glassformer.nn.lora import lora_linear
from glassformer.nn.positions import rotate

_LOGITS_AT_ONCE = 1 << 18  # they stay in the cache
# With fewer, compiling a matmul for each shape costs what it saves. With more, the tables take too much memory.
_KEYS_IN_BF16 = range(48, 1025)


def cpu_kernels(dtype: torch.dtype, head_weight: Tensor | None) -> Kernels:
    """For one pass, with no taps. Matmuls run in `dtype`; norms and the residual stream stay in fp32."""
    waves = cache(_waves)
    kernels: dict[Any, Any] = {rms_norm: RMSNormalise.apply}
    kernels[rotate] = lambda x, angles: Rotate.apply(x, *waves(angles, x.shape[1]))
    kernels[linear], kernels[lora_linear] = partial(_linear, dtype, head_weight), partial(FrozenLinear.apply, dtype)
    if dtype == torch.bfloat16:
        kernels[attend_unwatched] = _bf16_attend
    return kernels


def _linear(dtype: torch.dtype, head_weight: Tensor | None, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if dtype == torch.bfloat16 and weight is head_weight:
        # Take off what all logits share, which softmax ignores. GPT-2's lie near -100, where bf16 counts in halves.
        weight = weight - weight.detach().mean(dim=0)
    if not weight.requires_grad and (bias is None or not bias.requires_grad):
        return FrozenLinear.apply(dtype, x, weight, bias, None, None)
    return Bf16Linear.apply(x, weight, bias) if dtype == torch.bfloat16 else fused.linear(x, weight, bias)


def _bf16_attend(q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None) -> Tensor:
    """In bf16, plain matmuls are twice as fast as PyTorch's fused kernel, which is faster in fp32 than in bf16."""
    if k.shape[2] not in _KEYS_IN_BF16:
        return fused.attention(q.float(), k.float(), v.float(), scale, bias)
    if (group := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
    scores = (q * scale).bfloat16() @ k.bfloat16().mT  # [B, H, Q, K]
    return (scores if bias is None else scores.add_(bias.bfloat16())).softmax(dim=-1) @ v


def _waves(angles: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    """For a token's heads side by side, [B, T, heads·D]: cosines, and sines in the first half of each head only."""
    sin = angles.sin()
    return angles.cos().repeat(1, 1, 2 * heads), torch.cat([sin, torch.zeros_like(sin)], dim=-1).repeat(1, 1, heads)


class Rotate(torch.autograd.Function):
    """x [B, heads, T, D]. A gradient turns back by the same angles."""

    @staticmethod
    def forward(context: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        context.save_for_backward(cos, sin)
        return _turn(x.float(), cos, sin, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = context.saved_tensors
        return _turn(gradient, cos, sin, -1), None, None


def _turn(x: Tensor, cos: Tensor, sin: Tensor, direction: int) -> Tensor:
    """A channel's partner lies half a head away. Shifting whole rows to meet it is faster than many short halves."""
    rows, half = x.transpose(1, 2).flatten(2), x.shape[-1] // 2  # [B, T, heads·D]
    turned, sin = rows * cos, sin[..., :-half]
    turned[..., :-half].addcmul_(rows[..., half:], sin, value=-direction)
    turned[..., half:].addcmul_(rows[..., :-half], sin, value=direction)
    return turned.unflatten(-1, (-1, 2 * half)).transpose(1, 2)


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


class FrozenLinear(torch.autograd.Function):
    """x W + x A B in `dtype`, where only the factors learn, if there are any. No widened copy of W is kept."""

    @staticmethod
    def forward(context: Any, dtype: torch.dtype, x: Tensor, weight: Tensor, bias: Any, a: Any, b: Any) -> Tensor:
        rows, context.dtype = _usual_rows(x, dtype), dtype
        y = F.linear(rows, weight.to(dtype), None if bias is None else bias.to(dtype))
        if a is None:
            context.save_for_backward(weight)
        else:
            a, b = a.to(dtype), b.to(dtype)
            y.addmm_(thin := rows @ a.T, b.T)  # thin is [rows, R]
            context.save_for_backward(weight, rows, thin, a, b)
        return _shaped_like(x, y)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (weight, *factors), rows = context.saved_tensors, _usual_rows(gradient, context.dtype)
        of_x, of_a, of_b = rows @ weight.to(context.dtype), None, None
        if factors:
            x, thin, a, b = factors
            of_x.addmm_(of_thin := rows @ b, a)
            of_a, of_b = of_thin.T @ x, rows.T @ thin
        return None, _shaped_like(gradient, of_x), None, None, of_a, of_b


def _usual_rows(x: Tensor, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    """[..., W] -> [rows, W], in bf16 with a few rows of zeros below.

    PyTorch compiles a bf16 matmul for each new shape and remembers only so many. Were every batch's number of rows
    its own, that would take a third of a small model's time.
    """
    count = x.shape[:-1].numel()
    rows = count + -count % max(1 << count.bit_length() >> 6, 16)
    if rows == count or dtype != torch.bfloat16:
        return x.to(dtype).reshape(count, x.shape[-1])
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
        x = x.float()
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
