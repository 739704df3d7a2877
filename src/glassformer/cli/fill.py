"""The `fill` command."""

from typing import Any

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Json, Text, Top
from glassformer.cli.output import print_each
from glassformer.cli.predict import print_candidates
from glassformer.cli.tables import Input, with_texts


@with_model_flags
@with_texts
def fill(source: Input, flags: ModelFlags, text: Text = None, *, top: Top = 5, json: Json = False) -> None:
    """Show the likeliest tokens for each [MASK]."""
    texts = source.texts(text)
    results = flags.open("fill", texts).fill(texts, top=top)
    print_each(texts, results, source.file is not None, json, _print_blanks)


def _print_blanks(blanks: list[Any]) -> None:
    for index, candidates in enumerate(blanks):
        print_candidates(candidates, f"[MASK] {index}" if len(blanks) > 1 else "token")
