"""Arguments that several commands share, and reading the text that they point to."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Context, Option

from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.decoding.settings import Options

MODEL_HELP = "A folder, a hub name, or poet, reader or translator."

Text = Annotated[
    str | None, Argument(metavar="[TEXT]", help="With neither TEXT nor --file, standard input is one text.")
]
File = Annotated[
    Path | None, Option("--file", metavar="F", help="A file with one text on each line; - is standard input.")
]
ModelName = Annotated[
    str | None,
    Option("--model", "-m", metavar="MODEL", help=f"{MODEL_HELP} `glassformer info` lists the defaults."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Engine = Annotated[str, Option(metavar="auto|readable", help="readable runs the formulas as they are written.")]
Precision = Annotated[str, Option(metavar="fp32|bf16|int8", help="How the weights are kept.")]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:1, ...")]
Top = Annotated[int, Option(metavar="N", help="How many to show.")]

MaxTokens = Annotated[int | None, Option(metavar="N", help="The most new tokens.")]
MinTokens = Annotated[int | None, Option(metavar="N", help="The fewest new tokens.")]
Beams = Annotated[int | None, Option(metavar="N", help="Follow this many texts and keep the best.")]
Temperature = Annotated[float, Option(metavar="T", help="Above 0, draw tokens by chance.")]
TopK = Annotated[int | None, Option(metavar="K", help="Draw from the K likeliest tokens.")]
TopP = Annotated[float | None, Option(metavar="P", help="Draw from the likeliest tokens that add up to P.")]
Penalty = Annotated[float | None, Option(metavar="R", help="Above 1, discourage tokens that have occurred.")]
Stop = Annotated[list[str] | None, Option(metavar="S", help="End before this string. May be repeated.")]
Seed = Annotated[int | None, Option(metavar="N", help="Makes sampling repeatable.")]

DataFile = Annotated[Path, Argument(metavar="FILE", help="Text, CSV, TSV, xlsx, JSON, or tokens with their tags.")]
Column = Annotated[str | None, Option(metavar="C", help="A column's name, or its number from 0.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether a row names the columns.")]
Separator = Annotated[str | None, Option(metavar="S", help="What parts the cells: a character, or tab.")]
Length = Annotated[int | None, Option(metavar="N", help="The most tokens read at once.")]
EachLine = Annotated[
    bool | None, Option("--each-line/--no-each-line", help="For lm and mlm: whether a line is a text of its own.")
]


def decoding_options(context: Context) -> "Options":
    from glassformer.decoding.settings import Options

    # A repeatable flag that is left out arrives as ().
    given = {name: context.params[name] for name in Options.__annotations__ if context.params.get(name, ()) != ()}
    return cast("Options", given)


def read_texts(text: str | None, file: Path | None) -> list[str]:
    """One text, or the lines of a file."""
    from glassformer.data.text_files import read_text, split_lines

    if file is None:
        return [_standard_input().rstrip("\n") if text is None else text]
    if text is not None:
        raise GlassformerError("Give TEXT or --file, not both.")
    if str(file) == "-":
        return split_lines(_standard_input(), "Standard input")
    return split_lines(read_text(file), str(file))


def _standard_input() -> str:
    from glassformer.data.text_files import read_stream

    if sys.stdin.isatty():
        print("Type the text, then Ctrl-D (on Windows, Ctrl-Z and Enter).", file=sys.stderr)
    return read_stream(sys.stdin.buffer, "Standard input")
