"""Activation patching: run a text with one part taken from the run of another, and see what the answer does."""

import math
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from glassformer.errors import GlassformerError, check_choice
from glassformer.explain.captions import CAPTIONS, languages_for
from glassformer.explain.gradients import Metric, measure
from glassformer.explain.grid import Grid
from glassformer.explain.page_data import readable, short_name
from glassformer.explain.query_token import asking_stack, attentions, tap_name, views_of
from glassformer.explain.trace import Origin, record
from glassformer.nn.taps import Taps
from glassformer.tasks.teacher_forcing import Reading, echoes

_TOKENS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Patching:
    values: Tensor  # the metric: [layers, heads], or [layers, tokens]
    baseline: float  # the metric on the text, with nothing patched
    source: float  # and on the source
    grids: dict[str, Grid] = field(repr=False)  # by language; not part of the public interface

    def _repr_html_(self) -> str:
        return next(iter(self.grids.values())).html()


def patch(origin: Origin, text: Reading, source: Reading, metric: Metric, over: str, view: str | None) -> Patching:
    """A head's part is its `mixed` at every token. A layer's parts are the residual stream after it, token by token."""
    plan, tokens = origin.network.plan, text[1]
    origin.check_layers()
    check_choice("over", over, ("heads", "layers"))
    check_choice("The attention of this model", view := view or views_of(plan)[0], views_of(plan))
    stack, layers = asking_stack(view), range(len(attentions(plan, view)))
    if len(plan.stacks) > 1 and not echoes(origin.checkpoint):  # the runs differ in their input alone
        source = source[0] | {"decoder": text[0]["decoder"]}, source[1] | {"decoder": tokens["decoder"]}
    if (count := len(tokens[stack].ids)) != len(source[1][stack].ids):
        raise GlassformerError(
            f"The text has {count} tokens and the source has {len(source[1][stack].ids)}, so their parts do not "
            "match. Choose words that make them equally long; tokenize shows how each is cut."
        )
    names = [tap_name(view, layer, "mixed") if over == "heads" else f"{stack}.{layer}.output" for layer in layers]
    taken = record(origin, source, names, {})

    def measured(reading: Reading, taps: Taps, copies: int = 1) -> list[float]:
        logits = origin.logits(reading[1], copies, taps=taps)
        return [float(measure(metric, one)) for one in logits]

    (baseline,), (of_source,) = measured(text, Taps()), measured(source, Taps())
    at_once, rows = max(_TOKENS_AT_ONCE // sum(len(own.ids) for own in tokens.values()), 1), []
    for name in names:
        row: list[float] = []
        for parts in torch.arange(len(taken[name])).split(at_once):
            row += measured(text, Taps(edits={name: partial(_take_one_in_each_row, taken[name], parts)}), len(parts))
        rows.append(row)

    values = torch.tensor(rows)
    change = (values - baseline).nan_to_num(0, 0, 0)
    span = max(float(change.abs().max()), 1e-3 * abs(baseline), 1e-9)  # so that mere rounding gets no colour
    spell = f"{{:.{max(1 - math.floor(math.log10(min(span, 1))), 2)}f}}".format

    def grid(captions: dict[str, str]) -> Grid:
        return Grid(
            captions[over].format(short_name(origin.name)),
            captions["patching note"].format(spell(baseline), spell(of_source)),
            [captions["layer"].format(layer) for layer in layers],
            [*map(captions["head"].format, range(len(rows[0])))] if over == "heads" else readable(tokens[stack]),
            [[*map(spell, row)] for row in rows],
            (change / span).numpy(),
        )

    grids = {language: grid(CAPTIONS[language]) for language in languages_for(text[0].values())}
    return Patching(values, baseline, of_source, grids)


def _take_one_in_each_row(taken: Tensor, parts: Tensor, value: Tensor) -> Tensor:
    """`value` is [B, H, Q, D] or [B, T, W]; `taken` is the same with no batch."""
    value = value.clone()
    value[torch.arange(len(parts)), parts] = taken[parts].to(value)
    return value
