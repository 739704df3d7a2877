"""Stop strings, in a finished text and in one that is still arriving."""

from collections.abc import Sequence


def cut_at_stop(text: str, stops: Sequence[str], *, finished: bool = True) -> str:
    """The text before its first stop string. If not `finished`, before anything that may become one."""
    ends = [at for stop in stops if (at := text.find(stop)) >= 0]
    if not finished:
        ends += [len(text) - size for stop in stops for size in range(1, len(stop)) if text.endswith(stop[:size])]
    return text[: min(ends, default=len(text))]
