"""Any file of records as one table: JSON, a spreadsheet, cells with separators, or fastText's lines."""

import io
import re

from glassformer.data.cells import Row
from glassformer.data.csv_files import SEPARATORS, find_separator, text_rows
from glassformer.data.json_files import JSON_SUFFIXES, json_items, json_table
from glassformer.data.layout import Layout
from glassformer.data.names import KNOWN_NAMES, plain_name
from glassformer.data.records import Dataset
from glassformer.data.spreadsheets import SPREADSHEETS, sheet_rows
from glassformer.data.tables import Table, make_table
from glassformer.data.text_files import read_text
from glassformer.errors import GlassformerError

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def read_content(dataset: Dataset, layout: Layout) -> Table | list[Row] | str:
    """JSON is a table as it stands. A spreadsheet gives its rows, and any other file its text."""
    suffix = dataset.path.suffix.lower()
    if suffix in SPREADSHEETS:
        ignore(dataset, layout, "separator")
        return sheet_rows(dataset, layout.sheet)
    text = read_text(dataset.path)
    if suffix in JSON_SUFFIXES or re.match(r'\s*\[?\s*\{\s*"', text):
        dataset.layout = "JSON"
        ignore(dataset, layout, "sheet", "separator", "header")
        return json_table(json_items(io.StringIO(text), dataset))
    ignore(dataset, layout, "sheet")
    return text


def as_table(content: Table | list[Row] | str, layout: Layout, dataset: Dataset) -> Table:
    if isinstance(content, Table):
        return content
    if isinstance(content, str):
        if layout.separator is None and _is_fasttext(content):
            dataset.layout = "fastText's lines"
            lines = [(number, line) for number, line in enumerate(content.split("\n"), start=1) if line.strip()]
            rows = [(number, [_FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line)]) for number, line in lines]
            return Table(["label", "text"], [Row.of(f"line {number}", values) for number, values in rows])
        separator = _given_separator(layout) or find_separator(content)
        dataset.layout = f"cells parted by {SEPARATORS.get(separator, repr(separator))}" if separator else "one column"
        content = text_rows(re.sub(r"\Asep=.\n", "\n", content), separator or "\t", dataset.path)
    named = {plain_name(name) for name in layout.wanted.values() if isinstance(name, str) and not name.isdecimal()}
    return make_table(content, KNOWN_NAMES | named, layout.header, dataset)


def ignore(dataset: Dataset, layout: Layout, *options: str) -> None:
    """No error, for the same options serve the training file and the validation file."""
    given = [name for name in options if getattr(layout, name) is not None]
    dataset.remarks += [f"--{name} does not apply to this file" for name in given]


def _is_fasttext(text: str) -> bool:
    lines = [line for line in text[:100_000].split("\n") if line.strip()]
    return 2 * sum(_FASTTEXT_LABEL.search(line) is not None for line in lines) > len(lines)


def _given_separator(layout: Layout) -> str | None:
    separator = "\t" if layout.separator in ("tab", r"\t") else layout.separator
    if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
        raise GlassformerError(f"The separator must be one character, or the word tab, not {separator!r}.")
    return separator
