"""Rows of cells from text with separators."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, tee
from pathlib import Path
from typing import Literal

from glassformer.data.cells import Row
from glassformer.data.names import KNOWN_NAMES, plain_name
from glassformer.data.text_files import MOST_BYTES_AT_ONCE, TextFile
from glassformer.errors import GlassformerError

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}

FULL_WIDTH = "，；"  # as a Chinese keyboard types them. Prose is full of them, so they count only below a header

STATED_SEPARATOR = re.compile(r"\Asep=(.)\n")  # Excel's own way of saying it

_BLOCK_ROWS = 1000
_SAMPLE_CHARACTERS = 200_000
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])"[^"]*+(?:""[^"]*+)*+"(?![^\t\n])')


def text_rows(text: str, separator: str, path: Path, first_line: int = 1, is_quoted: bool | None = None) -> list[Row]:
    if separator == "\t" and not (_is_quoted_tsv([text]) if is_quoted is None else is_quoted):
        lines = enumerate(text.removesuffix("\n").split("\n"), start=first_line)
        return [Row.of(f"line {number}", line.split("\t")) for number, line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    # Spaces around a quoted cell are no fault, though the strict reader would take them for one.
    edge = re.escape(separator) + "\n"
    text = re.sub(f'(?<![^{edge}]) *("[^"]*+(?:""[^"]*+)*+") *(?![^{edge}])', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    rows, start = [], first_line
    try:
        for cells in reader:
            rows.append(Row.of(f"line {start}", cells))
            start = reader.line_num + first_line
    except csv.Error as error:
        raise GlassformerError(
            f'{path} has a stray " in the row at line {start}. Put that cell in quotes and double the quotes in it.'
        ) from error
    return rows


def streamed_rows(file: TextFile, separator: str) -> Callable[[], Iterator[Row]]:
    """What gives the rows of `text_rows`, as often as it is called, with only a block of them in memory."""
    is_quoted = separator != "\t" or _is_quoted_tsv(block for _, block in _blocks(file, separator))

    def rows() -> Iterator[Row]:
        for line, block in _blocks(file, separator):
            yield from text_rows(block, separator, file.path, line, is_quoted)

    return rows


def _blocks(file: TextFile, separator: str) -> Iterator[tuple[int, str]]:
    """Each with its first line's number. None ends inside a quoted cell."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_BYTES_AT_ONCE))
    with file.open() as lines:
        skipped = bool(STATED_SEPARATOR.match(first := lines.readline()))
        to_parse, to_keep = tee(chain([] if skipped else [first], lines))
        reader, done = csv.reader(to_parse, delimiter=separator, skipinitialspace=True), 0
        while list(islice(reader, _BLOCK_ROWS)):
            yield 1 + skipped + done, "".join(islice(to_keep, reader.line_num - done))
            done = reader.line_num


def find_separator(text: str) -> str | None:
    """The one that cuts the most rows into the same number of cells. None for a single column."""
    if stated := STATED_SEPARATOR.match(text):
        return stated[1]
    sample = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    for line in sample.split("\n", 10)[:10]:
        for mark in FULL_WIDTH:
            if sum(plain_name(cell) in KNOWN_NAMES for cell in line.split(mark)) > 1:
                return mark
    csv.field_size_limit(max(csv.field_size_limit(), len(sample)))

    def regularity(separator: str) -> float:
        quoting: Literal[0, 3] = (
            csv.QUOTE_NONE if separator == "\t" and not _is_quoted_tsv([text]) else csv.QUOTE_MINIMAL
        )
        rows = csv.reader(io.StringIO(sample), delimiter=separator, quoting=quoting, skipinitialspace=True)
        widths = Counter(len(cells) for cells in rows if "".join(cells).strip())
        share = max((count for width, count in widths.items() if width > 1), default=0) / max(widths.total(), 1)
        return 2 * share if separator == "\t" and share >= 0.5 else share  # prose has commas, but seldom tabs

    shares = {separator: regularity(separator) for separator in SEPARATORS if separator in sample}
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] >= 0.5 else None


def _is_quoted_tsv(blocks: Iterable[str]) -> bool:
    """Spreadsheets quote the cells of a TSV file. In most others, " is a character like any other."""
    has_quotes, swallows_lines, widths = False, False, set()
    for text in blocks:
        if '"' in text and '"' in _QUOTED_TSV_CELL.sub("", text):
            return False
        has_quotes |= '"' in text
        swallows_lines |= any("\n" in cell for cell in _QUOTED_TSV_CELL.findall(text))
        widths |= {line.count("\t") for line in text.split("\n") if line.strip()}
    # Two stray quotes can look like one long cell. Then the lines are regular as they stand.
    return has_quotes and (not swallows_lines or len(widths) > 1)
