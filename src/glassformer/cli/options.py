"""Arguments that several commands share, and reading the text that they point to."""

import re
import sys
from collections.abc import Callable, Collection
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.data.text_files import TextFile

MODEL_HELP = "A folder, a hub name, or poet, reader or translator."

Text = Annotated[
    str | None, Argument(metavar="[TEXT]", help="With neither TEXT nor --file, standard input is one text.")
]
ModelName = Annotated[
    str | None,
    Option("--model", "-m", metavar="MODEL", help=f"{MODEL_HELP} `glassformer info` lists the defaults."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Engine = Annotated[
    str, Option(metavar="auto|readable|graph", help="readable runs the formulas as written. graph is for a GPU.")
]
Precision = Annotated[str, Option(metavar="fp32|bf16|int8|int4", help="How the weights are kept.")]
Draft = Annotated[
    str | None,
    Option(metavar="MODEL|off", help="A smaller model that guesses ahead. Left out, guesses come from the text."),
]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:1, ...")]
Top = Annotated[int, Option(metavar="N", help="How many to show.")]

Second = Annotated[str | None, Option(metavar="TEXT", help="A second text, which the model reads with the first.")]
Long = Annotated[
    str | None,
    Option(metavar="refuse|cut|windows", help="For a text longer than the model takes. A table's are read in windows."),
]

Beams = Annotated[int | None, Option(metavar="N", help="Follow this many texts and keep the best.")]

DataFile = Annotated[Path, Argument(metavar="FILE", help="Text, CSV, TSV, xlsx, JSON, Parquet, or tagged tokens.")]
Column = Annotated[str | None, Option(metavar="C", help="A column's name, or its number from 0.")]
TargetFile = Annotated[Path | None, Option(metavar="F", help="Its lines are the targets of the file's lines.")]
Sheet = Annotated[str | None, Option(metavar="S", help="A sheet's name, or its number from 0.")]
Offsets = Annotated[str | None, Option(metavar="characters|utf-16", help="What the offsets of entities count.")]
LabelMap = Annotated[list[str] | None, Option(metavar="OLD=NEW,...", help="What the file's labels stand for.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether a row names the columns.")]
Separator = Annotated[str | None, Option(metavar="S", help="What parts the cells: a character, or tab.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of the text files, such as gbk or cp1251. Left out, it is detected.")
]
Thinking = Annotated[
    bool | None, Option("--thinking/--no-thinking", help="For chat; the model's template decides if left out.")
]
Length = Annotated[int | None, Option(metavar="N", help="The most tokens read at once.")]
EachLine = Annotated[
    bool | None, Option("--each-line/--no-each-line", help="For lm and mlm: whether a line is a text of its own.")
]

Command = Callable[..., None]


def with_flags(flags: Callable[..., Any], without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the parameters of `flags` as flags too. Its first argument gets what `flags` makes of them."""
    shared = {name: one for name, one in signature(flags).parameters.items() if name not in without}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(*other_flags: Any, **given: Any) -> None:
            command(flags(**{name: given.pop(name) for name in shared}), *other_flags, **given)

        _, *own = signature(command).parameters.values()
        vars(run)["__signature__"] = Signature([*own, *(one.replace(kind=one.KEYWORD_ONLY) for one in shared.values())])
        run.__annotations__ = {one.name: one.annotation for one in own}  # Typer would evaluate the first one's too
        return run

    return decorate


def layout(
    text_column: Column = None,
    second_column: Column = None,
    label_column: Column = None,
    source_column: Column = None,
    target_column: Column = None,
    header: Header = None,
    separator: Separator = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    offsets: Offsets = None,
    label_map: LabelMap = None,
) -> dict[str, Any]:
    """The fields of a Layout."""
    columns = {"text": text_column, "label": label_column, "source": source_column, "target": target_column}
    columns["second"] = second_column
    return {f"{role}_column": column for role, column in columns.items()} | {
        "header": header,
        "separator": separator,
        "sheet": sheet,
        "encoding": encoding,
        "offsets": offsets and offsets.lower(),
        "label_map": _label_map(label_map) if label_map else None,
    }


def _label_map(flags: list[str]) -> dict[str, str]:
    """A flag with one = is one pair, so that a label may hold a comma."""
    pairs: dict[str, str] = {}
    for flag in (flag.replace("＝", "=") for flag in flags):
        for pair in re.split("[,，]", flag) if flag.count("=") > 1 else [flag]:
            old, _, new = (part.strip() for part in pair.partition("="))
            if not old or not new or "=" in new or pairs.setdefault(old, new) != new:
                raise GlassformerError(f"--label-map takes each label once, as in 1=good,0=bad, not {flag!r}.")
    return pairs


def read_one(text: str | None, encoding: str | None = None) -> str:
    """TEXT or, where that is left out, all of standard input."""
    return read_whole(Path("-"), encoding).rstrip("\n") if text is None else text


def read_whole(file: Path, encoding: str | None = None) -> str:
    from glassformer.data.text_files import read_text

    return standard_input(encoding).read() if str(file) == "-" else read_text(file, encoding)


def standard_input(encoding: str | None) -> "TextFile":
    from glassformer.data.text_files import TextFile

    if sys.stdin.isatty():
        print("Type the text, then Ctrl-D (on Windows, Ctrl-Z and Enter).", file=sys.stderr)
    return TextFile(Path("Standard input"), encoding, sys.stdin.buffer)
