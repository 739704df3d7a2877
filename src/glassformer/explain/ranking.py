"""Finding the few heads, of a hundred or more, that have something to say about one word."""

from collections.abc import Sequence

import torch
from torch import Tensor

from glassformer.explain.focus import Focus
from glassformer.explain.trace import Trace


def score_link(trace: Trace, focus: Focus, keys: Sequence[int]) -> Tensor:
    """[layers, heads]: the weight that each head gives to these keys."""
    return torch.stack([weights[:, focus.position, list(keys)].sum(dim=1) for weights in focus.weights(trace)])


def score_surprise(trace: Trace, focus: Focus) -> Tensor:
    """[layers, heads]: the weight that each head gives to two word tokens beyond its habit.

    Most heavy weights say nothing about a word: some heads send every token to the full stop, others to
    its neighbour. So the habit is the mean weight that the other tokens give to the same key, or at the same
    distance, whichever is more. Two keys count, because a Chinese word is mostly two tokens.
    """
    visible = focus.visible(trace)  # [Q, K]
    queries, keys = visible.shape
    others = torch.tensor([at for at in range(queries) if at != focus.position], dtype=torch.long)
    same_distance = others[:, None] + torch.arange(keys) - focus.position  # [others, K]
    exists = (same_distance >= 0) & (same_distance < keys) & (focus.attention == "self")
    counted = _word_keys(trace, focus)

    scores = []
    for weights in focus.weights(trace):  # [H, Q, K]
        by_key = weights[:, others].sum(dim=1) / visible[others].sum(dim=0).clamp(min=1)
        shifted = weights[:, others[:, None], same_distance.clamp(0, keys - 1)] * exists
        by_distance = shifted.sum(dim=1) / exists.sum(dim=0).clamp(min=1)
        beyond = (weights[:, focus.position] - torch.maximum(by_key, by_distance)).clamp(min=0) * counted
        scores.append(beyond.topk(min(2, keys)).values.sum(dim=1))
    return torch.stack(scores)


def _word_keys(trace: Trace, focus: Focus) -> Tensor:
    """[K]: False for punctuation, special tokens and the asking token's own characters."""
    text, offsets = trace.texts[focus.key_stack], trace.tokens[focus.key_stack].offsets
    own = offsets[focus.position] if focus.attention == "self" else None
    return torch.tensor([span != own and any(map(str.isalnum, text[slice(*span)])) for span in offsets])
