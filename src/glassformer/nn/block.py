"""The block that every Transformer repeats."""

from dataclasses import dataclass

from torch import Tensor, nn

from glassformer.nn.attention import Attention
from glassformer.nn.cache import Cache
from glassformer.nn.feed_forward import FeedForward
from glassformer.nn.norm import make_norm
from glassformer.nn.spec import Spec
from glassformer.nn.taps import Taps


@dataclass(frozen=True)
class Shared:
    """What all the blocks of a stack need besides the tokens' vectors. It is worked out once per call."""

    bias: Tensor | None  # [B, H or 1, Q, K]: the mask, plus any bias for distance
    angles: Tensor | None  # [B, Q, D/2]: rotary positions
    memory: Tensor | None  # [B, K, W]: the encoder's output
    memory_bias: Tensor | None  # [B, 1, Q, K]: hides the memory's padding
    cache: Cache | None


class Block(nn.Module):
    """Self-attention, cross-attention if there is an encoder, then feed-forward.

    Each adds to x and never replaces it. This "residual connection" is what lets a deep stack learn.
    Each has one norm, in one of two places:

        pre-norm (GPT, Llama, T5)    x = x + layer(norm(x))
        post-norm (2017, BERT)       x = norm(x + layer(x))
    """

    def __init__(self, spec: Spec, layer: int, *, causal: bool, cross: bool) -> None:
        super().__init__()
        self.norm_place = spec.norm_place
        self.dropout = nn.Dropout(spec.dropout)
        self.self_norm = make_norm(spec, spec.width)
        self.self_attention = Attention(spec, layer, causal=causal)
        if cross:
            self.cross_norm = make_norm(spec, spec.width)
            self.cross_attention = Attention(spec, layer)
        self.ffn_norm = make_norm(spec, spec.width)
        self.ffn = FeedForward(spec)

    def forward(self, x: Tensor, shared: Shared, taps: Taps) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        y = self.pre(self.self_norm, x)
        y = self.self_attention(y, bias=shared.bias, angles=shared.angles, cache=shared.cache, taps=taps.under("self"))
        x = self.post(self.self_norm, x + self.dropout(y))

        if shared.memory is not None:
            y = self.pre(self.cross_norm, x)
            y = self.cross_attention(
                y, memory=shared.memory, bias=shared.memory_bias, cache=shared.cache, taps=taps.under("cross")
            )
            x = self.post(self.cross_norm, x + self.dropout(y))

        y = self.pre(self.ffn_norm, x)
        y = self.ffn(y, taps=taps.under("ffn"))
        x = self.post(self.ffn_norm, x + self.dropout(y))
        return taps("output", x)

    def pre(self, norm: nn.Module, x: Tensor) -> Tensor:
        return norm(x) if self.norm_place == "pre" else x

    def post(self, norm: nn.Module, x: Tensor) -> Tensor:
        return norm(x) if self.norm_place == "post" else x
