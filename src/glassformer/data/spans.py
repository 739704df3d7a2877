"""Sentences with entities, from a table whose rows hold a text and its spans, or tokens and their tags."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from glassformer.data import label_studio
from glassformer.data.cells import Row, as_cell, is_nested, unpacked
from glassformer.data.columns import candidates, check_filled, column_number, only, text_columns
from glassformer.data.layout import COUNTINGS, Layout
from glassformer.data.names import NAMES, SPAN_NAMES, TOKEN_NAMES, plain_name
from glassformer.data.records import Dataset, NamedSpan, Record, Skip
from glassformer.data.tables import Table
from glassformer.data.tagged import TAG, from_tokens
from glassformer.errors import GlassformerError
from glassformer.text.script import has_chinese, joins_word

# How a list of spans or of tags begins, where a cell spells one out.
SPELLED_LIST = re.compile(r"""\[\s*(?:[\[(]\s*\d+\s*,|\{\s*["']|["']+(?:O["']|[BS]-))""")

_KEYS = {  # of a span that is an object
    "start": ("start", "start_offset", "start_idx", "begin"),
    "end": ("end", "end_offset", "end_idx"),
    "kind": ("label", "labels", "type", "tag"),
    "name": ("text", "entity", "word"),
}


class _Mark(NamedTuple):
    """A span as the file gives it."""

    start: int
    end: int
    kind: str
    name: str | None = None  # the words, if the file has them too


def from_table(table: Table, layout: Layout, dataset: Dataset) -> list[Record]:
    """Rows may differ in their layout, so each takes the first of the likely columns that it fills."""
    likely = _likely_columns(table, layout)
    used: dict[int, str] = {}  # column -> role

    def take(row: Row, role: str, among: str) -> Any:
        filled = [column for column in likely[among] if table.cell(row, column)]
        if role == "label" and len(filled) > 1:
            only(table, role, filled)
        for column in filled or [column for column in likely[among] if row.values[column] in ([], {})]:
            value = row.values[column] if among == "text" else unpacked(row.values[column])
            if among != "tokens" or isinstance(value, list):
                used[column] = role
                return value
        return None

    def marked(row: Row) -> tuple[str, list[_Mark]] | Record:
        labels = take(row, "label", "label")
        if labels is None and not any(table.cell(row, column) for column in likely["annotated"]):
            raise Skip("no label")
        tokens = take(row, "text", "tokens") if isinstance(labels, list) and labels and not is_nested(labels) else None
        if tokens is not None:
            return _from_lists(tokens, labels)
        if (text := take(row, "text", "text")) is None or isinstance(text, list | dict):
            raise Skip("no text")
        try:
            return str(text), list(_marks(labels or [], dataset))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise Skip("spans in no known layout") from error

    read = dataset.usable(((row.place, row) for row in table.rows), lambda row: (row.place, marked(row)))
    counting = layout.offsets or _counting([(place, *one) for place, one in read if isinstance(one, tuple)], dataset)
    table.account(dataset, {role: column for column, role in reversed(used.items())}, used)
    return dataset.usable(read, lambda one: one if isinstance(one, Record) else _record(*one, counting))


def _likely_columns(table: Table, layout: Layout) -> dict[str, list[int]]:
    wanted = {role: [column_number(table, role, name)] for role, name in layout.wanted.items()}
    lists = [column for column in candidates(table, "label") if _holds_lists(table, column)]
    named = [column for column in table.named(SPAN_NAMES) if column in candidates(table, "label")]
    spans = [column for column in named if column in lists] or [column for column in named if not table.values(column)]
    labels = wanted.get("label") or spans or [only(table, "label", lists or named[:1])]
    if not any(row.values[column] in ([], {}) for row in table.rows for column in labels):
        check_filled(table, "label", labels[0])

    free = [column for column in candidates(table, "text") if column not in labels + named]
    tokens = [column for column in table.named(TOKEN_NAMES) if column in free]
    texts = [column for column in table.named(" ".join(NAMES["text"]).split()) if column in free]
    texts = wanted.get("text") or texts[:1] or tokens or [only(table, "text", text_columns(table, free))]
    check_filled(table, "text", texts[0])
    tokens = wanted.get("text") or tokens + texts
    return {"label": labels, "text": texts, "tokens": tokens, "annotated": table.named([plain_name(label_studio.MARK)])}


def _holds_lists(table: Table, column: int) -> bool:
    """Of spans or of tags, not of a whole text's labels."""
    values = (unpacked(row.values[column]) for row in table.rows if row.cells[column])
    return any(is_nested(one) or (isinstance(one, list) and all(map(TAG.fullmatch, map(str, one)))) for one in values)


def _from_lists(tokens: list[Any], tags: Any) -> Record:
    if not isinstance(tags, list) or len(tags) != len(tokens) or not all(TAG.fullmatch(str(tag)) for tag in tags):
        raise Skip("tokens that lack a tag each, such as B-PER or O")
    return from_tokens(list(zip(map(str, tokens), tags, strict=True)), has_chinese("".join(map(str, tokens))))


def _marks(labels: Any, dataset: Dataset) -> Iterator[_Mark]:
    if isinstance(labels, dict):  # CLUENER: {kind: {name: [[first, last]]}}
        labels = [
            (first, int(as_cell(last)) + 1, kind, name)
            for kind, names in labels.items()
            for name, places in names.items()
            for first, last in places
        ]
    for span in labels:
        if isinstance(span, dict):
            keys = [next((key for key in names if key in span), "") for names in _KEYS.values()]
            for key in sorted(span.keys() - keys):
                dataset.leave_out(f"spans.{key}", f"the key {key[:40]!r} of a span")
            span = [span.get(key) for key in keys]
        start, end, kinds, name = _Mark(*span)
        if not as_cell(kinds):
            raise ValueError(span)
        for kind in kinds if isinstance(kinds, list) else [kinds]:
            yield _Mark(int(as_cell(start)), int(as_cell(end)), as_cell(kind), name)


def _record(text: str, marks: list[_Mark], counting: str) -> Record:
    if (spans := _placed(text, marks, counting)) is None:
        raise Skip("a span that does not match its text")
    return Record(text, spans=tuple(sorted(set(spans))))


def _placed(text: str, marks: list[_Mark], counting: str) -> list[NamedSpan] | None:
    """The spans by characters, if they fit the text."""
    sizes = (1 + (counting == "utf-16" and ord(character) > 0xFFFF) for character in text)
    places = {offset: place for place, offset in enumerate(accumulate(sizes, initial=0))}
    spans = []
    for mark in marks:
        start, end = places.get(mark.start, len(text)), places.get(mark.end, 0)
        if start >= end or text[start:end].strip() != str(mark.name or text[start:end]).strip():
            return None
        spans.append((start, end, mark.kind))
    return spans


def _counting(marked: list[tuple[str, str, list[_Mark]]], dataset: Dataset) -> str:
    """A tool that runs in a browser may count an emoji as two. Texts that only one counting fits show which it is."""
    votes: Counter[str] = Counter()
    doubt = ""
    for place, text, marks in marked:
        if max(text) <= "\uffff" or (ways := [_placed(text, marks, one) for one in COUNTINGS])[0] == ways[1]:
            continue
        fitting = [one for one, spans in zip(COUNTINGS, ways, strict=True) if spans and _are_words(text, spans)]
        votes.update(fitting if len(fitting) == 1 else [])
        shown = [[text[start:end] for start, end, _ in spans or []][-3:] for spans in ways]
        doubt = doubt or f"At {place}, --offsets characters gives {shown[0]}, and --offsets utf-16 gives {shown[1]}."
    if not doubt:
        return COUNTINGS[0]
    for counting, count in votes.items():
        if count >= 0.9 * votes.total():
            dataset.remarks.append(f"the entities fit their texts with --offsets {counting}, so that is taken")
            return counting
    raise GlassformerError(
        f"Offsets after an emoji or a rare character may count characters or UTF-16 units. {doubt} Give the right one."
    )


def _are_words(text: str, spans: list[NamedSpan]) -> bool:
    edges = [edge for start, end, _ in spans for edge in (start, end) if edge]
    cuts_a_word = any(joins_word(text[edge - 1], text[edge : edge + 1]) for edge in edges)
    return not cuts_a_word and all(text[start:end] == text[start:end].strip() for start, end, _ in spans)
