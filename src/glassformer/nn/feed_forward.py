"""The feed-forward layer. Attention moves information between tokens; this works on each token alone."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glassformer.nn.spec import Activation, Spec
from glassformer.nn.taps import NO_TAPS, Taps

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu-tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
    "tanh": torch.tanh,
}


class FeedForward(nn.Module):
    """Widen, bend, narrow again. In the gated form, one bent projection scales a second, straight one."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[spec.activation]
        self.gate = nn.Linear(spec.width, spec.ffn_width, bias=spec.ffn_bias) if spec.gated else None
        self.up = nn.Linear(spec.width, spec.ffn_width, bias=spec.ffn_bias)
        self.down = nn.Linear(spec.ffn_width, spec.width, bias=spec.ffn_bias)

    def forward(self, x: Tensor, taps: Taps = NO_TAPS) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        up = self.up(x)  # [B, T, F]
        hidden = self.activation(up) if self.gate is None else self.activation(self.gate(x)) * up
        return taps("output", self.down(taps("hidden", hidden)))
