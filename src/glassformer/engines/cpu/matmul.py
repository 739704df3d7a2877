"""Rows of the work array times a packed matrix."""

from typing import Any

from glassformer.engines.cpu.intrinsics import address_of, floats, kernel
from glassformer.engines.cpu.layout import FLOAT, PANEL, panel_bytes, row_bytes
from glassformer.engines.cpu.tile import TILE_ROWS, multiply_tile
from glassformer.engines.interface import Floats

TASK_ROWS = 16 * TILE_ROWS  # their inputs stay in the second-level cache while the panels pass
DEPTH = 256  # inputs summed at a time, so that this part of a panel stays near while the rows pass


@kernel
def multiply(storage: int, rows: int, x: int, x_step: int, panel: int, depth: int, out: int, out_step: int) -> None:
    """out[rows, PANEL] += x[rows, depth] @ panel, as in multiply_tile but for any size."""
    for first in range(0, depth, DEPTH):
        part, inputs = panel + panel_bytes(storage, first), min(DEPTH, depth - first)
        for row in range(0, rows, TILE_ROWS):
            tile_x, tile_out = x + row * x_step + row_bytes(storage, first), out + row * out_step
            multiply_tile(storage, min(TILE_ROWS, rows - row), tile_x, x_step, part, inputs, tile_out, out_step)


@kernel
def matmul_tasks(step: Any, rows: int) -> int:
    return (rows + TASK_ROWS - 1) // TASK_ROWS * step.panels


@kernel
def matmul(step: Any, weights: int, work: Floats, task: int) -> None:
    """target = source @ weight + bias, or target += that, for some rows and one panel."""
    first_row, panel = task // step.panels * TASK_ROWS, task % step.panels
    rows, row_step = min(TASK_ROWS, len(work) - first_row), work.strides[0]
    start = address_of(work) + first_row * row_step
    out = start + (step.target + panel * PANEL) * FLOAT
    bias = floats(weights + step.bias + panel * PANEL * FLOAT, PANEL)
    for row in range(rows):
        values = floats(out + row * row_step, PANEL)
        for column in range(PANEL):
            values[column] = values[column] + bias[column] if step.add else bias[column]
    x, own = start + step.source * FLOAT, weights + step.weight + panel * panel_bytes(step.storage, step.size)
    multiply(step.storage, rows, x, row_step, own, step.size, out, row_step)
