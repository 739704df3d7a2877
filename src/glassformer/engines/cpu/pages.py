"""The key-value cache, in pages of PANEL tokens.

A full page never changes, so beams share the pages of their common past, and the cache grows without
being copied. A page is freed when the last text that holds it is.
"""

import numpy as np

from glassformer.engines.cpu.layout import FLOAT, PANEL, head_floats
from glassformer.engines.cpu.packing import aligned_bytes
from glassformer.nn.spec import Spec


class PagedText:
    """The cached keys and values of one text."""

    def __init__(self, spec: Spec, layers: int) -> None:
        self.length = 0
        self.addresses: list[int] = []
        self._spec, self._layers = spec, layers
        self._pages: list[np.ndarray] = []  # [layers · kv_heads, floats of a head // PANEL, PANEL]

    def extend(self, tokens: int) -> None:
        """Make room for more tokens."""
        self.length += tokens
        while len(self._pages) * PANEL < self.length:
            heads, floats = self._layers * self._spec.kv_heads, head_floats(self._spec.head_size)
            page = aligned_bytes(heads * floats * FLOAT).view(np.float32).reshape(heads, -1, PANEL)
            self._pages.append(page)
            self.addresses.append(page.ctypes.data)

    def branch(self, length: int, dropped: "PagedText | None" = None) -> "PagedText":
        """A text that begins with the first `length` tokens of this one and may go on differently.

        It reuses the unfinished page of a `dropped` text, since fresh memory costs more than the copy.
        """
        full, filled = divmod(length, PANEL)
        other = PagedText(self._spec, self._layers)
        other._pages, other.addresses = self._pages[:full], self.addresses[:full]
        if filled and dropped and dropped.length % PANEL:
            other._pages.append(dropped._pages.pop())
            other.addresses.append(dropped.addresses.pop())
        other.extend(length)
        if filled:
            old, new, size = self._pages[full], other._pages[full], self._spec.head_size
            new[:, :size, :filled] = old[:, :size, :filled]  # the keys lie across the page
            for values in range(size, old.shape[1], PANEL):
                new[:, values : values + filled] = old[:, values : values + filled]
        return other
