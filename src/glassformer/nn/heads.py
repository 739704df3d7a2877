"""The output head turns the last vectors into logits: scores that softmax makes into probabilities.

next-token      at each token, a score for every token that might follow it
masked-token    at each token, a score for every token that might stand in its place
token-label     at each token, a score for every label (person, place, ...)
sentence-label  at one token that has seen the whole text, a score for every label (good, bad, ...)
"""

import torch
from torch import Tensor, nn

from glassformer.nn.feed_forward import ACTIVATIONS
from glassformer.nn.norm import make_norm
from glassformer.nn.spec import Spec


class Head(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        if spec.head_activation:
            self.hidden = nn.Linear(spec.width, spec.width)
            self.norm = make_norm(spec, spec.width) if spec.scores_tokens else nn.Identity()
        self.output = nn.Linear(spec.width, spec.outputs, bias=spec.head_bias)

    def forward(self, x: Tensor) -> Tensor:
        """[..., W] -> [..., V]"""
        if self.spec.head_activation:
            x = self.norm(ACTIVATIONS[self.spec.head_activation](self.hidden(x)))
        return self.output(x * self.spec.head_scale)


def summary_position(spec: Spec, ids: Tensor, real: Tensor | None) -> Tensor:
    """[B]: where a sentence label is read. An encoder's first token, or a decoder's last, which alone has seen all."""
    real = torch.ones_like(ids, dtype=torch.bool) if real is None else real.bool()
    if not spec.decoder_layers:
        return real.int().argmax(dim=1)  # of equals, argmax takes the first
    words = real if spec.pad_token is None else real & (ids != spec.pad_token)
    return torch.maximum(words.cumsum(dim=1).argmax(dim=1), real.int().argmax(dim=1))
