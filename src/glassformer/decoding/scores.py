"""Arithmetic on a row of logits, in NumPy: PyTorch's idle threads would spin on the token step's cores."""

import numpy as np
from numpy.typing import NDArray

from glassformer.engines.interface import Floats
from glassformer.errors import GlassformerError


def highest(logits: Floats) -> Floats:
    """The maximum of each row. One NaN anywhere makes it NaN, which is refused here rather than ranked."""
    top = logits.max(axis=-1, keepdims=True)
    check_finite(top.clip(min=0), "logits")  # minus infinity only rules a token out
    return top


def check_finite(numbers: Floats, name: str) -> None:
    if not np.isfinite(numbers).all():
        raise GlassformerError(
            f"The model's {name} are NaN or infinite. Check any edits, and that its weights are sound. "
            "If it runs in int8 or int4, try bf16, whose cache holds larger numbers."
        )


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - highest(logits)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def softmax(logits: Floats) -> Floats:
    return np.exp(log_softmax(logits))


def best(scores: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """The indices of the highest scores, best first. Of equals, the earlier comes first."""
    parts = 16 * count
    if len(scores) <= parts:
        candidates = np.arange(len(scores))
    else:
        # Sort only what can matter: `count` parts have a score that reaches this floor, so all the best do.
        floor = np.sort(scores[: len(scores) // parts * parts].reshape(parts, -1).max(axis=1))[-count]
        candidates = np.flatnonzero(scores >= floor if floor > -np.inf else scores > floor)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:count]]


def sigmoid(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -logits))
