"""The `predict` command."""

from typing import Any

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Json, Text, Top
from glassformer.cli.output import print_chances, print_each, token
from glassformer.cli.tables import Input, with_texts


@with_model_flags
@with_texts
def predict(source: Input, flags: ModelFlags, text: Text = None, *, top: Top = 5, json: Json = False) -> None:
    """Show the likeliest next tokens."""
    texts = source.texts(text)
    results = flags.open("predict", texts).predict(texts, top=top)
    print_each(texts, results, source.file is not None, json, print_candidates)


def print_candidates(candidates: list[Any], title: str = "token") -> None:
    print_chances((title, "probability"), ((token(one.token), one.probability) for one in candidates))
