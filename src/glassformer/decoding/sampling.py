"""Choosing the next token: the likeliest, or one drawn by chance."""

import numpy as np

from glassformer.decoding.scores import best, highest
from glassformer.decoding.settings import Settings
from glassformer.engines.interface import Floats

_BLOCK = 512


def choose(scores: Floats, settings: Settings, generator: np.random.Generator) -> int:
    """It writes over the scores, since fresh memory is slow."""
    top = scores[likeliest := int(scores.argmax())]  # a NaN counts as the greatest
    if not np.isfinite(top):
        highest(scores)  # refuses all but minus infinity, which means that everything is ruled out
        return likeliest
    if not settings.temperature:
        return likeliest
    tokens = best(scores, settings.top_k) if settings.top_k else None
    odds = scores if tokens is None else scores[tokens]
    with np.errstate(over="ignore"):  # a tiny temperature sends the others to -inf, as it should
        odds -= top
        if settings.temperature != 1:
            odds *= min(max(1 / float(settings.temperature), 1e-30), 1e30)
    np.exp(odds, out=odds)  # the likeliest token's are 1
    place = (_draw_from_nucleus if settings.top_p < 1 else _draw)(odds, settings, generator.random())
    return place if tokens is None else int(tokens[place])


def _draw(odds: Floats, settings: Settings, share: float) -> int:
    """Where this share of all the odds is reached, in the vocabulary's order: first the block, then the token."""
    if settings.min_p:
        odds *= odds >= settings.min_p
    ends = np.add.reduceat(odds, range(0, len(odds), _BLOCK)).cumsum(dtype=np.float64)
    block = int(ends.searchsorted(goal := share * ends[-1], side="right"))
    start = ends[block - 1] if block else 0
    own = odds[block * _BLOCK :][:_BLOCK].cumsum(dtype=np.float64)
    place = own.searchsorted(min((goal - start) / (ends[block] - start), 1 - 1e-12) * own[-1], side="right")
    return block * _BLOCK + int(place)


def _draw_from_nucleus(odds: Floats, settings: Settings, share: float) -> int:
    """The same among the likeliest tokens that make up top_p, likeliest first. Only those above a floor are sorted."""
    needed = settings.top_p * float(odds.sum())
    for floor in (3e-3, 1e-4, 1e-6, 0):
        tokens = np.flatnonzero(odds > floor)
        ranked = np.sort(candidates := odds[tokens])[::-1]
        ends = ranked.cumsum(dtype=np.float64)
        if ends[-1] >= needed or floor < settings.min_p or not floor:
            kept = min(int(ends.searchsorted(needed)) + 1, int(np.count_nonzero(ranked >= settings.min_p)))
            rank = int(ends.searchsorted(share * ends[kept - 1], side="right"))
            break
        # The nucleus ends below the floor, so it passes what is needed by less than that. Mostly that settles it.
        rank, last = ends.searchsorted([share * needed, share * (needed + floor)], side="right").tolist()
        if rank == last < len(ranked) and not settings.min_p:
            break
    equals = tokens[candidates == ranked[rank]]  # of which the earlier ranks first
    return int(equals[rank - np.count_nonzero(ranked > ranked[rank])])
