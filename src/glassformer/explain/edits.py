"""Users' edits, which see a tap as a trace shows it: with no batch axis."""

from collections.abc import Mapping
from functools import partial

from torch import Tensor

from glassformer.engines.runner import Runner
from glassformer.errors import GlassformerError
from glassformer.nn.taps import Edit, Taps

Edits = Mapping[str, Edit]


def for_batch_of_one(run: Runner, edits: Edits) -> Edits:
    if not isinstance(edits, Mapping) or not all(map(callable, edits.values())):
        raise GlassformerError('edits maps tap names to functions, as in {"*.0.self.mixed": torch.zeros_like}.')
    run.check(Taps(edits=edits))
    return {pattern: partial(_apply, pattern, edit) for pattern, edit in edits.items()}


def _apply(pattern: str, edit: Edit, batch: Tensor) -> Tensor:
    (value,) = batch
    edited = edit(value.clone())  # a copy, so that the edit may work in place
    if not isinstance(edited, Tensor) or edited.shape != value.shape:
        returned = f"shape {list(edited.shape)}" if isinstance(edited, Tensor) else repr(edited)[:40]
        raise GlassformerError(
            f"The edit of {pattern} must return a tensor of shape {list(value.shape)}, not {returned}."
        )
    return edited.to(value)[None]
