"""Rows of cells from text with separators."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, tee

from glassformer.data.cells import Row, first_rows
from glassformer.data.names import KNOWN_NAMES, plain_name
from glassformer.data.tables import is_number
from glassformer.data.text_files import MOST_BYTES_AT_ONCE, TextFile
from glassformer.errors import GlassformerError
from glassformer.text.script import has_chinese

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
ONE_COLUMN = "\0"  # a separator that no text holds

_FULL_WIDTH = "，；"  # as a Chinese keyboard types them. Prose is full of them, so they count only below a header
_STATED_SEPARATOR = re.compile(r"sep=(.)\n")  # Excel's own way of saying it
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])"[^"]*+(?:""[^"]*+)*+(?:"(?![^\t\n])|\Z)')  # the last may be cut


def text_rows(file: TextFile, separator: str, opening: str) -> Iterator[Row]:
    """`opening` is the beginning of the text. It shows what a row looks like."""
    is_quoted = separator != ONE_COLUMN or file.path.suffix.lower() == ".csv"
    if separator == "\t":
        with file.open() as lines:  # the first quote may come late
            lines.read(len(opening))
            is_quoted = _is_quoted(opening + "".join(first_rows((line for line in lines if '"' in line), len)), "\t")
    first = islice(_split(io.StringIO(opening), separator, is_quoted), 1000)
    familiar = {mark for text, cells in first if cells and "\n" not in text for mark in _marks(cells)}
    with file.open() as lines:
        number = 1
        for text, cells in _split(lines, separator, is_quoted):
            if cells is None or ("\n" in text and _swallows_rows(text, len(cells), separator, familiar)):
                last = number + text.count("\n")
                raise GlassformerError(
                    f'{file.path} has a stray " in the row at line {number}, whose cell runs on to line {last}. Put '
                    "that cell in quotes and double the quotes in it. If it is meant so, save the table as xlsx."
                )
            if number > 1 or not _STATED_SEPARATOR.match(opening):
                yield Row.of(f"line {number}", cells)
            number += text.count("\n") + 1


def find_separator(opening: str, is_table: bool, has_columns: bool) -> str:
    """The one that cuts the most rows into the same number of cells. `is_table` if the file's name says so."""
    if stated := _STATED_SEPARATOR.match(opening):
        return stated[1]
    for mark in _FULL_WIDTH:
        if any(_known_names(line.split(mark)) > 1 for line in opening.split("\n", 10)[:10]):
            return mark
    shares, tables = {ONE_COLUMN: 0.499}, dict[str, list[list[str]]]()  # half of the rows must agree
    for separator in (one for one in SEPARATORS if one in opening):
        rows = tables[separator] = []
        for text, cells in _split(io.StringIO(opening), separator, _is_quoted(opening, separator)):
            if text.replace(separator, "").strip():  # after a stray quote, the lines are taken as they stand
                rows += [cells] if cells else [line.split(separator) for line in text.split("\n")]
        share = max(Counter(len(cells) for cells in rows if len(cells) > 1).values(), default=0) / max(len(rows), 1)
        shares[separator] = 2 * share if separator == "\t" and share >= 0.5 else share  # prose seldom has tabs
    best = max(shares, key=shares.__getitem__)
    if best == "\t" and not is_table and not re.search(r"\S *\t", opening):  # they only indent
        return ONE_COLUMN
    is_sure = has_columns or best in ("\t", ONE_COLUMN)
    return best if is_sure or not _is_prose(tables[best], is_table) else ONE_COLUMN


def _split(lines: Iterable[str], separator: str, is_quoted: bool) -> Iterator[tuple[str, list[str] | None]]:
    """Each row's text, and its cells. They are None where a quote runs over the line's end and encloses no cell."""
    mark = re.escape(separator)
    cell = re.compile(f'{mark}(?: *+"((?:[^"]++|"")*+)" *(?={mark}|\\Z)|([^{mark}]*))')
    # The csv module finds where a row ends. Its cells would lose their leading spaces, and quotes within the text.
    csv.field_size_limit(MOST_BYTES_AT_ONCE)
    to_scan, to_keep = tee(lines)
    reader = csv.reader(to_scan, delimiter=separator, quotechar='"' if is_quoted else None, skipinitialspace=True)
    done = 0
    for _ in reader:
        text = "".join(islice(to_keep, reader.line_num - done)).removesuffix("\n")
        done = reader.line_num
        found = cell.findall(separator + text) if is_quoted else [("", bare) for bare in text.split(separator)]
        is_stray = any("\n" in bare for _, bare in found)
        yield text, None if is_stray else [quoted.replace('""', '"') or bare for quoted, bare in found]


def _is_quoted(text: str, separator: str) -> bool:
    """Spreadsheets quote the cells of a TSV file. In most others, " is a character like any other."""
    if separator != "\t":
        return True
    # Two stray quotes can look like one long cell. Then the lines are regular as they stand.
    is_regular = len({line.count("\t") for line in text.split("\n") if line.strip()}) == 1
    has_long_cells = any("\n" in cell for cell in _QUOTED_TSV_CELL.findall(text))
    return '"' not in _QUOTED_TSV_CELL.sub("", text) and not (is_regular and has_long_cells)


def _marks(cells: list[str]) -> set[tuple[int, int, str]]:
    """What rows have in common: a label, or any number, in the same place among as many cells."""
    return {(len(cells), at, re.sub(r"\d+", "0", cell.strip())) for at, cell in enumerate(cells) if cell.strip()}


def _swallows_rows(text: str, width: int, separator: str, familiar: set[tuple[int, int, str]]) -> bool:
    """Whether most lines of this one row have the marks of rows, or many lines all have the width of rows."""
    lines = [line.split(separator) for line in text.split("\n") if line.strip()]
    like_rows = sum(len(cells) >= width and not familiar.isdisjoint(_marks(cells)) for cells in lines if len(cells) > 1)
    is_regular = width > 1 and all(len(cells) == width for cells in lines) and f"{separator} " not in text
    return (like_rows > 1 and 2 * like_rows > len(lines)) or (is_regular and len(lines) > 4)


def _is_prose(rows: list[list[str]], is_table: bool) -> bool:
    """Sentences have commas too. A table has a header, or a column of numbers, labels or another script."""
    parted = [cells for cells in rows if len(cells) > 1]
    if any(_known_names(cells) >= (1 if is_table else 2) for cells in parted[:3]):  # "No, thanks" has one
        return False
    is_spaced = 2 * sum(cells[1].startswith(" ") for cells in parted) > len(parted)
    columns = [[cells[at].strip() for cells in parted] for at in (0, -1)]
    if any(sum(map(is_number, column[1:])) > 0.8 * (len(column) - 1) for column in columns):
        return False
    distinct = parted if is_table else {*map(tuple, parted)}
    for column in columns[is_spaced:]:  # many sentences begin with "Yes," or "Well,"
        are_words = all(len(cell.split()) <= 3 and not cell.endswith((*".!?。！？",)) for cell in column)
        if are_words and 0 < len(set(column) - {""}) <= 0.75 * (len(distinct) - column.count("")):
            return False
    if sum(has_chinese(first) != has_chinese(last) for first, last in zip(*columns, strict=True)) > 0.8 * len(parted):
        return False
    return is_spaced or not is_table or _known_names(rows[0]) > 0


def _known_names(cells: list[str]) -> int:
    return sum(plain_name(cell) in KNOWN_NAMES for cell in cells) * all(len(cell.split()) <= 3 for cell in cells)
