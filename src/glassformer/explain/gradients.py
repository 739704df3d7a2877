"""How a number made from the logits would move with each value on the way to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from glassformer.errors import GlassformerError
from glassformer.explain.edits import Edits
from glassformer.explain.trace import Origin, Trace, patterns_to_keep
from glassformer.nn.taps import Taps
from glassformer.tasks.teacher_forcing import Reading

Metric = Callable[[Tensor], Any]  # logits [tokens, outputs] -> one number


@dataclass(frozen=True)
class _DifferentiableTaps(Taps):
    """Autograd would not follow a value that comes from no trained weight, such as the mask."""

    def __call__(self, name: str, value: Tensor) -> Tensor:
        value = super().__call__(name, value)
        if self.prefix + name in self.recorded and not value.requires_grad:
            value = self.recorded[self.prefix + name] = value.clone().requires_grad_()
        return value


@torch.inference_mode(False)
@torch.enable_grad()
def gradients(
    origin: Origin, reading: Reading, metric: Metric, keep: str | Sequence[str] | None, edits: Edits
) -> Trace:
    taps = _DifferentiableTaps(patterns_to_keep(origin, reading, keep), edits)
    logits = origin.logits(reading[1], taps=taps, gradients=True)
    number = measure(metric, logits[0])
    if not taps.recorded:
        raise GlassformerError("keep names no tap. Leave it out to keep them all.")
    if not number.requires_grad:
        raise GlassformerError("The metric has no gradient. Compute it from the logits, without .item() or float().")
    found = torch.autograd.grad(number, list(taps.recorded.values()), materialize_grads=True)
    return Trace(origin, dict(zip(taps.recorded, found, strict=True)), reading, of_gradients=True)


def measure(metric: Metric, logits: Tensor) -> Tensor:
    remedy = "The metric must be a function from the logits to one number, such as lambda logits: logits[-1, 5]"
    if not callable(metric):
        raise GlassformerError(f"{remedy}.")
    number = metric(logits.to("cpu", torch.float32, copy=True))  # as `logits` gives them, and free to change
    number = torch.tensor(float(number)) if isinstance(number, Real) else number
    if not isinstance(number, Tensor) or number.numel() != 1:
        returned = f"shape {list(number.shape)}" if isinstance(number, Tensor) else repr(number)[:40]
        raise GlassformerError(f"{remedy}, but it returned {returned}.")
    return number.reshape(())
