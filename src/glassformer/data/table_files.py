"""Any file of records as one table: JSON, a spreadsheet, cells with separators, or fastText's lines."""

import io
import re
from collections.abc import Iterable, Iterator

from glassformer.data.cells import Row
from glassformer.data.csv_files import SEPARATORS, STATED_SEPARATOR, find_separator, text_rows
from glassformer.data.json_files import JSON_SUFFIXES, json_items, json_table
from glassformer.data.layout import Layout
from glassformer.data.names import KNOWN_NAMES, plain_name
from glassformer.data.records import Dataset
from glassformer.data.spreadsheets import SPREADSHEETS, sheet_rows
from glassformer.data.tables import Table, make_table
from glassformer.data.text_files import read_text
from glassformer.errors import GlassformerError

FASTTEXT_NAMES = ["label", "text"]
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def read_content(dataset: Dataset, layout: Layout) -> Table | list[Row] | str:
    """JSON is a table as it stands. A spreadsheet gives its rows, and any other file its text."""
    suffix = dataset.path.suffix.lower()
    if suffix in SPREADSHEETS:
        ignore(dataset, layout, "separator")
        return sheet_rows(dataset, layout.sheet)
    text = read_text(dataset.path)
    return json_table(json_items(io.StringIO(text), dataset)) if holds_json(text, layout, dataset) else text


def holds_json(text: str, layout: Layout, dataset: Dataset) -> bool:
    """The text's beginning is enough."""
    if dataset.path.suffix.lower() in JSON_SUFFIXES or re.match(r'\s*\[?\s*\{\s*"', text):
        dataset.layout = "JSON"
        ignore(dataset, layout, "sheet", "separator", "header")
        return True
    ignore(dataset, layout, "sheet")
    return False


def as_table(content: Table | list[Row] | str, layout: Layout, dataset: Dataset) -> Table:
    if isinstance(content, Table):
        return content
    if isinstance(content, str):
        if is_fasttext(content, layout, dataset):
            return Table(FASTTEXT_NAMES, [*fasttext_rows(content.split("\n"))])
        separator = choose_separator(content, layout, dataset)
        content = text_rows(STATED_SEPARATOR.sub("\n", content), separator, dataset.path)
    named = {plain_name(name) for name in layout.wanted.values() if isinstance(name, str) and not name.isdecimal()}
    return make_table(content, KNOWN_NAMES | named, layout.header, dataset)


def ignore(dataset: Dataset, layout: Layout, *options: str) -> None:
    """No error, for the same options serve the training file and the validation file."""
    given = [name for name in options if getattr(layout, name) is not None]
    dataset.remarks += [f"--{name} does not apply to this file" for name in given]


def is_fasttext(text: str, layout: Layout, dataset: Dataset) -> bool:
    lines = [line for line in text[:100_000].split("\n") if line.strip() and layout.separator is None]
    if found := 2 * sum(_FASTTEXT_LABEL.search(line) is not None for line in lines) > len(lines):
        dataset.layout = "fastText's lines"
    return found


def fasttext_rows(lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield Row.of(f"line {number}", [_FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line).strip()])


def choose_separator(text: str, layout: Layout, dataset: Dataset) -> str:
    """A single column is read as if tabs parted it."""
    separator = _given_separator(layout) or find_separator(text)
    dataset.layout = f"cells parted by {SEPARATORS.get(separator, repr(separator))}" if separator else "one column"
    return separator or "\t"


def _given_separator(layout: Layout) -> str | None:
    separator = "\t" if layout.separator in ("tab", r"\t") else layout.separator
    if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
        raise GlassformerError(f"The separator must be one character, or the word tab, not {separator!r}.")
    return separator
