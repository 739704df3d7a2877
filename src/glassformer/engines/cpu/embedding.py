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


def embed(step: Instruction, weights: Mapping[str, Tensor], of_rows: Mapping[str, np.ndarray], work: Floats) -> None:
    """`of_rows` holds each row's "token", "position" and "segment"."""
    if step["op"] == "look_up":
        rows = _rows(weights[step["table"]], of_rows[step["by"]] + step.get("offset", 0))
        values = rows * np.float32(step.get("scale", 1))
    else:
        angles = of_rows["position"].astype(np.float32)[:, None] * np.array(step["frequencies"], np.float32)
        values = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, : step["size"]]
    target = work[:, step["target"] :][:, : step["size"]]
    target[:] = target + values if step.get("add") else values


def _rows(table: Tensor, indices: np.ndarray) -> Floats:
    """As fp32, from a table in any floating type. NumPy has no bf16, the upper half of an fp32."""
    if table.dtype == torch.bfloat16:
        return (table.view(torch.uint16).numpy()[indices].astype(np.uint32) << 16).view(np.float32)
    return table.numpy()[indices].astype(np.float32, copy=False)
