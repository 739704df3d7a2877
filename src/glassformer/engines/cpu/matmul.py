"""Rows of the work array times a packed matrix."""

from typing import Any

from glassformer.engines.cpu.intrinsics import address_of, floats, kernel
from glassformer.engines.cpu.layout import BLOCK_ROWS, FLOAT, PANEL, panel_bytes, row_bytes
from glassformer.engines.cpu.tile import TILE_ROWS, multiply_tile
from glassformer.engines.interface import Floats

DEPTH = 256  # inputs summed at a time, so that this part of a panel stays near while the rows pass


@kernel
def multiply(
    storage: int, rows: int, x: int, x_step: int, panel: int, depth: int, out: int, out_step: int, next_panel: int
) -> None:
    """out[rows, PANEL] += x[rows, depth] @ panel, as in multiply_tile but for any size."""
    for first in range(0, depth, DEPTH):
        part, inputs = panel + panel_bytes(storage, first), min(DEPTH, depth - first)
        for row in range(0, rows, TILE_ROWS):
            tile_x, tile_out = x + row * x_step + row_bytes(storage, first), out + row * out_step
            multiply_tile(
                storage, min(TILE_ROWS, rows - row), tile_x, x_step, part, inputs, tile_out, out_step, next_panel
            )


@kernel
def _panels_a_task(step: Any, rows: int, expert_blocks: Any) -> int:
    """Two, where a block is one row."""
    return 2 if rows == (len(expert_blocks) if step.grouped else 1) else 1


@kernel
def matmul_tasks(step: Any, rows: int, expert_blocks: Any) -> int:
    blocks = len(expert_blocks) if step.grouped else (rows + BLOCK_ROWS - 1) // BLOCK_ROWS
    return blocks * -(-step.panels // _panels_a_task(step, rows, expert_blocks))


@kernel
def matmul(step: Any, weights: int, work: Floats, expert_blocks: Any, task: int) -> None:
    """target = source @ weight + bias, or target += that, for one block of rows and a panel or two."""
    most = _panels_a_task(step, len(work), expert_blocks)
    block, panel = divmod(task * most, step.panels + -step.panels % most)
    first_row, rows, stored = block * BLOCK_ROWS, min(BLOCK_ROWS, len(work) - block * BLOCK_ROWS), panel
    if step.grouped:  # one expert's panels follow another's
        own = expert_blocks[block]
        first_row, rows, stored = own.row, own.rows, own.expert * step.panels + panel
    panels, row_step, size = min(most, step.panels - panel), work.strides[0], panel_bytes(step.storage, step.size)
    start = address_of(work) + first_row * row_step
    out = start + (step.target + panel * PANEL) * FLOAT
    bias = floats(weights + step.bias + stored * PANEL * FLOAT, panels * PANEL)
    for row in range(rows):
        values = floats(out + row * row_step, len(bias))
        for column in range(len(bias)):
            values[column] = values[column] + bias[column] if step.add else bias[column]
    x, matrix = start + step.source * FLOAT, weights + step.weight + stored * size
    together = rows == 1 and panels == 2
    for own_panel in range(1 if together else panels):
        own_matrix, own_out = matrix + own_panel * size, out + own_panel * PANEL * FLOAT
        multiply(step.storage, rows, x, row_step, own_matrix, step.size, own_out, row_step, size * together)
