"""Stand-ins for parts of `nn/` in training on a CPU: the same weights and results, in fewer passes over memory.

They take batches padded on the right, and no cache or taps.
"""

from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glassformer.nn import Spec, Transformer
from glassformer.nn.attention import Attention
from glassformer.nn.positions import rotary_frequencies

_MOST_KEYS_IN_BF16 = 1024  # beyond it, keeping every table of weights for the backward pass takes too much memory
_LOGITS_AT_ONCE = 1 << 18  # they stay in the cache


def fuse(network: Transformer, dtype: torch.dtype) -> None:
    """Change the network in place. Matmuls run in `dtype`; norms and the sum of the blocks stay in fp32."""
    spec = network.spec
    stay_narrow = ("ffn.up", "ffn.gate", *(() if spec.qk_norm else ("query", "key", "value")))
    for name, module in network.named_modules():
        if isinstance(module, nn.RMSNorm):
            module.__class__ = _RMSNorm
        elif isinstance(module, nn.Linear) and dtype == torch.bfloat16:
            narrow = _Bf16Linear if name.endswith(stay_narrow) else _WidenedLinear
            module.__class__ = _Bf16Logits if name == "head.output" else narrow
        elif isinstance(module, Attention) and not spec.qk_norm:
            module.__class__ = _Attention
            vars(module).update(spec=spec.of_stack(name.partition(".")[0]), dtype=dtype)  # type: ignore[arg-type]


class _Bf16Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.bfloat16(), self.weight.bfloat16(), None if self.bias is None else self.bias.bfloat16())


class _WidenedLinear(_Bf16Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).float()


class _Bf16Logits(nn.Linear):
    """Softmax ignores what all logits share. GPT-2's lie near -100, where bf16 counts in halves, so that is taken off."""

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight - self.weight.detach().mean(dim=0)
        return F.linear(x.bfloat16(), weight.bfloat16(), None if self.bias is None else self.bias.bfloat16())


class _RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return _Normalise.apply(x, self.weight, self.eps)


class _Normalise(torch.autograd.Function):
    """On a CPU PyTorch has no kernel for this, and differentiates it piece by piece."""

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


class _Attention(Attention):
    spec: Spec
    dtype: torch.dtype

    def forward(  # type: ignore[override]
        self, x: Tensor, *, memory: Tensor | None = None, bias: Tensor | None = None, **unused: Any
    ) -> Tensor:
        x = x.to(self.dtype)
        source = x if memory is None else memory.to(self.dtype)
        turns = memory is None and self.spec.positions == "rotary"
        q, k = self._turned(x) if turns else (self.query(x), self.key(source))
        q, k, v = map(self._split_heads, (q, k, self.value(source)))
        return self.output(self._mix(q, k, v, bias).transpose(1, 2).flatten(2))

    def _turned(self, x: Tensor) -> tuple[Tensor, ...]:
        """One matmul makes q and k, with the two channels of each pair side by side. As a complex number, a pair turns
        in one multiplication. q·k does not mind the order of the channels, since both have the same.
        """

        def paired(query: Tensor, key: Tensor) -> Tensor:
            both = torch.cat([query, key]).to(self.dtype)
            return both.unflatten(0, (-1, 2, self.head_size // 2)).transpose(1, 2).flatten(0, 2)

        bias = paired(self.query.bias, self.key.bias) if self.spec.qkv_bias else None
        both = F.linear(x, paired(self.query.weight, self.key.weight), bias).float()  # [B, T, (H + G)·D]
        turned = torch.view_as_complex(both.unflatten(-1, (-1, 2))) * _turns(self.spec, x.shape[1])
        both = torch.view_as_real(turned).flatten(-2).to(self.dtype)
        return both.split([self.query.out_features, self.key.out_features], dim=-1)

    def _mix(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        """In bf16, plain matmuls are twice as fast as PyTorch's fused kernel, which is faster in fp32 than in bf16."""
        causal, keys = self.causal and bias is None, k.shape[2]
        if self.dtype == torch.float32 or keys > _MOST_KEYS_IN_BF16:
            return F.scaled_dot_product_attention(
                q.float(), k.float(), v.float(), bias, is_causal=causal, scale=self.scale, enable_gqa=self.group > 1
            )
        if self.group > 1:
            k, v = k.repeat_interleave(self.group, dim=1), v.repeat_interleave(self.group, dim=1)
        scores = (q * self.scale) @ k.mT  # [B, H, Q, K]
        if causal:
            scores += scores.new_full((keys, keys), -torch.inf).triu_(1)
        elif bias is not None:
            scores += bias.to(self.dtype)
        return scores.softmax(dim=-1) @ v


@lru_cache(maxsize=64)
def _turns(spec: Spec, tokens: int) -> Tensor:
    """[T, (H + G)·D/2]: e^(i·angle) for each pair of q and k."""
    angles = torch.arange(tokens)[:, None] * rotary_frequencies(spec)
    return torch.polar(torch.ones_like(angles), angles).repeat(1, spec.heads + spec.kv_heads)
