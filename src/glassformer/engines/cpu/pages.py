"""The key-value cache, in pages of PANEL tokens.

A full page never changes, so beams share the pages of their common past, and the cache grows without
being copied. A page is freed when the last text that holds it is.
"""

from collections.abc import Sequence
from copy import copy
from itertools import groupby

import numpy as np

from glassformer.engines.cpu.layout import FLOAT, PANEL, head_floats
from glassformer.engines.cpu.packing import aligned_bytes


class _Pool:
    """A text and its forks pass their freed pages on to one another, since fresh memory costs more than a copy."""

    def __init__(self, slots: Sequence[tuple[int, int]]) -> None:
        # Neighbouring slots with one head size count as one, so that a fork copies them together.
        self.slots = [(sum(heads for heads, _ in same), size) for size, same in groupby(slots, lambda slot: slot[1])]
        self.bytes = sum(heads * head_floats(size) * FLOAT for heads, size in self.slots)
        self.spare: list[np.ndarray] = []


class _Page:
    def __init__(self, pool: _Pool) -> None:
        self.pool, self.floats = pool, pool.spare.pop() if pool.spare else aligned_bytes(pool.bytes).view(np.float32)
        self.address = self.floats.ctypes.data

    def __del__(self) -> None:
        self.pool.spare.append(self.floats)

    def copy_from(self, other: "_Page", tokens: int) -> None:
        end = 0
        for heads, size in self.pool.slots:
            start, end = end, end + heads * head_floats(size)
            old, new = (page.floats[start:end].reshape(heads, -1, PANEL) for page in (other, self))
            new[:, :size, :tokens] = old[:, :size, :tokens]  # the keys lie across the page
            for values in range(size, old.shape[1], PANEL):
                new[:, values : values + tokens] = old[:, values : values + tokens]


class PagedText:
    """The cached keys and values of one text, and those of the source that it attends to."""

    def __init__(self, slots: Sequence[tuple[int, int]], source: "PagedText | None" = None) -> None:
        self.length, self.source, self._pool = 0, source, _Pool(slots)
        self.pages: list[_Page] = []

    def extend(self, tokens: int) -> None:
        """Make room for more tokens."""
        self.length += tokens
        while len(self.pages) * PANEL < self.length:
            self.pages.append(_Page(self._pool))

    def fork(self, length: int) -> "PagedText":
        (full, filled), other = divmod(length, PANEL), copy(self)
        other.pages, other.length = self.pages[:full], 0
        other.extend(length)
        if filled:
            other.pages[full].copy_from(self.pages[full], filled)
        return other
