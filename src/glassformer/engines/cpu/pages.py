"""The key-value cache, in pages of PANEL tokens.

A full page never changes, so beams share the pages of their common past, and the cache grows without
being copied. A page is freed when the last text that holds it is.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from glassformer.engines.cpu.layout import FLOAT, PANEL, head_floats
from glassformer.engines.cpu.packing import aligned_bytes
from glassformer.engines.program import Slot


class _Memory(NamedTuple):
    address: int
    slots: list[tuple[np.ndarray, int]]  # [key-value heads, floats of a head // PANEL, PANEL], and the head size


class Pool:
    """A text and its forks pass their freed pages on to one another, since fresh memory costs more than a copy."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        # Neighbouring slots with one head size count as one, so that a fork copies them together.
        self._slots = [(sum(one[0] for one in same), *shape) for shape, same in groupby(slots, lambda slot: slot[1:])]
        self.spare: list[_Memory] = []

    def take(self) -> _Memory:
        if self.spare:
            return self.spare.pop()
        ends = list(accumulate(heads * head_floats(size, latent) for heads, size, latent in self._slots))
        floats = aligned_bytes(ends[-1] * FLOAT).view(np.float32)
        places = zip([0, *ends], ends, self._slots, strict=False)
        slots = [(floats[start:end].reshape(heads, -1, PANEL), size) for start, end, (heads, size, _) in places]
        return _Memory(floats.ctypes.data, slots)


class _Page:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.memory = pool, pool.take()

    def __del__(self) -> None:
        self.pool.spare.append(self.memory)

    def copy_from(self, other: "_Page", tokens: int) -> None:
        for (new, size), (old, _) in zip(self.memory.slots, other.memory.slots, strict=True):
            new[:, :size, :tokens] = old[:, :size, :tokens]  # the keys lie across the page
            for values in range(size, old.shape[1], PANEL):
                new[:, values : values + tokens] = old[:, values : values + tokens]


class PagedText:
    """The cached keys and values of one text, and those of the source that it attends to."""

    def __init__(self, pool: Pool, source: "PagedText | None" = None) -> None:
        self.length, self.source, self._pool = 0, source, pool
        self.pages: list[_Page] = []

    def extend(self, tokens: int) -> None:
        """Make room for more tokens."""
        self.length += tokens
        while len(self.pages) * PANEL < self.length:
            self.pages.append(_Page(self._pool))

    def take_back(self, tokens: int) -> None:
        self.length -= tokens
        del self.pages[-(-self.length // PANEL) :]

    def fork(self, length: int) -> "PagedText":
        (full, filled), other = divmod(length, PANEL), PagedText(self._pool, self.source)
        other.pages = self.pages[:full]
        other.extend(length)
        if filled:
            other.pages[full].copy_from(self.pages[full], filled)
        return other
