"""Weights as NumPy arrays, and as PyTorch's tensors on the same memory. Only the latter import PyTorch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Arrays = dict[str, np.ndarray]
Tensors = dict[str, "Tensor"]
Either = Mapping[str, "np.ndarray | Tensor"]

# NumPy lacks these types, and ml_dtypes takes a second to import. As records, they allow no arithmetic by mistake.
BF16, FP8 = np.dtype([("bfloat16", "<u2")]), np.dtype([("float8", "u1")])
FLOAT_TYPES = (BF16, np.float16, np.float32, np.float64)

_COMPARED_ROWS = 1024  # at a time, since tables that differ do so at once


def widened(x: np.ndarray) -> np.ndarray:
    """In fp32, of which bf16 is the upper half. What is fp32 already is not copied."""
    if x.dtype == BF16:
        return np.left_shift(x.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return x.astype(np.float32, copy=False)


def as_bf16(x: np.ndarray) -> np.ndarray:
    """Rounded to the nearest, and in a tie to the even."""
    if x.dtype == BF16:
        return x
    bits = (x := widened(x)).view(np.uint32)
    return np.where(np.isnan(x), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(BF16)


def as_arrays(weights: Either) -> Arrays:
    return {name: x if isinstance(x, np.ndarray) else _as_array(x) for name, x in weights.items()}


def as_tensors(weights: Either) -> Tensors:
    return {name: _as_tensor(x) if isinstance(x, np.ndarray) else x for name, x in weights.items()}


def are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    parts = (slice(first, first + _COMPARED_ROWS) for first in range(0, len(one), _COMPARED_ROWS))
    is_same = one.__array_interface__ == other.__array_interface__
    return is_same or (
        one.shape == other.shape and all(np.array_equal(widened(one[part]), widened(other[part])) for part in parts)
    )


def _as_array(tensor: "Tensor") -> np.ndarray:
    import torch

    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.uint16).numpy().view(BF16)
    return tensor.view(torch.uint8).numpy().view(FP8) if "float8" in str(tensor.dtype) else tensor.numpy()


def _as_tensor(array: np.ndarray) -> "Tensor":
    import torch

    array = np.require(array, requirements=["ALIGNED"])  # an old file's header may have any length
    if array.dtype == BF16:
        return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
    return torch.from_numpy(array)
