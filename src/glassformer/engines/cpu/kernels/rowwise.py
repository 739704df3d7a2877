"""Kernels that work on each row alone: norms, scales, rotary positions and rounding."""

import math

from numpy import float32 as f32

from glassformer.engines.cpu.kernels.arithmetic import (
    add_scaled,
    copy_scaled,
    log_sum_exp,
    sigmoid,
    squared_distance,
    total,
    turn,
)
from glassformer.engines.cpu.kernels.intrinsics import Pass, Step, call, floats, helper
from glassformer.engines.cpu.layout import FLOAT, TASK_ROWS


@helper
def task_rows(job: Pass, task: int) -> range:
    return range(task * TASK_ROWS, min(job.rows, (task + 1) * TASK_ROWS))


@helper
def place(job: Pass, row: int, column: int) -> int:
    """The address of a number in the work array."""
    return job.work + (row * job.columns + column) * FLOAT


def norm(step: Step, job: Pass, task: int, scratch: int) -> None:
    size = step.size
    weight = floats(step.weight, size)
    for row in task_rows(job, task):
        for head in range(step.heads):
            x, out = floats(place(job, row, step.source + head * size), size), floats(scratch, size)
            mean = total(x) / f32(size) if step.centre else f32(0)
            factor = f32(1) / math.sqrt(squared_distance(x, mean) / f32(size) + step.eps)
            for i in range(size):  # a loop over two arrays that may overlap would not use vectors
                out[i] = (x[i] - mean) * factor * weight[i]
            if step.bias:
                add_scaled(step.bias, scratch, size, f32(1))
            copy_scaled(scratch, place(job, row, step.target + head * size), size, f32(1))
        if step.quantised:
            call(step.quantise, (scratch, step.factors, size, place(job, row, step.quantised)))


def quantise(step: Step, job: Pass, task: int, scratch: int) -> None:
    for row in task_rows(job, task):
        source, target = place(job, row, step.target), place(job, row, step.quantised)
        call(step.quantise, (source, step.factors, step.size, target))


def rotate(step: Step, job: Pass, task: int, scratch: int) -> None:
    for row in task_rows(job, task):
        for head in range(step.heads):
            last = place(job, row, step.target + (head + 1) * step.size - step.turned)
            turn(last, place(job, row, step.angles), step.turned, step.interleaved)


def scale(step: Step, job: Pass, task: int, scratch: int) -> None:
    for row in task_rows(job, task):
        factor = step.scale * sigmoid(floats(place(job, row, step.gate), 1)[0]) if step.gated else step.scale
        if step.add:
            add_scaled(place(job, row, step.source), place(job, row, step.target), step.size, factor)
        else:
            copy_scaled(place(job, row, step.source), place(job, row, step.target), step.size, factor)


def log_softmax(step: Step, job: Pass, task: int, scratch: int) -> None:
    for row in task_rows(job, task):
        x = floats(place(job, row, step.target), step.size)
        highest, log_total = log_sum_exp(x, floats(scratch, len(x)))
        for i in range(len(x)):
            x[i] = x[i] - highest - log_total
