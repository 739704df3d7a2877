"""The `experiment` command."""

import tempfile
import textwrap
from importlib import import_module
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from glassformer.cli import options as arg
from glassformer.cli.output import notice, print_json, print_table
from glassformer.errors import GlassformerError, check_choice
from glassformer.experiments import NAMES, USUAL_MINUTES, USUAL_SEEDS

if TYPE_CHECKING:
    from glassformer.experiments.results import Result


@arg.with_flags(arg.layout, without=("text_column", "label_column", "offsets", "label_map"))
def experiment(
    layout_fields: dict[str, Any],
    name: Annotated[str, Argument(metavar="|".join(NAMES))],
    *,
    file: Annotated[Path | None, Option(metavar="F", help="For translation: a file of pairs.")] = None,
    target_file: arg.TargetFile = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where experiment-NAME.json and .png go.")] = Path(),
    minutes: Annotated[float | None, Option(metavar="M", help=f"The most time; {USUAL_MINUTES} if left out.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Steps in each run, instead of the clock.")] = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each side.")] = USUAL_SEEDS,
    json: arg.Json = False,
    engine: arg.Engine = "auto",
    device: arg.Device = "auto",
) -> None:
    """Put a claim about Transformers to the test, by training small models side by side."""
    began, name, out = monotonic(), name.lower(), out.expanduser()
    check_choice("The experiment", name, NAMES)

    from glassformer.atomic import write_whole
    from glassformer.checkpoints.files import json_bytes
    from glassformer.data.layout import Layout
    from glassformer.engines.machine import torch_device
    from glassformer.experiments.bench import Bench
    from glassformer.experiments.chart import draw
    from glassformer.training.loop.hardware import keeping_freed_memory
    from glassformer.training.run.display import Display

    layout = Layout(**layout_fields)
    if name != "translation" and (file or target_file or layout != Layout()):
        raise GlassformerError(f"{name} reads no file. Leave out --file and the flags for its columns.")
    bench = Bench(
        device=torch_device(device),
        engine=engine,
        minutes=minutes,
        steps=steps,
        seeds=seeds,
        file=file and file.expanduser(),
        targets=target_file and target_file.expanduser(),
        layout=layout,
        display=Display(shown=True),
        began=began,
    )
    numbers, chart = out / f"experiment-{name}.json", out / f"experiment-{name}.png"
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()  # better to learn now that it cannot be written
    except OSError as error:
        raise GlassformerError(f"Cannot write to {out}: {error.strerror}. Choose another folder with --out.") from error

    with bench.display, keeping_freed_memory():
        result: Result = import_module(f"glassformer.experiments.{name}").run(bench)
    plain = result.plain(name, bench)
    if json:
        print_json(plain)
    else:
        _print_result(result, seeds)
    write_whole(numbers, json_bytes(plain))
    write_whole(chart, draw(result))
    notice(f"Wrote {chart} and {numbers}.")


def _print_result(result: "Result", seeds: int) -> None:
    print(result.question, textwrap.fill(result.method, 100), "", sep="\n")
    sides = result.sides.values()
    rows = [["parameters", *(f"{facts['parameters']:,}" for facts in sides)]]
    if all("steps" in facts for facts in sides):
        rows.append(["learning rate, the best of three", *(f"{facts['learning_rate']:g}" for facts in sides)])
        rows.append(["steps", *(f"{fmean(facts['steps']):,.0f}" for facts in sides)])
    for measure in result.measures:
        lines = [[one.text(measure.style) for one in point] for point in zip(*measure.sides.values(), strict=True)]
        if measure.points:
            rows += [[""] * len(rows[0]), [measure.name, *[""] * len(sides)]]
            rows += [[f"  {point:,} tokens", *line] for point, line in zip(measure.points, lines, strict=True)]
        else:
            rows.append([measure.name, *lines[0]])
    print_table(["", *result.sides], rows, "<" + ">" * len(sides))
    if seeds > 1:
        print(f"\nEach figure is the mean of {seeds} runs, with the lowest and the highest where they differ.")
    if result.samples:
        print()
        print_table((), result.samples.items(), "<<")
