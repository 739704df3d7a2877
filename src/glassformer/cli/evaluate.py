"""The `evaluate` command."""

from typing import Annotated, Any

from typer import Option

from glassformer.cli import options as arg
from glassformer.cli.output import print_facts


@arg.with_flags(arg.layout)
def evaluate(
    layout: dict[str, Any],
    file: arg.DataFile,
    *,
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help=arg.MODEL_HELP)],
    task: Annotated[str | None, Option(metavar="T", help="Follows from the model if left out.")] = None,
    target_file: arg.TargetFile = None,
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
    print_facts(score(loaded, file, task=kind, beams=beams, length=length, **reading), json)
