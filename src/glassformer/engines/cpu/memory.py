"""Memory for the kernels, which know it by its address."""

import ctypes
from typing import NamedTuple

import numpy as np

from glassformer.engines.cpu.layout import CACHE_LINE


class Memory(NamedTuple):
    bytes: np.ndarray
    address: int


def allocate(count: int) -> Memory:
    """Uninitialised bytes that start on a cache line."""
    raw = np.empty(count + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # quicker than raw.ctypes
    skipped = -address % CACHE_LINE
    return Memory(raw[skipped : skipped + count], address + skipped)
