"""The one compiled function: it runs a program over the rows of a work array, on every thread at once.

Each instruction is cut into tasks, and each thread has a share of them. A thread does its own share, helps
with the others' shares, waits for the last task to end, and moves on. No thread waits for another to arrive,
so a late or missing one only makes the step slower. The threads are Python's own; Numba's threading layer
is never started.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from glassformer.engines.cpu.attention import attend, store
from glassformer.engines.cpu.experts import combine, dispatch, group, route
from glassformer.engines.cpu.intrinsics import (
    OPTIONS,
    add_to_counter,
    address_of,
    borrow,
    inlined,
    kernel,
    pause,
    read_counter,
)
from glassformer.engines.cpu.kernel_cache import compile_or_load, source_version
from glassformer.engines.cpu.layout import BLOCK, CACHE_LINE, FLOAT, INSTRUCTION, RUN, Op
from glassformer.engines.cpu.matmul import matmul, matmul_tasks
from glassformer.engines.cpu.quantising import quantise
from glassformer.engines.cpu.rowwise import activate, normalise, rotate, scale
from glassformer.engines.interface import Floats

Records = NDArray[np.void]
Integers = NDArray[np.int64]

_TASK_ROWS = 8  # for the row-wise kernels
_COUNTER = CACHE_LINE // 8  # each counter has a cache line to itself
_LINGER_PAUSES = 30_000  # about a millisecond


@kernel
def _count_tasks(step: Any, rows: int, runs: Records, blocks: Records) -> int:
    if step.op == Op.MATMUL:
        return matmul_tasks(step, rows, blocks)
    if step.op == Op.GROUP:
        return 1
    if step.op == Op.STORE or step.op == Op.ATTEND:
        return len(runs) * step.kv_heads
    return (rows + _TASK_ROWS - 1) // _TASK_ROWS


@inlined
def _do_task(
    step: Any,
    weights: int,
    task: int,
    work: Floats,
    grouped: Floats,
    blocks: Records,
    runs: Records,
    pages: Integers,
    scratch: Floats,
) -> None:
    if step.op == Op.MATMUL:
        matmul(step, weights, work, blocks, task)
    elif step.op == Op.GROUP:
        group(step, work, blocks, scratch)
    elif step.op == Op.STORE:
        store(step, work, runs[task % len(runs)], task // len(runs), pages)
    elif step.op == Op.ATTEND:
        attend(step, weights, work, runs[task % len(runs)], task // len(runs), pages, scratch)
    else:
        for row in range(task * _TASK_ROWS, min(len(work), (task + 1) * _TASK_ROWS)):
            if step.op == Op.NORM:
                normalise(step, weights, work[row])
            elif step.op == Op.ACTIVATE:
                activate(step, work[row])
            elif step.op == Op.ROTATE:
                rotate(step, work[row])
            elif step.op == Op.SCALE:
                scale(step, work[row])
            elif step.op == Op.ROUTE:
                route(step, weights, work[row], scratch)
            elif step.op == Op.DISPATCH:
                dispatch(step, work[row], grouped)
            elif step.op == Op.COMBINE:
                combine(step, work[row], grouped)
            if step.quantised:
                start, factors = address_of(work[row]), weights + step.factors
                quantise(start + step.target * FLOAT, factors, step.size, start + step.quantised * FLOAT)


@inlined
def _work(
    program: Records,
    weights: int,  # the address of the packed weights
    work: Floats,  # [rows, columns]
    grouped: Floats,  # the experts' array, [rows · active experts, columns]
    blocks: Records,  # of its rows
    own_runs: Records,  # the rows, with the pages of their own texts
    cross_runs: Records,  # the rows, with the pages of the encoder's output
    pages: Integers,  # addresses
    counters: Integers,  # [instructions, threads + 1, _COUNTER]: tasks claimed of each share, then tasks done
    scratch: Floats,  # [threads, floats]
    thread: int,
) -> None:
    threads = len(scratch)
    for index in range(len(program)):
        step: Any = program[index]
        rows, runs = grouped if step.grouped else work, cross_runs if step.cross else own_runs
        tasks, done = _count_tasks(step, len(rows), runs, blocks), 0
        for turn in range(threads):
            share = (thread + turn) % threads
            first, end = tasks * share // threads, tasks * (share + 1) // threads
            claimed = address_of(counters[index, share])
            while first + read_counter(claimed) < end:
                task = first + add_to_counter(claimed, 1)
                if task < end:
                    _do_task(step, weights, task, rows, grouped, blocks, runs, pages, scratch[thread])
                    done += 1
        finished = address_of(counters[index, threads])
        if done:
            add_to_counter(finished, done)
        while read_counter(finished) < tasks:
            pause()


@kernel
def _linger(started: Integers, number: int) -> None:
    """Stay awake until the next step starts. Going to sleep between tokens would make a helper late for each."""
    for _ in range(_LINGER_PAUSES):
        if read_counter(address_of(started)) > number:
            return
        pause()


@cache
def compiled() -> Callable[..., object]:
    """Compile for this CPU, or load the result of an earlier time from Numba's cache on disk."""
    version = source_version()  # Numba notices changes to this file only, but it also keys its cache by a closure

    def entry(
        program: Any,
        weights: Any,
        work: Any,
        grouped: Any,
        blocks: Any,
        own_runs: Any,
        cross_runs: Any,
        pages: Any,
        counters: Any,
        scratch: Any,
        started: Any,  # how many steps the pool has begun
        number: Any,  # of this step, from 1
        thread: Any,
    ) -> int:
        if thread == 0:
            add_to_counter(address_of(started), 1)
        _work(
            borrow(program),
            address_of(weights),
            borrow(work),
            borrow(grouped),
            borrow(blocks),
            borrow(own_runs),
            borrow(cross_runs),
            borrow(pages),
            borrow(counters),
            borrow(scratch),
            thread,
        )
        if thread != 0:
            _linger(started, number)
        return version

    instructions, blocks, runs = (numba.from_dtype(record)[::1] for record in (INSTRUCTION, BLOCK, RUN))
    f32, i64 = numba.float32, numba.int64
    inputs = instructions, numba.uint8[::1], f32[:, ::1], f32[:, ::1], blocks, runs, runs, i64[::1]
    signature = i64(*inputs, i64[:, :, ::1], f32[:, ::1], i64[::1], i64, i64)
    compile_or_load(dispatcher := numba.njit(nogil=True, **OPTIONS)(entry), signature)
    dispatcher.disable_compile()
    return dispatcher


class _Pool:
    """A process's helper threads. Calls take turns: each already uses every core."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.started = np.zeros(1, np.int64)
        self.helpers: dict[int, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1, "glassformer"))


@cache
def _pool(process: int) -> _Pool:
    """Keyed by the process, because threads do not survive a fork."""
    return _Pool()


def run(program: Records, *arrays: np.ndarray) -> None:
    """Takes the arguments of `_work` up to `pages`, and then `scratch`. It runs a thread for each row of that."""
    *inputs, scratch = arrays
    pool = _pool(os.getpid())
    counters = np.zeros((len(program), len(scratch) + 1, _COUNTER), np.int64)
    with pool.turn:
        step = compiled()
        shared = (program, *inputs, counters, scratch, pool.started, int(pool.started[0]) + 1)
        try:
            with suppress(RuntimeError):  # once the main thread has ended, Python lends no helpers
                for thread in range(1, len(scratch)):
                    pool.helpers[thread].submit(step, *shared, thread)
        finally:
            # Even on Ctrl-C: once this returns all tasks are done, so no helper can touch a freed page.
            step(*shared, 0)
