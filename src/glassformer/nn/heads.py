"""The output head turns the last vectors into logits: scores that softmax makes into probabilities.

next-token      at each token, a score for every token that might follow it
masked-token    at each token, a score for every token that might stand in its place
token-label     at each token, a score for every label (person, place, ...)
sentence-label  at one token that has seen the whole text, a score for every label (good, bad, ...)
span            at each token, a score for an answer's starting there, and one for its ending there
"""

import torch
from torch import Tensor, nn

from glassformer.nn.feed_forward import ACTIVATIONS
from glassformer.nn.layers import make_linear, make_norm
from glassformer.plan import HeadPlan


class Head(nn.Module):
    def __init__(self, plan: HeadPlan) -> None:
        super().__init__()
        assert plan.output
        self.activation, self.scale = ACTIVATIONS[plan.activation] if plan.activation else None, plan.scale
        if plan.hidden:
            self.hidden, self.norm = make_linear(plan.hidden), make_norm(plan.norm)
        self.output = make_linear(plan.output)

    def forward(self, x: Tensor) -> Tensor:
        """[..., W] -> [..., V]"""
        if self.activation:
            x = self.norm(self.activation(self.hidden(x)))
        return self.output(x * self.scale)


def pooled_position(plan: HeadPlan, ids: Tensor, real: Tensor | None = None) -> Tensor:
    """[B]: where a sentence label is read. An encoder's first token, or a decoder's last, which alone has seen all."""
    real = torch.ones_like(ids, dtype=torch.bool) if real is None else real.bool()
    positions = torch.arange(ids.shape[1], device=ids.device)
    first = torch.where(real, positions, positions[-1]).amin(dim=1, keepdim=True)
    words = real if plan.pad_token is None else real & (ids != plan.pad_token)
    return first[:, 0] if plan.pooling == "first" else torch.where(words, positions, first).amax(dim=1)
