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


def fuse(network: Transformer, dtype: torch.dtype) -> None:
    """Change the network in place. Matmuls run in `dtype`.

    Attention stays in fp32, as autocast would not let it: its backward pass is slower in bf16.
    """
    spec = network.spec
    for name, module in network.named_modules():
        if isinstance(module, nn.RMSNorm):
            module.__class__ = _RMSNorm
        elif isinstance(module, nn.Linear) and dtype == torch.bfloat16:
            module.__class__ = _Bf16Hidden if name.endswith(("ffn.up", "ffn.gate")) else _Bf16Linear
        elif name.endswith("self_attention") and spec.positions == "rotary" and not spec.qk_norm:
            module.__class__ = _RotaryAttention
            vars(module).update(spec=spec.of_stack("encoder" if name.startswith("encoder") else "decoder"), dtype=dtype)


class _Bf16Hidden(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.bfloat16(), self.weight.bfloat16(), None if self.bias is None else self.bias.bfloat16())


class _Bf16Linear(_Bf16Hidden):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).float()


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


class _RotaryAttention(Attention):
    """One matmul makes q and k, with the two channels of each pair side by side. As a complex number, a pair turns
    in one multiplication. q·k does not mind the order of the channels, since both have the same.
    """

    spec: Spec
    dtype: torch.dtype

    def forward(self, x: Tensor, *, bias: Tensor | None = None, **unused: Any) -> Tensor:  # type: ignore[override]
        def paired(kind: str) -> Tensor | None:
            if getattr(self.query, kind) is None:
                return None
            both = torch.cat([getattr(self.query, kind), getattr(self.key, kind)]).to(self.dtype)
            return both.unflatten(0, (-1, 2, self.head_size // 2)).transpose(1, 2).flatten(0, 2)

        spec, weight = self.spec, paired("weight")
        assert weight is not None
        x = x.to(self.dtype)
        pairs = torch.view_as_complex(F.linear(x, weight, paired("bias")).float().unflatten(-1, (-1, 2)))
        turned = torch.view_as_real(pairs * _turns(spec, x.shape[1])).flatten(-2)  # [B, T, (H + G)·D]
        q, k = map(self._split_heads, turned.split([spec.heads * spec.head_size, spec.kv_heads * spec.head_size], -1))
        mixed = F.scaled_dot_product_attention(
            *(q, k, self._split_heads(self.value(x))),
            attn_mask=bias,
            is_causal=self.causal and bias is None,
            scale=self.scale,
            enable_gqa=self.group > 1,
        )
        return self.output(mixed.transpose(1, 2).flatten(2))


@lru_cache(maxsize=64)
def _turns(spec: Spec, tokens: int) -> Tensor:
    """[T, (H + G)·D/2]: e^(i·angle) for each pair of q and k."""
    angles = torch.arange(tokens)[:, None] * rotary_frequencies(spec)
    return torch.polar(torch.ones_like(angles), angles).repeat(1, spec.heads + spec.kv_heads)
