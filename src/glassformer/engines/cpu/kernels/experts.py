"""Choosing experts, and moving rows to them and back.

A row's `choices` are three runs of `active` columns: its experts, their weights, and its places in the experts' array.
"""

import numpy as np
from numpy import float32 as f32

from glassformer.engines.cpu.kernels.arithmetic import add_scaled, exponentiate, sigmoid, total
from glassformer.engines.cpu.kernels.intrinsics import Pass, Step, array, floats, helper
from glassformer.engines.cpu.kernels.rowwise import place, task_rows
from glassformer.engines.cpu.layout import BLOCK, BLOCK_ROWS, FLOAT
from glassformer.engines.interface import Floats

_CLOSED = f32(-np.inf)


@helper
def _choices(step: Step, job: Pass, row: int) -> tuple[Floats, Floats, Floats]:
    start, count = place(job, row, step.choices), step.active
    return floats(start, count), floats(start + count * FLOAT, count), floats(start + 2 * count * FLOAT, count)


def route(step: Step, job: Pass, task: int, scratch: int) -> None:
    count = step.experts
    bias, merit = floats(step.bias, count), floats(scratch, count)
    for row in task_rows(job, task):
        scores = floats(place(job, row, step.source), count)
        share = f32(1) if step.sigmoid else f32(1) / exponentiate(scores)
        for expert in range(count):
            scores[expert] = sigmoid(scores[expert]) if step.sigmoid else scores[expert] * share
            merit[expert] = scores[expert] + bias[expert]
        if step.groups > 1:
            _close_groups(step, merit, scratch + count * FLOAT)

        chosen, weights, _ = _choices(step, job, row)
        for choice in range(step.active):
            expert = _best(merit)
            chosen[choice], weights[choice], merit[expert] = expert, scores[expert], _CLOSED
        factor = step.scale / (total(weights) + f32(1e-20)) if step.normalise else step.scale
        for choice in range(step.active):
            weights[choice] *= factor


@helper
def _close_groups(step: Step, merit: Floats, room: int) -> None:
    """All but the best."""
    size = step.experts // step.groups
    worth, left = floats(room, step.groups), floats(room + step.groups * FLOAT, size)
    for group in range(step.groups):
        for member in range(size):
            left[member] = merit[group * size + member]
        worth[group] = 0
        for _ in range(step.judged_by):
            best = _best(left)
            worth[group], left[best] = worth[group] + left[best], _CLOSED
    for _ in range(step.active_groups):
        worth[_best(worth)] = _CLOSED
    for expert in range(step.experts):
        if worth[expert // size] != _CLOSED:
            merit[expert] = _CLOSED


@helper
def _best(x: Floats) -> int:
    """In a tie, the earlier wins. A NaN beats all, so that it shows in the result."""
    best = 0
    for i in range(len(x)):
        if x[i] > x[best] or x[i] != x[i]:
            best = i
    return best


def group(step: Step, job: Pass, task: int, scratch: int) -> None:
    """A counting sort. Each expert's rows are then cut into blocks, and the blocks left over are empty."""
    next_place, blocks = array(scratch, step.experts, np.int32), array(job.blocks, job.block_count, BLOCK)
    for expert in range(step.experts):
        next_place[expert] = 0
    for row in range(job.rows):
        for expert in _choices(step, job, row)[0]:
            next_place[int(expert)] += 1

    start = filled = 0
    for expert in range(step.experts):
        end, next_place[expert] = start + next_place[expert], start
        for first in range(start, end, BLOCK_ROWS):
            blocks[filled].row, blocks[filled].rows, blocks[filled].expert = first, min(BLOCK_ROWS, end - first), expert
            filled += 1
        start = end
    for spare in range(filled, len(blocks)):
        blocks[spare].row = blocks[spare].rows = blocks[spare].expert = 0

    for row in range(job.rows):
        chosen, _, places = _choices(step, job, row)
        for choice in range(step.active):
            places[choice] = next_place[int(chosen[choice])]
            next_place[int(chosen[choice])] += 1


def dispatch(step: Step, job: Pass, task: int, scratch: int) -> None:
    for row in task_rows(job, task):
        source = array(place(job, row, step.source), step.size, np.int32)  # it may be rounded, and so no fp32
        for own in _choices(step, job, row)[2]:
            target = array(job.grouped + (int(own) * job.grouped_columns + step.target) * FLOAT, step.size, np.int32)
            for i in range(step.size):
                target[i] = source[i]


def combine(step: Step, job: Pass, task: int, scratch: int) -> None:
    for row in task_rows(job, task):
        _, weights, places = _choices(step, job, row)
        for choice in range(step.active):
            source = job.grouped + (int(places[choice]) * job.grouped_columns + step.source) * FLOAT
            add_scaled(source, place(job, row, step.target), step.size, step.scale * weights[choice])
