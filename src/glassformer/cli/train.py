"""The `train` command."""

import os
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Context, Exit, Option

from glassformer.cli import options as arg
from glassformer.cli.output import as_argument, notice, print_facts
from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.data.records import Task
    from glassformer.training.options import Options

Size = Annotated[int | None, Option(metavar="N", help="A size of the new model.")]

INTERRUPTED = 130


@arg.with_flags(arg.layout)
def train(
    layout: dict[str, Any],
    context: Context,
    task: Annotated[str, Argument(metavar="lm|mlm|translate|classify|entities|chat|embed|answer|prefer")],
    file: arg.DataFile,
    *,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for the model.")] = None,
    from_model: Annotated[str | None, Option("--from", metavar="MODEL", help="Fine-tune this checkpoint.")] = None,
    valid: Annotated[Path | None, Option(metavar="F", help="Validate on this file, and hold nothing out.")] = None,
    target_file: arg.TargetFile = None,
    valid_target_file: Annotated[Path | None, Option(metavar="F", help="The same for --valid.")] = None,
    valid_sheet: Annotated[str | None, Option(metavar="S", help="For --valid, if not that of --sheet.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="The most time in training steps.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Train for so many steps instead.")] = None,
    epochs: Annotated[float | None, Option(metavar="N", help="Or for so many passes over the data.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="0 if left out.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in DIR.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model or run in DIR.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only read the file and show what is in it.")] = False,
    json: arg.Json = False,
    preset: Annotated[
        str | None, Option(metavar="original|deepseek", help="The shape of 2017, or DeepSeek-V3's.")
    ] = None,
    width: Size = None,
    layers: Size = None,
    heads: Size = None,
    context_size: Annotated[int | None, Option("--context", metavar="N", help="The most tokens it will take.")] = None,
    fields_set: Annotated[list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Any field of Spec.")] = None,
    config: Annotated[Path | None, Option(metavar="F", help="A TOML file of such fields.")] = None,
    tokenizer: Annotated[str | None, Option(metavar="characters|bpe", help="For a new model.")] = None,
    problem: Annotated[
        str | None, Option(metavar="single-label|multi-label|regression", help="For classify; follows from the labels.")
    ] = None,
    each_line: arg.EachLine = None,
    thinking: arg.Thinking = None,
    length: arg.Length = None,
    batch_tokens: Annotated[int | None, Option(metavar="N", help="Tokens a step, over all processes.")] = None,
    micro_tokens: Annotated[int | None, Option(metavar="N", help="Tokens at once; fewer take less memory.")] = None,
    freeze: Annotated[int | None, Option(metavar="N", help="The lowest layers, to leave as they are.")] = None,
    lora: Annotated[int | None, Option(metavar="RANK", help="Train a small adapter, and not the model.")] = None,
    beta: Annotated[float | None, Option(metavar="B", help="For prefer. More stays nearer to --from.")] = None,
    learning_rate: Annotated[float | None, Option("--learning-rate", "--lr", metavar="R", help="At its peak.")] = None,
    weight_decay: Annotated[float | None, Option(metavar="D", help="More curbs learning by heart.")] = None,
    optimiser: Annotated[str | None, Option(metavar="muon|adamw", help="Fine-tuning takes adamw.")] = None,
    balance: Annotated[float | None, Option(metavar="B", help="Evens out the experts' load; 0 is off.")] = None,
    save_every: Annotated[int | None, Option(metavar="N", help="Steps between saves, not two minutes.")] = None,
    precision: Annotated[str, Option(metavar="auto|fp32|bf16", help="Of the matmuls.")] = "auto",
    engine: arg.Engine = "auto",
    device: arg.Device = "auto",
) -> None:
    """Train a new model on a file, or fine-tune one. No flag but --out is needed."""
    from glassformer.training.options import Options

    sizes = {"width": width, "layers": layers, "heads": heads, "context": context_size}
    spec = {name: size for name, size in sizes.items() if size is not None}
    for name, value in map(_field, fields_set or ()):
        if name in spec:
            raise GlassformerError(f"The field {name} is given twice, by --set or by its own flag. Give it once.")
        spec[name] = value
    given = {field.name: context.params[field.name] for field in fields(Options) if field.name in context.params}
    given |= layout
    options, kind = Options(**given, spec=spec), cast("Task", task.lower())
    if dry_run:
        _look_at(kind, file, options, json)
        return
    if out is None:
        raise GlassformerError("Give the folder for the model with --out DIR.")

    from glassformer.training.run.folder import RunFolder
    from glassformer.training.run.report import usage
    from glassformer.training.run.train import train as run

    try:
        run(kind, file, out, **given, spec=spec)
    except KeyboardInterrupt:
        raise Exit(INTERRUPTED) from None
    if os.environ.get("RANK", "0") != "0":
        return
    metrics = RunFolder(out.expanduser()).metrics()
    summary = {name: metrics[name] for name in ("task", "parameters", "steps", "seconds", "tokens_per_second")}
    counts = {name: metrics["data"][name] for name in ("records", "skipped")}
    print_facts({"out": str(out)} | summary | counts | metrics["scores"], json)
    notice(f"Try it: {usage(metrics['task'], as_argument(str(out)))}")


def _look_at(task: "Task", file: Path, options: "Options", json: bool) -> None:
    from glassformer.data import preview

    dataset, valid = options.read(task, file.expanduser(), options.layout)
    facts = dataset.facts(task)
    facts["examples"] = preview.examples(dataset)
    facts |= {} if valid is None else {"valid_records": valid.count}
    notice("\nThe model will read, for instance:\n" + "\n\n".join(map(preview.show, facts["examples"])) + "\n")
    if not json:
        labels = {f"label {label}": count for label, count in list(facts.get("labels", {}).items())[:30]}
        facts = {name: value for name, value in facts.items() if isinstance(value, int) or name == "problem"} | labels
    print_facts(facts, json)


def _field(assignment: str) -> tuple[str, Any]:
    """The value is read as TOML, but a word needs no quotes."""
    name, sign, value = (part.strip() for part in assignment.partition("="))
    if not sign:
        raise GlassformerError(f"--set takes FIELD=VALUE, such as positions=rotary, not {assignment!r}.")
    try:
        return name, tomllib.loads(f"value = {value.lower()}")["value"]
    except tomllib.TOMLDecodeError:
        return name, None if (name, value.lower()) == ("head_activation", "none") else value.lower()
