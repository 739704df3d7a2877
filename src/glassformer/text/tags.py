"""Entity tags, one for each word. B begins an entity, I or M is inside, E or L ends it, S or U is all of it."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

OUTSIDE = "O"
BEGINS_WITH_B = "entities_begin_with_b"  # in config.json. Not a given: in CoNLL-2003's own files most begin with I

_TAG = re.compile(r"(?:([BIMELSU])[-_])?(.*)", re.DOTALL)


def tag_runs(tags: Iterable[str]) -> list[tuple[str, list[int]]]:
    """Each entity's kind, and the indices of its words. One may begin without a B, as in CoNLL's scoring."""
    runs: list[tuple[str, list[int]]] = []
    is_open = False
    for index, tag in enumerate(tags):
        place, kind = _TAG.findall(tag)[0]
        if kind == OUTSIDE and not place:
            is_open = False
            continue
        if not is_open or place in ("B", "S", "U") or kind != runs[-1][0]:
            runs.append((kind, []))
        runs[-1][1].append(index)
        is_open = place not in ("E", "L", "S", "U")
    return runs


def best_tags(logits: NDArray[np.floating], tags: Sequence[str], begins_with_b: bool) -> list[int]:
    """A tag for each row of `logits` [words, tags]: its likeliest or, with `begins_with_b`, that in the likeliest
    sequence in which each I continues an entity of its kind (Viterbi's search).
    """
    if not begins_with_b:
        return logits.argmax(axis=1).tolist()
    begin = np.array([tags.index(b) if tag[:2] == "I-" and (b := f"B{tag[1:]}") in tags else -1 for tag in tags])
    own, is_inside = np.arange(len(tags)), begin >= 0
    totals, earlier = np.where(is_inside, -np.inf, 0.0), []  # of the best sequence that ends in each tag
    for index, row in enumerate(logits):
        if index:
            earlier.append(np.where(is_inside, np.where(totals[begin] > totals, begin, own), totals.argmax()))
            totals = totals[earlier[-1]]
        totals = totals + row
    path = [int(totals.argmax())] if len(logits) else []
    for choices in reversed(earlier):
        path.append(int(choices[path[-1]]))
    return path[::-1]
