"""The `search` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Json, Top, read_texts
from glassformer.cli.output import print_json, print_table

Query = Annotated[str, Argument(metavar="QUERY")]
Lines = Annotated[Path, Option("--file", metavar="F", help="The texts to search, one on each line.")]


@with_model_flags
def search(flags: ModelFlags, query: Query, *, file: Lines, top: Top = 5, json: Json = False) -> None:
    """Find the lines of a file that are nearest in meaning."""
    texts = read_texts(None, file)
    matches = flags.open("search", [query, *texts]).search(query, texts, top=top)
    if json:
        print_json(matches)
    else:
        print_table(("index", "score", "text"), ((one.index, f"{one.score:.3f}", one.text) for one in matches), ">><")
