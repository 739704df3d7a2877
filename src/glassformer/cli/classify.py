"""The `classify` command."""

from typing import Any

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import File, Json, Text, read_texts
from glassformer.cli.output import print_chances, print_each


@with_model_flags
def classify(flags: ModelFlags, text: Text = None, *, file: File = None, json: Json = False) -> None:
    """Label a text, as good or bad for instance."""
    texts = read_texts(text, file)
    print_each(texts, flags.open("classify", texts).classify(texts), file is not None, json, _print_labels)


def _print_labels(labels: list[Any]) -> None:
    print_chances(("label", "score"), ((one.label, one.score) for one in labels))
