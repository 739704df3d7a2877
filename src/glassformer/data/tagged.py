"""Sentences with entities: from files with a token and its tag in each row."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean

from glassformer.data.cells import Row
from glassformer.data.columns import column_number
from glassformer.data.layout import Wanted
from glassformer.data.names import TOKEN_NAMES, plain_name
from glassformer.data.records import Dataset, Record, Skip
from glassformer.data.tables import Table
from glassformer.errors import GlassformerError
from glassformer.text.script import has_chinese
from glassformer.text.tags import tag_runs

TAG = re.compile(r"O|[BIMELSU][-_]\S.*", re.IGNORECASE)
_NUMBERED = re.compile(r"\D*\d+")  # "7", "Sentence: 7"
_PLACED = re.compile(r"(.)\d+")  # a character, and its place in its word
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
        return sum(any(map(TAG.fullmatch, cut(line, separator)[1:])) for line in lines[:1000])

    separator = max(("", ",", ";"), key=tags_found)
    return [Row(f"line {number}", cut(line, separator)) for number, line in enumerate(lines, start=1)]


def from_token_rows(rows: list[Row], wanted: Wanted, dataset: Dataset) -> list[Record]:
    """A blank row ends a sentence. So does a new number in a column of sentence numbers."""
    tagged = [row for row in rows if any(map(TAG.fullmatch, row.cells[1:])) and row.cells[0] != _NEW_DOCUMENT]
    if not tagged:
        raise GlassformerError(
            f"{dataset.path} has no tags such as B-PER or O. Give a token and its tag on each line, with a blank "
            "line after each sentence, or JSON with spans."
        )
    width = Counter(len(row.cells) for row in tagged).most_common(1)[0][0]
    above = [row for row in rows[: rows.index(tagged[0])] if any(row.cells) and row.cells[0] != _NEW_DOCUMENT]
    names = above[-1].cells if above and len(above[-1].cells) == width else [""] * width
    table = Table(names, [row for row in tagged[:1000] if len(row.cells) == width])
    tag_columns = [at for at in range(1, width) if any(map(TAG.fullmatch, table.values(at)))]
    columns = {"text": _token_column(table), "label": tag_columns[-1]}
    columns |= {role: column_number(table, role, name) for role, name in wanted.items()}
    numbered_by = next((at for at in range(columns["text"]) if _numbers_sentences(table, at)), None)
    table.account(dataset, columns, [] if numbered_by is None else [numbered_by])
    tokens = [row.cells[columns["text"]] for row in table.rows]
    unspaced = any(map(has_chinese, tokens))
    if are_placed := unspaced and fmean(_PLACED.fullmatch(token) is not None for token in tokens) > 0.9:
        dataset.leave_out("digits", "the number after each character, which gives its place in a word")

    def token_and_tag(row: Row) -> tuple[str, str] | None:
        cells = [" ", *row.cells] if len(row.cells) == width - 1 and TAG.fullmatch(row.cells[-1]) else row.cells
        if len(cells) == width and TAG.fullmatch(cells[columns["label"]]):
            token = cells[columns["text"]] or " "
            return placed[1] if are_placed and (placed := _PLACED.fullmatch(token)) else token, cells[columns["label"]]
        if row.cells[0].startswith("#") or row.cells == names or row in above[:_TITLE_ROWS]:
            if row.cells != names:
                dataset.leave_out("comments", f"titles and comments, the first at {row.place}")
            return None
        raise GlassformerError(
            f"{dataset.path} has {' '.join(row.cells)[:40]!r} at {row.place}, where {width} cells with a tag such as "
            f"B-PER or O in column {columns['label']} are expected. Mend that row."
        )

    sentences = [(lines, list(filter(None, map(token_and_tag, lines)))) for lines in _sentences(rows, numbered_by)]
    filled = ((lines[0].place, pairs) for lines, pairs in sentences if pairs)
    return dataset.usable(filled, lambda pairs: from_tokens(pairs, unspaced))


def _token_column(table: Table) -> int:
    """By its name, else the first that does not just count."""
    filled = [at for at in range(len(table.names)) if table.values(at)]
    named = [at for at in filled if plain_name(table.names[at]) in TOKEN_NAMES]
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


def from_tokens(tagged: Sequence[tuple[str, str]], unspaced: bool) -> Record:
    """Words are joined by spaces. In Chinese data, only two foreign words are."""
    tokens, tags = zip(*tagged, strict=True)
    text, places = "", []
    for before, token in zip(["", *tokens], tokens, strict=False):
        pair = before + token
        if before and (not unspaced or (len(pair) > 2 and pair.isascii())):
            text += " "
        places.append((len(text), len(text) + len(token)))
        text += token
    runs = tag_runs(tag[0].upper() + tag[1:] for tag in tags)
    if not text.strip():
        raise Skip("no text")
    return Record(text, spans=tuple((places[words[0]][0], places[words[-1]][1], kind) for kind, words in runs))
