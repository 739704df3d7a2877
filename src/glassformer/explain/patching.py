"""Activation patching: run a text with one part taken from the run of another, and see what the answer does."""

import math
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from glassformer.errors import GlassformerError, check_choice
from glassformer.explain.gradients import Metric, measure
from glassformer.explain.grid import Grid
from glassformer.explain.page_data import readable, short_name
from glassformer.explain.query_token import asking_stack, attentions, tap_name, views_of
from glassformer.explain.trace import Origin, record
from glassformer.nn.taps import Taps
from glassformer.tasks.teacher_forcing import Reading

_TOKENS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Patching:
    values: Tensor  # the metric: [layers, heads], or [layers, tokens]
    baseline: float  # the metric on the text, with nothing patched
    source: float  # and on the source
    grid: Grid = field(repr=False)  # not part of the public interface

    def _repr_html_(self) -> str:
        return self.grid.html()


def patch(origin: Origin, text: Reading, source: Reading, metric: Metric, over: str, view: str | None) -> Patching:
    """A head's part is its `mixed` at every token. A layer's parts are the residual stream after it, token by token."""
    plan, tokens = origin.network.plan, text[1]
    origin.check_layers()
    check_choice("over", over, ("heads", "layers"))
    check_choice("The attention of this model", view := view or views_of(plan)[0], views_of(plan))
    stack, layers = asking_stack(view), range(len(attentions(plan, view)))
    if plan.kind == "encoder-decoder":  # both runs read the same output, so that they differ in their input alone
        source = source[0] | {"decoder": text[0]["decoder"]}, source[1] | {"decoder": tokens["decoder"]}
    if (count := len(tokens[stack].ids)) != len(source[1][stack].ids):
        raise GlassformerError(
            f"The text has {count} tokens and the source has {len(source[1][stack].ids)}, so their parts do not "
            "match. Choose words that make them equally long; tokenize shows how each is cut."
        )
    names = [tap_name(view, layer, "mixed") if over == "heads" else f"{stack}.{layer}.output" for layer in layers]
    taken = record(origin, source, names, {})

    def measured(reading: Reading, taps: Taps, copies: int = 1) -> list[float]:
        logits = origin.run(origin.network, *origin.inputs(reading[1], copies), taps=taps)
        return [float(measure(metric, one)) for one in logits]

    (baseline,), (of_source,) = measured(text, Taps()), measured(source, Taps())
    at_once, rows = max(_TOKENS_AT_ONCE // sum(len(own.ids) for own in tokens.values()), 1), []
    for name in names:
        row: list[float] = []
        for parts in torch.arange(len(taken[name])).split(at_once):
            row += measured(text, Taps(edits={name: partial(_take_one_in_each_row, taken[name], parts)}), len(parts))
        rows.append(row)

    values = torch.tensor(rows)
    columns = [f"head {head}" for head in range(values.shape[1])] if over == "heads" else readable(tokens[stack])
    title = f"{short_name(origin.name)}: the metric, with one {'head' if over == 'heads' else 'vector'} from the source"
    return Patching(values, baseline, of_source, _grid(title, columns, values, baseline, of_source))


def _grid(title: str, columns: list[str], values: Tensor, baseline: float, source: float) -> Grid:
    change = (values - baseline).nan_to_num(0, 0, 0)
    span = max(float(change.abs().max()), 1e-3 * abs(baseline), 1e-9)  # so that mere rounding gets no colour
    digits = max(1 - math.floor(math.log10(min(span, 1))), 2)
    note = (
        f"Unpatched, it is {baseline:.{digits}f}; on the source, {source:.{digits}f}. Purple is a rise, orange a fall."
    )
    cells = [[f"{value:.{digits}f}" for value in row] for row in values.tolist()]
    return Grid(
        title, note, [f"layer {layer}" for layer in range(len(values))], columns, cells, (change / span).numpy()
    )


def _take_one_in_each_row(taken: Tensor, parts: Tensor, value: Tensor) -> Tensor:
    """`value` is [B, H, Q, D] or [B, T, W]; `taken` is the same with no batch."""
    value = value.clone()
    value[torch.arange(len(parts)), parts] = taken[parts].to(value)
    return value
