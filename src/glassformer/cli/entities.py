"""The `entities` command."""

from typing import Any

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import File, Json, Text, read_texts
from glassformer.cli.output import print_each, print_table


@with_model_flags
def entities(flags: ModelFlags, text: Text = None, *, file: File = None, json: Json = False) -> None:
    """Find people, places and other names."""
    texts = read_texts(text, file)
    print_each(texts, flags.open("entities", texts).entities(texts), file is not None, json, _print_entities)


def _print_entities(found: list[Any]) -> None:
    if not found:
        print("No entities.")
        return
    rows = ((one.text, one.label, one.start, one.end, f"{one.score:.3f}") for one in found)
    print_table(("text", "label", "start", "end", "score"), rows, "<<>>>")
