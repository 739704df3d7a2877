"""The key-value cache, in pages of PANEL tokens.

A full page never changes, so beams share the pages of their common past, and the cache grows without
being copied. A page is freed when the last text that holds it is.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np

from glassformer.engines.cpu.layout import PANEL, STRIP, STRIPS, head_numbers, padded
from glassformer.engines.cpu.memory import allocate
from glassformer.engines.program import Slot


class _Memory(NamedTuple):
    address: int
    # Keys [heads, STRIPS, channels] and values [heads, strips, tokens]. An element is STRIP numbers.
    slots: list[tuple[np.ndarray, np.ndarray]]


class Pool:
    """A text and its forks pass their freed pages on to one another, since fresh memory costs more than a copy."""

    def __init__(self, slots: Sequence[Slot], number_bytes: int) -> None:
        # Neighbouring slots with one head size count as one, so that a fork copies them together.
        self._slots = [(sum(one[0] for one in same), *shape) for shape, same in groupby(slots, lambda slot: slot[1:])]
        self._number_bytes = number_bytes
        self.spare: list[_Memory] = []

    def take(self) -> _Memory:
        with suppress(IndexError):  # not `if`, since threads may fork from one text
            return self.spare.pop()
        counts = [heads * head_numbers(size, latent) // STRIP for heads, size, latent in self._slots]
        memory, slots = allocate(sum(counts) * STRIP * self._number_bytes), []
        lines = memory.bytes.view(f"V{STRIP * self._number_bytes}")
        for count, (heads, size, _) in zip(counts, self._slots, strict=True):
            own, lines, keys = lines[:count].reshape(heads, -1), lines[count:], STRIPS * padded(size, STRIP)
            slots.append((own[:, :keys].reshape(heads, STRIPS, -1), own[:, keys:].reshape(heads, -1, PANEL)))
        return _Memory(memory.address, slots)


class _Page:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.memory = pool, pool.take()

    def __del__(self) -> None:
        if hasattr(self, "memory"):  # or there was none to take
            self.pool.spare.append(self.memory)

    def copy_from(self, other: "_Page", tokens: int) -> None:
        strips = -(-tokens // STRIP)
        for (keys, values), (old_keys, old_values) in zip(self.memory.slots, other.memory.slots, strict=True):
            keys[:, :strips], values[..., :tokens] = old_keys[:, :strips], old_values[..., :tokens]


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
