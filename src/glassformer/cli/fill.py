"""The `fill` command."""

from typing import Any

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import File, Json, Text, Top, read_texts
from glassformer.cli.output import print_each
from glassformer.cli.predict import print_candidates


@with_model_flags
def fill(flags: ModelFlags, text: Text = None, *, file: File = None, top: Top = 5, json: Json = False) -> None:
    """Show the likeliest tokens for each [MASK]."""
    texts = read_texts(text, file)
    print_each(texts, flags.open("fill", texts).fill(texts, top=top), file is not None, json, _print_blanks)


def _print_blanks(blanks: list[Any]) -> None:
    for index, candidates in enumerate(blanks):
        print_candidates(candidates, f"[MASK] {index}" if len(blanks) > 1 else "token")
