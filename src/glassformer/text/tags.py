"""Entity tags, one for each word. B begins an entity, I or M is inside, E or L ends it, S or U is all of it."""

import re
from collections.abc import Iterable

OUTSIDE = "O"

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
