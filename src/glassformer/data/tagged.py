"""Sentences with entities: from files with a token and its tag in each row, and from spans in JSON."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from glassformer.data.columns import Wanted, column_number
from glassformer.data.csv_files import Row
from glassformer.data.records import Dataset, NamedSpan, Record, Skip
from glassformer.data.tables import Table, plain_name
from glassformer.errors import GlassformerError
from glassformer.text.script import has_chinese
from glassformer.text.tags import tag_runs

_TAG = re.compile(r"O|[BIMELSU][-_]\S.*", re.IGNORECASE)
_NUMBERED = re.compile(r"\D*\d+")  # "7", "Sentence: 7"
_TOKEN_NAMES = ("word", "words", "token", "tokens", "char", "字", "词")
_TITLE_ROWS = 5
_NEW_DOCUMENT = "-DOCSTART-"


def token_rows(text: str) -> list[Row]:
    """Cells parted by white space or, where that gives no tags, by a comma or a semicolon."""
    lines = text.split("\n")

    def cut(line: str, separator: str) -> list[str]:
        if not separator:
            return re.findall(r"[^ \t]+", line)  # a full-width space is a token
        cells = re.findall(f'(?:^|{separator})("(?:[^"]|"")*"|^{separator}(?={separator}.)|[^{separator}]*)', line)
        return [cell[1:-1].replace('""', '"') if re.fullmatch('".+"', cell) else cell.strip() for cell in cells]

    def tags_found(separator: str) -> int:
        return sum(any(map(_TAG.fullmatch, cut(line, separator)[1:])) for line in lines[:1000])

    separator = max(("", ",", ";"), key=tags_found)
    return [Row(f"line {number}", cut(line, separator)) for number, line in enumerate(lines, start=1)]


def from_token_rows(rows: list[Row], wanted: Wanted, dataset: Dataset) -> Iterator[Record]:
    """A blank row ends a sentence. So does a new number in a column of sentence numbers."""
    tagged = [row for row in rows if any(map(_TAG.fullmatch, row.cells[1:])) and row.cells[0] != _NEW_DOCUMENT]
    if not tagged:
        raise GlassformerError(
            f"{dataset.path} has no tags such as B-PER or O. Give a token and its tag on each line, with a blank "
            "line after each sentence, or JSON with spans."
        )
    width = Counter(len(row.cells) for row in tagged).most_common(1)[0][0]
    above = [row for row in rows[: rows.index(tagged[0])] if any(row.cells) and row.cells[0] != _NEW_DOCUMENT]
    names = above[-1].cells if above and len(above[-1].cells) == width else [""] * width
    table = Table(names, [row for row in tagged[:1000] if len(row.cells) == width])
    tag_columns = [at for at in range(1, width) if any(map(_TAG.fullmatch, table.values(at)))]
    columns = {"text": _token_column(table), "label": tag_columns[-1]}
    columns |= {role: column_number(table, role, name) for role, name in wanted.items()}
    dataset.columns = {role: table.column(number) for role, number in columns.items()}

    def token_and_tag(row: Row) -> tuple[str, str] | None:
        cells = [" ", *row.cells] if len(row.cells) == width - 1 and _TAG.fullmatch(row.cells[-1]) else row.cells
        if len(cells) == width and _TAG.fullmatch(cells[columns["label"]]):
            return cells[columns["text"]] or " ", cells[columns["label"]]
        if row.cells[0].startswith("#") or row.cells == names or row in above[:_TITLE_ROWS]:
            return None
        raise GlassformerError(
            f"{dataset.path} has {' '.join(row.cells)[:40]!r} at {row.place}, where {width} cells with a tag such as "
            f"B-PER or O in column {columns['label']} are expected. Mend that row."
        )

    unspaced = any(has_chinese(row.cells[columns["text"]]) for row in table.rows)
    numbered_by = next((at for at in range(columns["text"]) if _numbers_sentences(table, at)), None)
    for lines in _sentences(rows, numbered_by):
        if pairs := list(filter(None, map(token_and_tag, lines))):
            try:
                yield _from_tokens([token for token, _ in pairs], [tag for _, tag in pairs], unspaced)
            except Skip as reason:
                dataset.skip(reason, lines[0].place)


def _token_column(table: Table) -> int:
    """By its name, else the first that does not just count."""
    filled = [at for at in range(len(table.names)) if table.values(at)]
    named = [at for at in filled if plain_name(table.names[at]) in _TOKEN_NAMES]
    return (named or [at for at in filled[:-1] if not all(map(_NUMBERED.fullmatch, table.values(at)))] or filled)[0]


def _numbers_sentences(table: Table, column: int) -> bool:
    """Each number covers one run of rows: it repeats down them, or stands in the first alone."""
    values = table.values(column)
    return all(map(_NUMBERED.fullmatch, values)) and len(list(groupby(values))) == len(set(values)) < len(table.rows)


def _sentences(rows: list[Row], numbered_by: int | None) -> Iterator[list[Row]]:
    sentence: list[Row] = []
    current = ""
    for row in rows:
        is_gap = not "".join(row.cells).strip() or row.cells[0] == _NEW_DOCUMENT
        number = current if numbered_by is None else "".join(row.cells[numbered_by : numbered_by + 1]) or current
        if is_gap or number != current:
            yield sentence
            sentence, current = [], number
        if not is_gap:
            sentence.append(row)
    yield sentence


def from_item(item: Mapping[str, Any], wanted: Wanted) -> Record:
    """Lists of tokens and tags, or a text with spans."""

    def value(role: str, keys: Sequence[str]) -> Any:
        keys = [str(wanted[role]).lower()] if role in wanted else keys
        return next((item[key] for key in keys if key in item), None)

    text = value("text", ("text", "sentence", "content", "tokens", "words"))
    labels = value("label", ("label", "labels", "entities", "spans", "ner_tags", "tags"))
    if not text:
        raise Skip("no text")
    if isinstance(text, list):
        if not isinstance(labels, list) or len(labels) != len(text) or not all(_TAG.fullmatch(str(x)) for x in labels):
            raise Skip("tokens that lack a tag each, such as B-PER or O")
        return _from_tokens(list(map(str, text)), labels, has_chinese("".join(map(str, text))))
    if labels is None:
        raise Skip("no label")
    try:
        spans = sorted(set(_spans(str(text), labels)))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Skip("spans in no known layout") from error
    return _record(str(text), spans)


def _spans(text: str, labels: Any) -> Iterator[NamedSpan]:
    if isinstance(labels, dict):  # CLUENER: {kind: {name: [[first, last]]}}
        found = [
            (first, last + 1, kind, name)
            for kind, names in labels.items()
            for name, places in names.items()
            for first, last in places
        ]
    else:  # [[start, end, kind]] or [{"start": ..., "end": ..., "label": ...}]
        found = [
            (one["start"], one["end"], one.get("label") or one["type"], one.get("text"))
            if isinstance(one, dict)
            else (*one, None)
            for one in labels
        ]
    for start, end, kind, name in found:
        if not 0 <= start < end <= len(text) or text[start:end] != (name or text[start:end]):
            raise Skip("a span that does not match its text")
        yield start, end, str(kind)


def _from_tokens(tokens: Sequence[str], tags: Sequence[str], unspaced: bool) -> Record:
    """Words are joined by spaces. In Chinese data, only two foreign words are."""
    text, places = "", []
    for before, token in zip(["", *tokens], tokens, strict=False):
        pair = before + token
        if before and (not unspaced or (len(pair) > 2 and pair.isascii())):
            text += " "
        places.append((len(text), len(text) + len(token)))
        text += token
    runs = tag_runs(tag[0].upper() + tag[1:] for tag in tags)
    return _record(text, [(places[words[0]][0], places[words[-1]][1], kind) for kind, words in runs])


def _record(text: str, spans: Sequence[NamedSpan]) -> Record:
    if not text.strip():
        raise Skip("no text")
    return Record(text, spans=tuple(spans))
