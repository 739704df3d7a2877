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
from glassformer.training.loop.kernels import Bf16Linear, RMSNormalise

# With fewer, compiling a matmul for each shape costs what it saves. With more, the tables take too much memory.
_KEYS_IN_BF16 = range(48, 1025)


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
            vars(module).update(spec=spec.of_stack(name.partition(".")[0]), dtype=dtype)


class _Bf16Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return Bf16Linear.apply(x, self.weight, self.bias)


class _WidenedLinear(_Bf16Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).float()


class _Bf16Logits(nn.Linear):
    """Takes off what all logits share, which softmax ignores. GPT-2's lie near -100, where bf16 counts in halves."""

    def forward(self, x: Tensor) -> Tensor:
        return Bf16Linear.apply(x, self.weight - self.weight.detach().mean(dim=0), self.bias)


class _RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return RMSNormalise.apply(x, self.weight, self.eps)


class _Attention(Attention):
    spec: Spec
    dtype: torch.dtype

    def forward(self, x: Tensor, *, memory: Tensor | None = None, bias: Tensor | None = None, **unused: Any) -> Tensor:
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
        linear: Any = Bf16Linear.apply if self.dtype == torch.bfloat16 else F.linear
        both = linear(x, paired(self.query.weight, self.key.weight), bias).float()  # [B, T, (H + G)·D]
        turned = torch.view_as_complex(both.unflatten(-1, (-1, 2))) * _turns(self.spec, x.shape[1])
        both = torch.view_as_real(turned).flatten(-2)
        return both.split([self.query.out_features, self.key.out_features], dim=-1)

    def _mix(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        """In bf16, plain matmuls are twice as fast as PyTorch's fused kernel, which is faster in fp32 than in bf16."""
        causal, keys = self.causal and bias is None, k.shape[2]
        if self.dtype == torch.float32 or keys not in _KEYS_IN_BF16:
            return F.scaled_dot_product_attention(
                q.float(), k.float(), v.float(), bias, is_causal=causal, scale=self.scale, enable_gqa=self.group > 1
            )
        if self.group > 1:
            k, v = k.repeat_interleave(self.group, dim=1), v.repeat_interleave(self.group, dim=1)
        scores = (q * self.scale).bfloat16() @ k.bfloat16().mT  # [B, H, Q, K]
        if causal:
            scores += scores.new_full((keys, keys), -torch.inf).triu_(1)
        elif bias is not None:
            scores += bias.bfloat16()
        return scores.softmax(dim=-1) @ v


@lru_cache(maxsize=64)
def _turns(spec: Spec, tokens: int) -> Tensor:
    """[T, (H + G)·D/2]: e^(i·angle) for each pair of q and k."""
    angles = torch.arange(tokens)[:, None] * rotary_frequencies(spec)
    return torch.polar(torch.ones_like(angles), angles).repeat(1, spec.heads + spec.kv_heads)
