"""A pass through a list of instructions, on every thread at once.

Each instruction is cut into tasks, and each thread has a share of them. A thread does its own share, helps with the
others' shares, waits for the last task to end, and moves on. No thread waits for another to arrive, so a late or
missing one only makes the pass slower.
"""

from typing import Any

from glassformer.engines.cpu.kernels.intrinsics import (
    add_to_counter,
    array,
    call,
    helper,
    pause,
    prefetch,
    read_counter,
)
from glassformer.engines.cpu.layout import (
    AWAKE,
    BLOCK_ROWS,
    CACHE_LINE,
    FLOAT,
    INSIDE,
    INSTRUCTION,
    NEWS,
    OPEN_PASS,
    PASS,
    STRIPS,
    TASK_ROWS,
    Needs,
    Tasks,
)

_LINGER_PAUSES = 50_000  # a millisecond or two
_FETCHED_BYTES = 32_768  # of each quarter
_BETWEEN_BYTES, _PAGE = 4 << 20, 4096  # fetched between two passes, and at a time
_INSTRUCTION_BYTES = INSTRUCTION.itemsize


def step(board: int, thread: int, new_pass: int) -> None:
    """Thread 0 brings a pass. The others take any that comes, until none has for a while.

    They do not go back to Python between tokens, since waking would make them late for each.
    """
    if thread == 0:
        add_to_counter(board + OPEN_PASS, new_pass)
        add_to_counter(board + NEWS, 1)
    add_to_counter(board + AWAKE + thread * CACHE_LINE, 1)
    seen, idle, ahead, end, stride = -1, 0, 0, 0, 0
    while idle < _LINGER_PAUSES:
        news = read_counter(board + NEWS)
        if news == seen:
            if ahead < end:  # the next pass will likely begin with the same weights
                prefetch(ahead, _PAGE)
                ahead += stride
            else:
                idle += 1
                pause()
            continue
        seen, idle = news, 0 if thread else _LINGER_PAUSES
        add_to_counter(board + INSIDE, 1)
        address = read_counter(board + OPEN_PASS)
        if address:
            _work(address, thread)
            job: Any = array(address, 1, PASS)[0]
            ahead, end = job.first_weights + thread * _PAGE, job.first_weights + min(job.weight_bytes, _BETWEEN_BYTES)
            stride = max(job.threads - 1, 1) * _PAGE
        add_to_counter(board + INSIDE, -1)
    add_to_counter(board + AWAKE + thread * CACHE_LINE, -1)
    if thread == 0:  # its memory is about to be freed
        add_to_counter(board + OPEN_PASS, -new_pass)
        while read_counter(board + INSIDE):
            pause()


@helper
def _work(address: int, thread: int) -> None:
    job: Any = array(address, 1, PASS)[0]
    program, threads = array(job.program, job.instructions, INSTRUCTION), job.threads
    scratch, index, due = job.scratch + thread * job.scratch_floats * FLOAT, 0, 0
    while index < len(program) and thread < threads:
        tasks, end, done = _count_tasks(program[index], job), index + 1, 0
        # A run may need the keys that another run of its text stores.
        may_go_on = program[index].tasks != Tasks.HEADS or job.own_runs == job.texts
        while end < len(program) and program[end].needs == Needs.SAME_TASK and may_go_on:
            end += 1
        if end < len(program):
            prefetch(job.program + end * _INSTRUCTION_BYTES, 2 * _INSTRUCTION_BYTES)
            prefetch(program[end].weight, program[end].vector_bytes)
        for turn in range(threads):
            share = (thread + turn) % threads
            first, last = tasks * share // threads, tasks * (share + 1) // threads
            claimed = job.counters + (1 + index * threads + share) * CACHE_LINE
            while first + read_counter(claimed) < last:
                task = first + add_to_counter(claimed, 1)
                if task < last:
                    for one in range(index, end):
                        call(program[one].kernel, (job.program + one * _INSTRUCTION_BYTES, address, task, scratch))
                    done += 1
        if done:
            add_to_counter(job.counters, done)
        index, due = end, due + tasks
        if index == len(program) or program[index].needs != Needs.NOTHING:
            _wait(job, program, index, thread, due)


@helper
def _wait(job: Any, program: Any, index: int, thread: int, due: int) -> None:
    """Memory would lie idle meanwhile, so the thread fetches the start of its share of the next matrix."""
    while index < len(program) and program[index].tasks != Tasks.PANELS:
        index += 1
    start = end = quarter = 0
    if index < len(program) and not program[index].grouped:
        step = program[index]
        panel = step.panels * thread // job.threads * (2 if step.gated else 1)
        start, quarter = step.weight + panel * step.strip_bytes, step.quarter_bytes
        end = start + _FETCHED_BYTES
    while read_counter(job.counters) < due:
        if start < end:
            for strip in range(STRIPS):
                prefetch(start + strip * quarter, 4 * CACHE_LINE)
            start += 4 * CACHE_LINE
        else:
            pause()


@helper
def _count_tasks(step: Any, job: Any) -> int:
    if step.tasks == Tasks.PANELS:
        return step.panels * (job.block_count if step.grouped else (job.rows + BLOCK_ROWS - 1) // BLOCK_ROWS)
    if step.tasks == Tasks.HEADS:
        return step.kv_heads * (job.cross_runs if step.cross else job.own_runs)
    if step.tasks == Tasks.ROWS:
        return (job.rows + TASK_ROWS - 1) // TASK_ROWS
    return 1
