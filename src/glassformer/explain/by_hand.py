"""Attention on numbers that you choose, through the same function that the models use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glassformer.errors import GlassformerError, check_number
from glassformer.nn.attention import attention
from glassformer.nn.taps import Taps


@dataclass(frozen=True)
class Attended:
    """[queries, keys] each, or [keys] for a single query."""

    scores: Tensor  # what softmax receives; -inf where the mask hides a key
    exponentials: Tensor
    weights: Tensor
    output: Tensor | None  # weights × v, if there are values


def attend(
    q: Any = None, k: Any = None, v: Any = None, *, scores: Any = None, scale: float | None = None, causal: bool = False
) -> Attended:
    """Score each query against each key, take the softmax, and mix the values.

    Give `q` and `k`, or `scores` themselves, as lists or tensors. `scale=None` means 1/√d for vectors
    of d numbers, and 1 for given scores. With `causal`, the last query belongs to the last key.
    """
    if (scores is None) == (q is None) or (q is None) != (k is None):
        raise GlassformerError("Give queries and keys, or scores, but not both.")
    if scale is not None:
        check_number("scale", scale)
    if scores is None:
        queries, keys = _numbers("The queries", q), torch.atleast_2d(_numbers("The keys", k))
        if queries.shape[-1] != keys.shape[-1]:
            raise GlassformerError(
                f"A query has {queries.shape[-1]} numbers but a key has {keys.shape[-1]}. Make them equally long."
            )
        scale = keys.shape[-1] ** -0.5 if scale is None else scale
    else:  # against these keys, a query's scores are its own numbers
        queries = _numbers("The scores", scores)
        keys, scale = torch.eye(queries.shape[-1]).to(queries), 1.0 if scale is None else scale

    rows = torch.atleast_2d(queries)
    values = keys if v is None else _numbers("The values", v)
    if len(values) != len(keys):
        raise GlassformerError(f"There are {len(keys)} keys but {len(values)} values. Give one value for each key.")
    if causal and len(rows) > len(keys):
        raise GlassformerError(f"A causal mask needs a key for each query, but {len(rows)} queries have {len(keys)}.")
    future = torch.full((len(rows), len(keys)), -torch.inf).to(rows).triu(len(keys) - len(rows) + 1)

    taps = Taps(keep=["*"])
    output = attention(rows, keys, values, scale, future if causal else None, taps)
    if not (taps.recorded["products"] * scale).isfinite().all():
        raise GlassformerError("The scores are too large to compute with. Use smaller numbers.")
    only = 0 if queries.dim() == 1 else slice(None)
    scaled, weights = taps.recorded["scores"][only], taps.recorded["weights"][only]
    return Attended(scaled, scaled.exp(), weights, None if v is None else output[only])


def _numbers(name: str, given: Any) -> Tensor:
    problem = GlassformerError(f"{name} must be finite numbers: one row, or several rows of equal length.")
    try:
        if isinstance(given, list | tuple):
            given = [row.tolist() if hasattr(row, "tolist") else row for row in given]
            np.shape(given)  # refuses uneven rows, on which PyTorch corrupts memory under Wine
        numbers = torch.as_tensor(given, dtype=torch.float32, device="cpu")
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise problem from error
    if numbers.dim() not in (1, 2) or not numbers.numel() or not numbers.isfinite().all():
        raise problem
    return numbers
