"""The instructions that begin a stack: look_up and waves.

This is NumPy, not PyTorch: after any parallel operation PyTorch's threads spin for some milliseconds,
on the cores that the step needs.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from glassformer.engines.interface import Floats
from glassformer.engines.program import Instruction

OPS = ("look_up", "waves")


class Embedding:
    def __init__(self, instructions: list[Instruction], weights: Mapping[str, Tensor]) -> None:
        self._steps = [
            (step, _as_numpy(weights[step["table"]]) if "table" in step else np.array(step["frequencies"], np.float32))
            for step in instructions
            if step["op"] in OPS
        ]

    def run(self, ids: np.ndarray, positions: np.ndarray, work: Floats) -> None:
        for step, table in self._steps:
            if step["op"] == "look_up":
                by = ids if step["by"] == "token" else positions if step["by"] == "position" else [0]
                values = _widened(table[step.get("offset", 0) :][by])
            else:
                angles = positions.astype(np.float32)[:, None] * table
                values = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, : step["size"]]
            values = values * np.float32(step.get("scale", 1))
            target = work[:, step["target"] : step["target"] + step["size"]]
            target[:] = target + values if step.get("add") else values


def _as_numpy(table: Tensor) -> np.ndarray:
    """NumPy has no bf16, so that is kept as its bits: the upper half of an fp32."""
    return (table.view(torch.uint16) if table.dtype == torch.bfloat16 else table).numpy()


def _widened(rows: np.ndarray) -> Floats:
    is_bf16 = rows.dtype == np.uint16
    return (rows.astype(np.uint32) << 16).view(np.float32) if is_bf16 else rows.astype(np.float32, copy=False)
