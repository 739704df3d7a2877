"""The instructions that begin a stack: look_up and waves."""

import numpy as np

from glassformer.checkpoints.arrays import Arrays, widened
from glassformer.engines.interface import Floats
from glassformer.engines.program import Instruction

OPS = ("look_up", "waves")


class Embedding:
    def __init__(self, instructions: list[Instruction], weights: Arrays) -> None:
        self._steps = [(step, _table(step, weights)) for step in instructions if step["op"] in OPS]

    def run(self, ids: list[int], positions: list[int], segments: list[int], work: Floats) -> None:
        """One segment may stand for all rows."""
        for step, table in self._steps:
            if step["op"] == "look_up":
                by = ids if step["by"] == "token" else positions if step["by"] == "position" else segments
                values = widened(table[by[0] if len(by) == 1 else by])
            else:
                angles = np.array(positions, np.float32)[:, None] * table
                values = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, : step["size"]]
            if (scale := step.get("scale", 1)) != 1:
                values = values * np.float32(scale)
            target = work[:, step["target"] : step["target"] + step["size"]]
            target[:] = target + values if step.get("add") else values


def _table(step: Instruction, weights: Arrays) -> np.ndarray:
    if step["op"] == "waves":
        return np.array(step["frequencies"], np.float32)
    return weights[step["table"]][step.get("offset", 0) :]
