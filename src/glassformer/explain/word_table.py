"""One head's weights between whole words. As on the page, a word gives the mean of its tokens' and gets their sum."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from glassformer.engines.interface import Floats
from glassformer.explain.page_data import Plain, readable_label, side_of, written_side
from glassformer.explain.selection import Selection
from glassformer.explain.trace import Trace, read_only
from glassformer.text.words import group_words


class WordTable(NamedTuple):
    queries: list[str]
    keys: list[str]
    weights: Floats  # [queries, keys]
    asking: int  # the chosen query


def word_table(trace: Trace, chosen: Selection, whole: bool) -> WordTable:
    """If not `whole`, the words are the tokens."""
    focus = chosen.focus
    weights = read_only(trace[focus.tap(chosen.layer, "weights")])[chosen.head]
    asking = written_side(trace) if focus.attention == "cross" else side_of(trace, focus.stack)
    # A word that the user named is one, whatever the dictionary says. A token chosen for them stands for its word.
    named = [list(focus.positions)] * focus.is_named
    rows, queries = _words(asking, named, whole)
    named = named * (focus.attention == "self") + ([chosen.keys] if chosen.keys else [])
    columns, keys = _words(side_of(trace, focus.key_stack), named, whole)
    sums = np.add.reduceat(np.add.reduceat(weights, columns, axis=1), rows, axis=0)
    means = sums / np.diff([*rows, len(weights)])[:, None]
    return WordTable(queries, keys, means, int(np.searchsorted(rows, focus.position, "right")) - 1)


def _words(side: Plain, named: Sequence[Sequence[int]], whole: bool) -> tuple[list[int], list[str]]:
    """The token at which each word begins, and the words."""
    text, offsets, labels = side["text"], side["offsets"], side["labels"]
    starts = set(side["starts"] if whole else range(len(labels)))
    for tokens in named if whole else ():
        starts = starts - {*tokens} | {tokens[0], tokens[-1] + 1}
    cuts = sorted(starts | {len(labels)})

    def spelled(first: int, end: int) -> str:
        is_plain = whole and group_words(text, offsets[first:end])
        return readable_label(text[offsets[first][0] : offsets[end - 1][1]].strip()) if is_plain else labels[first]

    return cuts[:-1], [spelled(*span) for span in pairwise(cuts)]
