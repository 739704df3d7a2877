"""The logit lens: what the model would answer after each layer, were that its last."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from glassformer.engines.interface import Floats
from glassformer.engines.pytorch import to_numpy
from glassformer.errors import GlassformerError, check_count
from glassformer.explain.answers import answer_positions, block_outputs, early_logits, likeliest
from glassformer.explain.captions import CAPTIONS, languages_for
from glassformer.explain.edits import Edits
from glassformer.explain.grid import Grid
from glassformer.explain.page_data import readable, readable_label, short_name
from glassformer.explain.query_token import choose_focus
from glassformer.explain.trace import Origin, Trace, record
from glassformer.nn.taps import Taps
from glassformer.tasks.prediction import Candidate
from glassformer.tasks.teacher_forcing import Reading

_DRAWN_TOKENS = 16  # around the position; each costs a pass of the head for every layer


@dataclass(frozen=True)
class Lens(Sequence[list[Candidate]]):
    """For each layer, the likeliest answers at `position`."""

    layers: list[list[Candidate]]
    position: int
    grids: dict[str, Grid] = field(repr=False, compare=False)  # by language; not part of the public interface

    def __getitem__(self, layer: Any) -> Any:
        return self.layers[layer]

    def __len__(self) -> int:
        return len(self.layers)

    def _repr_html_(self) -> str:
        return next(iter(self.grids.values())).html()


def lens(origin: Origin, reading: Reading, top: int, position: int | None, edits: Edits) -> Lens:
    plan, stack = origin.network.plan, origin.network.plan.last_stack.name
    if not plan.head.output:
        raise GlassformerError("This model has no head, so it predicts nothing. Use trace.")
    if plan.head.kind == "span":
        raise GlassformerError("A span head compares tokens, so it predicts nothing at any one. Use trace.")
    check_count("top", top)
    trace, tokens = record(origin, reading, block_outputs(origin), edits), reading[1][stack]
    if position is None:
        asked = [] if plan.head.kind == "token-label" else answer_positions(origin.checkpoint, tokens.ids)
        position = asked[0] if asked else choose_focus(trace, None, None, stack).position
    check_count("The position", position, least=-len(tokens.ids), most=len(tokens.ids) - 1)
    position %= len(tokens.ids)

    first = max(position + 1 - _DRAWN_TOKENS, 0)
    drawn = [position] if plan.head.pooling else range(first, min(first + _DRAWN_TOKENS, len(tokens.ids)))
    logits = _whole_runs(trace, drawn, edits) if edits or origin.run.is_custom else early_logits(trace, drawn)
    best = [[likeliest(origin.checkpoint, row, 1)[0] for row in layer] for layer in logits]  # [layers][tokens]
    grids = {
        language: Grid(
            CAPTIONS[language]["lens"].format(short_name(origin.name)) + CAPTIONS[language]["edited"] * bool(edits),
            CAPTIONS[language]["lens note"],
            [CAPTIONS[language]["layer"].format(layer) for layer in range(len(best))],
            [readable(tokens)[at] for at in drawn],
            [[f"{readable_label(one.token)}\n{one.probability:.2f}" for one in layer] for layer in best],
            np.array([[one.probability for one in layer] for layer in best]).clip(0, 1),
        )
        for language in languages_for(reading[0].values())
    }
    return Lens([likeliest(origin.checkpoint, row, top) for row in logits[:, drawn.index(position)]], position, grids)


def _whole_runs(trace: Trace, positions: Sequence[int], edits: Edits) -> Floats:
    """As `early_logits`, where an edit or a hook may follow the last block besides its norm and the head."""
    origin, names = trace.origin, block_outputs(trace.origin)

    def logits(output: Tensor) -> Floats:
        taps = Taps(edits={**edits, names[-1]: lambda last: output[None].to(last)})
        rows = origin.logits(trace.tokens, taps=taps)[0]
        return to_numpy(rows if trace.plan.head.pooling else rows[list(positions)])

    return np.stack([logits(trace[name]) for name in names])
