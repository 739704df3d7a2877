"""Noticing that a reply goes round in circles, and so would run to the end of the context."""

from collections import Counter

from glassformer.engines.interface import Ids

_RUN = 12  # tokens
_TIMES = 5  # a reply may well quote its own code or its refrain a few times
_STALE = 512  # tokens. A request such as "say it fifty times" ends before that
_MEMORY = 8192  # tokens that are looked through
_EVERY = 32  # tokens between two looks


def is_looping(new: Ids) -> bool:
    """Whether the latest tokens consist wholly of runs that the text holds many times over."""
    if len(new) % _EVERY or len(new) < _STALE + _RUN:
        return False
    recent = tuple(new[-_MEMORY:])
    runs = [recent[start : start + _RUN] for start in range(len(recent) - _RUN + 1)]
    counts = Counter(runs)
    return all(counts[run] >= _TIMES for run in runs[-_STALE:])
