"""The `entities` command."""

from dataclasses import asdict
from typing import Any

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Json, Long, Text
from glassformer.cli.output import print_each, print_table
from glassformer.cli.tables import Input, Job, with_input


@with_model_flags
@with_input
def entities(source: Input, flags: ModelFlags, text: Text = None, *, long: Long = None, json: Json = False) -> None:
    """Find people, places and other names."""
    from glassformer.text.tags import tag_runs

    if not (table := source.table(text)):
        texts = source.texts(text)
        found = flags.open("entities", texts).entities(texts, long=long or "refuse")
        print_each(texts, found, source.file is not None, json, _print_entities)
        return
    table.choose()
    model = flags.open("entities", table.some_texts())
    kinds = [*dict.fromkeys(kind for label in model.plan.head.labels for kind, _ in tag_runs([label]))]

    def answer(texts: list[str]) -> list[list[Any]]:
        return [_cells(found, kinds) for found in model.entities(texts, long=long or "windows")]

    source.answer(table, Job([*kinds, "entities"], answer), json)


def _cells(found: list[Any], kinds: list[str]) -> list[Any]:
    """Each kind's names, for a person, and all that is known of them, for a program."""
    names = ["; ".join(one.text for one in found if one.label == kind) for kind in kinds]
    return [*names, [asdict(one) | {"score": round(one.score, 4)} for one in found]]


def _print_entities(found: list[Any]) -> None:
    if not found:
        print("No entities.")
        return
    rows = ((one.text, one.label, one.start, one.end, f"{one.score:.3f}") for one in found)
    print_table(("text", "label", "start", "end", "score"), rows, "<<>>>")
