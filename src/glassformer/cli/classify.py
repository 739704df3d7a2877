"""The `classify` command."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Json, Long, Second, Text
from glassformer.cli.output import print_chances, print_each, print_table
from glassformer.cli.tables import Input, Job, with_pair_input
from glassformer.errors import GlassformerError
from glassformer.text.pairs import Pair

if TYPE_CHECKING:
    from glassformer.model import Model

Labels = Annotated[list[str] | None, Option(metavar="A,B,...", help="Labels of your own, with no training.")]
Hypothesis = Annotated[str | None, Option(metavar="H", help="For --labels, a claim with {} for the label.")]


@with_model_flags
@with_pair_input
def classify(
    source: Input,
    flags: ModelFlags,
    text: Text = None,
    *,
    second: Second = None,
    labels: Labels = None,
    hypothesis: Hypothesis = None,
    long: Long = None,
    json: Json = False,
) -> None:
    """Label a text, as good or bad for instance."""
    from glassformer.tasks.labels import problem_of, takes_pairs

    names = re.split("[,，、]", labels[0]) if labels and len(labels) == 1 else labels or None
    verb = "classify --labels" if names else "classify"
    options: dict[str, Any] = {"labels": names, "hypothesis": hypothesis}
    if second is not None and source.file:
        raise GlassformerError("--second goes with one TEXT. For a table, give --second-column.")
    if not (table := source.table(text)):
        texts = source.texts(text)
        asked: list[Any] = [one if second is None else Pair(one, second) for one in texts]
        model = flags.open(verb, [*texts, *(names or ())])
        results = model.classify(asked, long=long or "refuse", **options)
        show = _print_numbers if problem_of(model.checkpoint) == "regression" else _print_labels
        print_each(texts, results, source.file is not None, json, show)
        return
    named = flags.load(flags.model) if flags.model else None
    if names and source.second_column is not None:
        raise GlassformerError("--labels are for single texts. Leave out --second-column.")
    is_for_pairs = named is not None and not names and takes_pairs(named.checkpoint)
    table.choose(pair=is_for_pairs or source.second_column is not None)
    model = named or flags.open(verb, [*table.some_texts(), *(names or ())])
    source.answer(table, _job(model, lambda texts: model.classify(texts, long=long or "windows", **options)), json)


def _job(model: "Model", ranked: Callable[[list[Any]], Any]) -> Job:
    from glassformer.tasks.labels import problem_of

    if problem_of(model.checkpoint) != "single-label":  # each label's score stands on its own
        names = list(model.plan.head.labels)
        return Job(names, lambda texts: [[_score_of(one, name) for name in names] for one in ranked(texts)])
    return Job(["predicted", "score"], lambda texts: [[top.label, round(top.score, 4)] for top, *_ in ranked(texts)])


def _score_of(labels: list[Any], name: str) -> float:
    return next(float(f"{one.score:.6g}") for one in labels if one.label == name)


def _print_numbers(labels: list[Any]) -> None:
    print_table(("label", "score"), ((one.label, _score_of(labels, one.label)) for one in labels), "<>")


def _print_labels(labels: list[Any]) -> None:
    print_chances(("label", "score"), ((one.label, one.score) for one in labels))
