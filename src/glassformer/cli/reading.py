"""Commands that run a model once over each text."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

from glassformer.cli.defaults import open_model
from glassformer.cli.options import Device, File, Json, ModelName, Precision, Text, Top, read_texts
from glassformer.cli.output import bar, print_json, print_table, printable, token

if TYPE_CHECKING:
    from glassformer.tasks.labels import Entity, Label
    from glassformer.tasks.tokens import Candidate

Result = TypeVar("Result")


def predict(
    text: Text = None,
    *,
    file: File = None,
    model: ModelName = None,
    top: Top = 5,
    json: Json = False,
    precision: Precision = "fp32",
    device: Device = "auto",
) -> None:
    """Show the likeliest next tokens."""
    texts = read_texts(text, file)
    results = open_model("predict", model, texts, precision, device).predict(texts, top=top)
    _report(texts, results, _print_candidates, file, json)


def fill(
    text: Text = None,
    *,
    file: File = None,
    model: ModelName = None,
    top: Top = 5,
    json: Json = False,
    precision: Precision = "fp32",
    device: Device = "auto",
) -> None:
    """Show the likeliest tokens for each [MASK]."""
    texts = read_texts(text, file)
    results = open_model("fill", model, texts, precision, device).fill(texts, top=top)
    _report(texts, results, _print_blanks, file, json)


def classify(
    text: Text = None,
    *,
    file: File = None,
    model: ModelName = None,
    json: Json = False,
    precision: Precision = "fp32",
    device: Device = "auto",
) -> None:
    """Label a text, as good or bad for instance."""
    texts = read_texts(text, file)
    _report(texts, open_model("classify", model, texts, precision, device).classify(texts), _print_labels, file, json)


def entities(
    text: Text = None,
    *,
    file: File = None,
    model: ModelName = None,
    json: Json = False,
    precision: Precision = "fp32",
    device: Device = "auto",
) -> None:
    """Find people, places and other names."""
    texts = read_texts(text, file)
    _report(texts, open_model("entities", model, texts, precision, device).entities(texts), _print_entities, file, json)


def embed(
    text: Text = None,
    *,
    file: File = None,
    model: ModelName = None,
    json: Json = False,
    precision: Precision = "fp32",
    device: Device = "auto",
) -> None:
    """Print each text's vector, on one line."""
    texts = read_texts(text, file)
    vectors = open_model("embed", model, texts, precision, device).embed(texts)
    if json:
        print_json(vectors if file else vectors[0])
    else:
        for vector in vectors:
            print(" ".join(f"{number:.7g}" for number in vector.tolist()))


def search(
    query: Annotated[str, Argument(metavar="QUERY")],
    *,
    file: Annotated[Path, Option("--file", metavar="F", help="The texts to search, one on each line.")],
    model: ModelName = None,
    top: Top = 5,
    json: Json = False,
    precision: Precision = "fp32",
    device: Device = "auto",
) -> None:
    """Find the lines of a file that are nearest in meaning."""
    texts = read_texts(None, file)
    matches = open_model("search", model, [query, *texts], precision, device).search(query, texts, top=top)
    if json:
        print_json(matches)
    else:
        print_table(("index", "score", "text"), ((one.index, f"{one.score:.3f}", one.text) for one in matches), ">><")


def _report(
    texts: Sequence[str], results: Sequence[Result], show: Callable[[Result], None], file: Path | None, json: bool
) -> None:
    if json:
        print_json(results if file else results[0])
        return
    for index, (text, result) in enumerate(zip(texts, results, strict=True)):
        if file:
            print("\n" * bool(index) + printable(text))
        show(result)


def _print_candidates(candidates: "list[Candidate]", title: str = "token") -> None:
    rows = ((token(one.token), f"{one.probability:.3f}", bar(one.probability)) for one in candidates)
    print_table((title, "probability", ""), rows, "<><")


def _print_blanks(blanks: "list[list[Candidate]]") -> None:
    for index, candidates in enumerate(blanks):
        _print_candidates(candidates, f"[MASK] {index}" if len(blanks) > 1 else "token")


def _print_labels(labels: "list[Label]") -> None:
    print_table(("label", "score", ""), ((one.label, f"{one.score:.3f}", bar(one.score)) for one in labels), "<><")


def _print_entities(found: "list[Entity]") -> None:
    if not found:
        print("No entities.")
        return
    rows = ((one.text, one.label, one.start, one.end, f"{one.score:.3f}") for one in found)
    print_table(("text", "label", "start", "end", "score"), rows, "<<>>>")
