"""Noticing that a reply goes round in circles, and so would run to the end of the context."""

from array import array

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
    recent = array("I", new[-_MEMORY:])
    text = recent.tobytes()
    runs = (recent[end - _RUN : end].tobytes() for end in range(len(recent), len(recent) - _STALE, -1))
    return all(text.count(run) >= _TIMES for run in runs)
