"""The `evaluate` command."""

from dataclasses import fields
from typing import Annotated, Any

from typer import Context, Option

from glassformer.cli import options as arg
from glassformer.cli.output import print_facts


def evaluate(
    context: Context,
    file: arg.DataFile,
    *,
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help=arg.MODEL_HELP)],
    task: Annotated[str | None, Option(metavar="T", help="Follows from the model if left out.")] = None,
    beams: arg.Beams = None,
    length: arg.Length = None,
    each_line: arg.EachLine = None,
    json: arg.Json = False,
    text_column: arg.Column = None,
    label_column: arg.Column = None,
    source_column: arg.Column = None,
    target_column: arg.Column = None,
    header: arg.Header = None,
    separator: arg.Separator = None,
    precision: arg.Precision = "fp32",
    engine: arg.Engine = "auto",
    device: arg.Device = "auto",
) -> None:
    """Score a model on a file of the kind that `train` takes."""
    from glassformer.data.datasets import Layout
    from glassformer.model import load
    from glassformer.training.evaluation import evaluate as score

    layout = {field.name: context.params[field.name] for field in fields(Layout)}
    loaded = load(model, engine=engine, precision=precision, device=device)
    kind: Any = task
    print_facts(score(loaded, file, task=kind, beams=beams, length=length, each_line=each_line, **layout), json)
