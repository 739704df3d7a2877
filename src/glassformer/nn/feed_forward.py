"""The feed-forward layer. Attention moves information between tokens; this works on each token alone."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glassformer.nn.layers import make_linear
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.plan import FeedForwardPlan


def gelu_tanh(x: Tensor) -> Tensor:
    return F.gelu(x, approximate="tanh")


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu-tanh": gelu_tanh,
    "silu": F.silu,
    "tanh": torch.tanh,
}


class FeedForward(nn.Module):
    """down(activation(up(x))) or, in the gated form, down(activation(gate(x)) · up(x))."""

    def __init__(self, plan: FeedForwardPlan) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[plan.activation]
        self.gate = make_linear(plan.gate) if plan.gate else None
        self.up, self.down = make_linear(plan.up), make_linear(plan.down)

    def forward(self, x: Tensor, taps: Taps = NO_TAPS) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        up = self.up(x)  # [B, T, F]
        hidden = self.activation(up) if self.gate is None else self.activation(self.gate(x)) * up
        return self.down(taps("hidden", hidden))
