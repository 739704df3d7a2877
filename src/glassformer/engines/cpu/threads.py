"""Running a pass on several threads. They are Python's own; Numba's threading layer is never started."""

import ctypes
import os
import threading
from array import array
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from glassformer.engines.cpu import linking
from glassformer.engines.cpu.layout import AWAKE, CACHE_LINE, FLOAT, NEWS, padded
from glassformer.engines.cpu.memory import Memory, allocate
from glassformer.engines.machine import thread_count

MOST_THREADS = 256


class _Pool:
    """A process's helper threads, and the memory that they share. Calls take turns: each already uses every core."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.step = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(linking.address("step.run"))
        self.board, self.room = allocate(AWAKE + MOST_THREADS * CACHE_LINE), allocate(0)
        self._news = self.board.bytes.view(np.int64).data
        self.board.bytes[:] = 0
        self._helpers: dict[int, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1, "glassformer"))
        self._calls: dict[int, Future[None]] = {}

    def wake(self, threads: int) -> None:
        self._news[NEWS // 8] += 1  # those that are awake then stay so
        for thread in range(1, threads):
            if self._news[(AWAKE + thread * CACHE_LINE) // 8]:
                continue
            if (last := self._calls.get(thread)) is None or last.running() or last.done():  # or it is on its way
                with suppress(RuntimeError):  # once the main thread has ended, Python lends no helpers
                    self._calls[thread] = self._helpers[thread].submit(self.step, self.board.address, thread, 0)

    def at_least(self, count: int) -> Memory:
        if len(self.room.bytes) < count:
            self.room = allocate(2 * count)
        return self.room


_pools: dict[int, _Pool] = {}  # by process, because threads do not survive a fork


def _pool(process: int) -> _Pool:
    """Of two that are made at once, only one is ever used: helpers read its board after a call has returned."""
    return _pools.get(process) or _pools.setdefault(process, _Pool())


def run(fields: list[int], scratch_floats: int) -> None:
    """`fields` are those of a PASS, up to its threads. Ctrl-C waits until it has ended."""
    pool, threads, scratch_floats = _pool(os.getpid()), min(thread_count(), MOST_THREADS), padded(scratch_floats)
    counters = (1 + fields[1] * threads) * CACHE_LINE
    with pool.turn:
        pool.wake(threads)
        room = pool.at_least(counters + threads * scratch_floats * FLOAT)
        room.bytes[:counters] = 0
        record = array("q", [*fields, threads, room.address, room.address + counters, scratch_floats])
        pool.step(pool.board.address, 0, record.buffer_info()[0])
