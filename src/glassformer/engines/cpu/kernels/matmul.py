"""Rows times a packed matrix. A task is one block of rows and one panel."""

import numpy as np

from glassformer.engines.cpu.kernels.arithmetic import activate, add_scaled, clear, copy_scaled
from glassformer.engines.cpu.kernels.intrinsics import Pass, Step, array, call, floats, helper, prefetch
from glassformer.engines.cpu.layout import (
    BLOCK,
    BLOCK_ROWS,
    FLOAT,
    PANEL,
    STRIPS,
    UNPACKED_BYTES,
)

# Numba would compile a helper a second time for an argument that is a plain constant.
_PANEL, _PANEL_BYTES = np.int64(PANEL), np.int64(PANEL * FLOAT)


def matmul(step: Step, job: Pass, task: int, scratch: int) -> None:
    """target = activation(source @ weight + bias), or target += that."""
    block, panel = task // step.panels, task % step.panels
    if step.grouped:  # one expert's panels follow another's
        own = array(job.blocks, job.block_count, BLOCK)[block]
        rows, stored, row_step = own.rows, own.expert * step.panels + panel, job.grouped_columns * FLOAT
        start = job.grouped + own.row * row_step
    else:
        rows, stored, row_step = min(BLOCK_ROWS, job.rows - block * BLOCK_ROWS), panel, job.columns * FLOAT
        start = job.work + block * BLOCK_ROWS * row_step
    x, out = start + step.source * FLOAT, start + (step.target + panel * PANEL) * FLOAT
    factors = step.factors + panel * _PANEL_BYTES
    if not step.activation:
        _multiply(step, job, rows, x, row_step, stored, out, row_step, scratch)
        return

    prefetch(factors, _PANEL_BYTES)
    hidden = scratch + UNPACKED_BYTES  # [rows, PANEL], and the same again for the panel that it gates
    second, matrices = hidden + rows * _PANEL_BYTES, 2 if step.gated else 1
    for one in range(matrices):
        own_out = hidden + one * rows * _PANEL_BYTES
        _multiply(step, job, rows, x, row_step, stored * matrices + one, own_out, _PANEL_BYTES, scratch)
    gate, up = floats(hidden, rows * PANEL), floats(second, rows * PANEL)
    activate(step.activation, gate)
    for i in range(len(gate) if step.gated else 0):
        gate[i] *= up[i]
    count = min(PANEL, step.outputs - panel * PANEL)
    for row in range(rows):
        if step.quantised:  # a panel of outputs is a group of the next matmul's inputs
            target = start + row * row_step + step.quantised * FLOAT + panel * step.group_bytes
            call(step.quantise, (hidden + row * _PANEL_BYTES, factors, count, target))
        else:
            copy_scaled(hidden + row * _PANEL_BYTES, out + row * row_step, count, np.float32(1))


@helper
def _multiply(
    step: Step, job: Pass, rows: int, x: int, x_step: int, panel: int, out: int, out_step: int, room: int
) -> None:
    for row in range(0 if step.add else rows):
        clear(out + row * out_step, _PANEL)
    for row in range(rows if step.bias else 0):
        add_scaled(step.bias + panel * _PANEL_BYTES, out + row * out_step, _PANEL, np.float32(1))
    weights = step.weight + panel * step.strip_bytes
    if rows:
        call(step.multiply, (rows, x, x_step, weights, STRIPS, step.quarter_bytes, step.size, out, out_step, room))
