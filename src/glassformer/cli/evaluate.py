"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from glassformer.cli import options as arg
from glassformer.cli.output import print_facts, print_table

_MOST_IN_A_MATRIX = 16  # labels


@arg.with_flags(arg.layout)
def evaluate(
    layout: dict[str, Any],
    file: arg.DataFile,
    *,
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help=arg.MODEL_HELP)],
    task: Annotated[str | None, Option(metavar="T", help="Follows from the model if left out.")] = None,
    target_file: arg.TargetFile = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="F", help="A table for the mistakes: .xlsx, .csv or .jsonl.")
    ] = None,
    reference: Annotated[str | None, Option(metavar="MODEL", help="For prefer: what training began with.")] = None,
    beams: arg.Beams = None,
    length: arg.Length = None,
    each_line: arg.EachLine = None,
    thinking: arg.Thinking = None,
    json: arg.Json = False,
    precision: arg.Precision = "fp32",
    engine: arg.Engine = "auto",
    device: arg.Device = "auto",
) -> None:
    """Score a model on a file of the kind that `train` takes."""
    from glassformer.model import load
    from glassformer.training.evaluation import evaluate as score

    loaded = load(model, engine=engine, precision=precision, device=device)
    kind: Any = task
    reading: dict[str, Any] = layout | {"target_file": target_file, "each_line": each_line, "thinking": thinking}
    facts = score(loaded, file, task=kind, beams=beams, length=length, output=output, reference=reference, **reading)
    print_facts({name: value for name, value in facts.items() if json or not isinstance(value, dict)}, json)
    if facts.get("classes") and not json:
        _print_classes(facts["classes"])
        if "macro_f1" not in facts:  # where a text has several labels, none is taken for another
            _print_confusion(facts["classes"], facts["confusion"])


def _print_classes(classes: dict[str, dict[str, float]]) -> None:
    print()
    measures = ("precision", "recall", "f1")
    rows = ((label, *(f"{own[name]:.1f}" for name in measures), own["count"]) for label, own in classes.items())
    print_table(("label", *measures, "count"), rows, "<>>>>")


def _print_confusion(classes: dict[str, dict[str, float]], confusion: dict[str, dict[str, int]]) -> None:
    print()
    labels = [*dict.fromkeys([*classes, *confusion, *(label for row in confusion.values() for label in row)])]
    if len(labels) <= _MOST_IN_A_MATRIX:
        cells = ((right, *(confusion.get(right, {}).get(label, 0) for label in labels)) for right in labels)
        print_table(("right ↓ predicted →", *labels), cells, "<" + ">" * len(labels))
        return
    pairs = [(right, ours, count) for right, row in confusion.items() for ours, count in row.items() if right != ours]
    print_table(("right", "most often taken for", "count"), sorted(pairs, key=lambda one: -one[2])[:20], "<<>")
