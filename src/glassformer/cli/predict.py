"""The `predict` command."""

from typing import Any

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import File, Json, Text, Top, read_texts
from glassformer.cli.output import print_chances, print_each, token


@with_model_flags
def predict(flags: ModelFlags, text: Text = None, *, file: File = None, top: Top = 5, json: Json = False) -> None:
    """Show the likeliest next tokens."""
    texts = read_texts(text, file)
    print_each(texts, flags.open("predict", texts).predict(texts, top=top), file is not None, json, print_candidates)


def print_candidates(candidates: list[Any], title: str = "token") -> None:
    print_chances((title, "probability"), ((token(one.token), one.probability) for one in candidates))
