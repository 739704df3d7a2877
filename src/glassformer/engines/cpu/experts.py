"""Choosing experts, and moving rows to them and back.

A row's `choices` are three runs of `active` columns: its experts, their weights, and its places in the experts' array.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from glassformer.engines.cpu.intrinsics import floats, kernel
from glassformer.engines.cpu.layout import BLOCK_ROWS
from glassformer.engines.cpu.rowwise import add_scaled, copy_scaled, exponentiate, sigmoid, total
from glassformer.engines.interface import Floats

_CLOSED = f32(-np.inf)


def scratch_floats(experts: int) -> int:
    """The room that one thread needs in `route` and `group`."""
    return 3 * experts


def most_blocks(rows: int, experts: int) -> int:
    """That the experts' array can fall into. Threads must agree on the count of tasks, so it cannot be the true one."""
    return min(rows, experts + rows // BLOCK_ROWS)


@kernel
def route(step: Any, weights: int, row: Floats, scratch: Floats) -> None:
    count = step.experts
    scores, merit = row[step.source :][:count], scratch[:count]
    if step.sigmoid:
        for expert in range(count):
            scores[expert] = sigmoid(scores[expert])
    else:
        copy_scaled(scores, scores, count, f32(1) / exponentiate(scores))
    bias = floats(weights + step.bias, count)
    for expert in range(count):
        merit[expert] = scores[expert] + bias[expert]
    if step.groups > 1:
        _close_groups(step, merit, scratch[count:])

    chosen, shares = row[step.choices :], row[step.choices + step.active :][: step.active]
    for choice in range(step.active):
        expert = _best(merit)
        chosen[choice], shares[choice], merit[expert] = expert, scores[expert], _CLOSED
    copy_scaled(
        shares, shares, step.active, step.scale / (total(shares) + f32(1e-20)) if step.normalise else step.scale
    )


@kernel
def _close_groups(step: Any, merit: Floats, room: Floats) -> None:
    """All but the best."""
    size, worth, left = step.experts // step.groups, room[: step.groups], room[step.groups :]
    for group in range(step.groups):
        copy_scaled(merit[group * size :], left, size, f32(1))
        worth[group] = 0
        for _ in range(step.judged_by):
            best = _best(left[:size])
            worth[group], left[best] = worth[group] + left[best], _CLOSED
    for _ in range(step.active_groups):
        worth[_best(worth)] = _CLOSED
    for expert in range(step.experts):
        if worth[expert // size] != _CLOSED:
            merit[expert] = _CLOSED


@kernel
def _best(x: Floats) -> int:
    """In a tie, the earlier wins. A NaN beats all, so that it shows in the result."""
    best = 0
    for i in range(len(x)):
        if x[i] > x[best] or x[i] != x[i]:
            best = i
    return best


@kernel
def group(step: Any, work: Floats, blocks: Any, scratch: Floats) -> None:
    """A counting sort. Each expert's rows are then cut into blocks, and the blocks left over are empty."""
    next_place = scratch[: step.experts].view(np.int32)
    for expert in range(step.experts):
        next_place[expert] = 0
    for row in range(len(work)):
        for choice in range(step.active):
            next_place[int(work[row, step.choices + choice])] += 1

    place = filled = 0
    for expert in range(step.experts):
        end, next_place[expert] = place + next_place[expert], place
        for first in range(place, end, BLOCK_ROWS):
            blocks[filled].row, blocks[filled].rows, blocks[filled].expert = first, min(BLOCK_ROWS, end - first), expert
            filled += 1
        place = end
    for spare in range(filled, len(blocks)):
        blocks[spare].rows = 0

    for row in range(len(work)):
        for choice in range(step.active):
            expert = int(work[row, step.choices + choice])
            work[row, step.choices + 2 * step.active + choice] = next_place[expert]
            next_place[expert] += 1


@kernel
def dispatch(step: Any, row: Floats, grouped: Floats) -> None:
    source = row[step.source :]  # it may be quantised, so no arithmetic may touch it
    for choice in range(step.active):
        target = grouped[int(row[step.choices + 2 * step.active + choice]), step.target :]
        for i in range(step.size):
            target[i] = source[i]


@kernel
def combine(step: Any, row: Floats, grouped: Floats) -> None:
    for choice in range(step.active):
        weight, place = row[step.choices + step.active + choice], int(row[step.choices + 2 * step.active + choice])
        add_scaled(grouped[place, step.source :], row[step.target :], step.size, step.scale * weight)
