"""The block that every Transformer repeats."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from glassformer.nn.attention import Attention
from glassformer.nn.cache import Cache
from glassformer.nn.feed_forward import FeedForward
from glassformer.nn.norm import make_norm
from glassformer.nn.spec import Spec
from glassformer.nn.taps import Taps


@dataclass(frozen=True)
class Surroundings:
    """What all the blocks of a stack need besides the tokens' vectors. It is worked out once per call."""

    bias: Tensor | None  # [B, H or 1, Q, K]: the mask, plus any bias for distance
    angles: Tensor | None  # [B, Q, D/2]: rotary positions
    memory: Tensor | None  # [B, K, W]: the encoder's output
    memory_bias: Tensor | None  # [B, 1, Q, K]: hides the memory's padding
    cache: Cache | None


class Block(nn.Module):
    """Self-attention, cross-attention if there is an encoder to consult, then feed-forward."""

    def __init__(self, spec: Spec, layer: int, *, causal: bool, cross: bool) -> None:
        super().__init__()
        self.norm_first = spec.norm_place == "pre"
        self.dropout = nn.Dropout(spec.dropout)
        self.self_norm = make_norm(spec, spec.width)
        self.self_attention = Attention(spec, layer, causal=causal)
        if cross:
            self.cross_norm = make_norm(spec, spec.width)
            self.cross_attention = Attention(spec, layer)
        self.ffn_norm = make_norm(spec, spec.width)
        self.ffn = FeedForward(spec)

    def forward(self, x: Tensor, around: Surroundings, taps: Taps) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        look_around = partial(self.self_attention, bias=around.bias, angles=around.angles, cache=around.cache)
        x = self._add(x, look_around, self.self_norm, taps.under("self"))
        if around.memory is not None:
            consult = partial(self.cross_attention, memory=around.memory, bias=around.memory_bias, cache=around.cache)
            x = self._add(x, consult, self.cross_norm, taps.under("cross"))
        x = self._add(x, self.ffn, self.ffn_norm, taps.under("ffn"))
        return taps("output", x)

    def _add(self, x: Tensor, layer: Callable[..., Tensor], norm: nn.Module, taps: Taps) -> Tensor:
        """The residual connection: a layer adds to x and never replaces it, so deep stacks can learn."""
        if self.norm_first:
            return x + self.dropout(layer(norm(x), taps=taps))
        return norm(x + self.dropout(layer(x, taps=taps)))
