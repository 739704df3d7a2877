"""Finding the few heads, of a hundred or more, that have something to say about one word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from glassformer.explain.query_token import Focus, choose_focus, keys_of
from glassformer.explain.trace import Trace

Scored = tuple[int, int, float]  # layer, head, score

_PLAIN_SHARE = 0.5  # of its weight, on average, that a head gives to one place to count as following a pattern
_FEWEST_REPEATS = 3  # of tokens, in a text that is to show induction


@dataclass(frozen=True)
class HeadRank:
    layer: int
    head: int
    score: float
    pattern: str | None


def rank_heads(trace: Trace, word: str, *, to: str | None = None, attention: str | None = None) -> list[HeadRank]:
    """Every head, best first: by the weight that `word` gives `to` another or, without one, by how far it singles
    out other words. A word of several tokens gives their mean, and gets their sum.
    """
    focus = choose_focus(trace, word, None, attention)
    return rank_for(trace, focus, None if to is None else keys_of(trace, focus, to))


def rank_for(trace: Trace, focus: Focus, keys: Sequence[int] | None) -> list[HeadRank]:
    patterns = dict(zip(focus.layers(trace), plain_patterns(trace, focus), strict=True))
    return [HeadRank(layer, head, score, patterns[layer][head]) for layer, head, score in by_score(trace, focus, keys)]


def by_score(trace: Trace, focus: Focus, keys: Sequence[int] | None) -> list[Scored]:
    each = [replace(focus, position=position) for position in focus.positions]
    scores = torch.stack([_score_link(trace, one, keys) if keys else score_surprise(trace, one) for one in each])
    rows = zip(focus.layers(trace), scores.mean(dim=0).tolist(), strict=True)
    heads = [(layer, head, score) for layer, row in rows for head, score in enumerate(row)]
    return sorted(heads, key=lambda scored: -scored[2])


def plain_patterns(trace: Trace, focus: Focus) -> list[list[str | None]]:
    """[layers][heads]: "induction", "first", "last", "itself", "previous" or "next" where that gets most weight."""
    followers = _followers(trace.tokens[focus.stack].ids) if focus.attention == "self" else None

    def patterns(weights: Tensor) -> list[str | None]:  # [H, Q, K]
        start = 1 if focus.key_stack == "decoder" else 0  # a decoder's first token has no choice
        places = {"first": weights[:, start:, 0], "last": weights[:, :, -1]}
        if focus.attention == "self":
            places["itself"] = weights.diagonal(0, 1, 2)[:, start:]
            places |= {"previous": weights.diagonal(-1, 1, 2), "next": weights.diagonal(1, 1, 2)}
        shares, best = torch.stack([place.mean(dim=1) for place in places.values()]).max(dim=0)
        is_plain = (shares > _PLAIN_SHARE) & (min(weights.shape[1:]) > 3)  # fewer tokens show no habit
        found = [list(places)[at] if plain else None for at, plain in zip(best.tolist(), is_plain, strict=True)]
        if followers is None or (repeats := int(followers.any(dim=1).sum())) < _FEWEST_REPEATS:
            return found
        # It comes before the others: where nothing repeats, an induction head rests on the first token.
        is_induction = weights[:, followers].sum(dim=1) / repeats > _PLAIN_SHARE
        return ["induction" if induces else other for induces, other in zip(is_induction, found, strict=True)]

    return [patterns(weights) for weights in focus.weights(trace)]


def _followers(ids: list[int]) -> Tensor:
    """[Q, K]: True where a key came after an earlier copy of the query's token, as B does for the last A of A B … A."""
    tokens = torch.tensor(ids)
    followers = (tokens[:, None] == tokens.roll(1)).tril(-2)  # not its neighbour or itself, which have other names
    followers[:, 0] = False
    # In a run such as "a a a a", an even spread of weight would pass for the pattern.
    return followers & (3 * followers.sum(dim=1) <= torch.arange(1, len(ids) + 1))[:, None]


def _score_link(trace: Trace, focus: Focus, keys: Sequence[int]) -> Tensor:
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
