"""The one reader of tables: JSON, Parquet, a spreadsheet, cells with separators, or fastText's lines.

A file's first rows show how it is laid out. All its rows then pass one at a time, as often as they are needed.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from glassformer.data import label_studio
from glassformer.data.cells import Row, check_shape, first_rows
from glassformer.data.csv_files import ONE_COLUMN, SEPARATORS, find_separator, text_rows
from glassformer.data.json_files import JSON_SUFFIXES, Item, flattened, json_records, json_table
from glassformer.data.layout import Layout
from glassformer.data.records import Dataset, Skip
from glassformer.data.spreadsheets import SPREADSHEETS, Sheet
from glassformer.data.tables import Table, find_layout, under
from glassformer.data.text_files import TextFile, accessing
from glassformer.errors import GlassformerError, blaming

TABLE_SUFFIXES = (*SPREADSHEETS, *JSON_SUFFIXES, ".parquet", ".csv", ".tsv")
ABSENT: Any = ...  # where a row has no cell, or a record no key

_OPENING_CHARACTERS = 200_000
_JSON_OPENING = re.compile(r'\s*+\[?\s*\{\s*"')
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


class Entry(NamedTuple):
    kind: Literal["record", "header", "other"]  # the last is a title or a blank row
    place: str
    values: Sequence[Any]  # as the file has them
    row: Row | None = None  # of a record that fits the table
    problem: str = ""  # of one that does not


class TableFile:
    """It holds either `records`, which name their own columns, or `rows`. `text` is the file, if it is open already."""

    def __init__(self, dataset: Dataset, layout: Layout, text: TextFile | None = None) -> None:
        self.dataset, self.layout, self.text = dataset, layout, text
        self.sheet: Sheet | None = None
        self.records: Callable[[], Iterator[Item]] | None = None
        self.rows: Callable[[], Iterator[Row]] = lambda: iter(())
        self.keys: dict[str, None] = {}  # of the records that have passed
        if (suffix := dataset.path.suffix.lower()) in SPREADSHEETS:
            self.sheet = Sheet(dataset, layout.sheet)
            self.rows = self.sheet.rows
        elif suffix == ".parquet":
            dataset.layout, self.records = "Parquet", self._parquet_records
        else:
            self.text = text or TextFile(dataset.path, layout.encoding)
            self._open_text(self.text)
        idle = ["sheet", "separator", "header"] if self.records else ["separator"] if self.sheet else ["sheet"]
        layout.ignore(dataset, *idle, *([] if self.text else ["encoding"]))

    @cached_property
    def sample(self) -> Table:
        """The columns, and the first records."""
        if self.records:
            return json_table(first_rows(self.items(), lambda item: len(str(item))))
        first = first_rows((row for row in self.rows() if any(row.cells)), lambda row: sum(map(len, row.cells)))
        return find_layout(first, self.layout, self.dataset)

    @property
    def holds_lines(self) -> bool:
        """Whether each line is a text, with nothing to say that the file is a table."""
        is_named = self.dataset.path.suffix.lower() in TABLE_SUFFIXES or not self.layout.is_unsaid
        return not is_named and self.dataset.layout.startswith("one column")

    def items(self) -> Iterator[Item]:
        for place, record in self.records() if self.records else ():
            yield from ((place, flattened(one)) for one in label_studio.records(record, self.dataset))

    def entries(self) -> Iterator[Entry]:
        """Every row of the file, in its order."""
        names, header = self.sample.names, self.sample.header
        for place, record in self.records() if self.records else ():
            self.keys |= dict.fromkeys(record)
            check_shape(1, len(self.keys), str(self.dataset.path))
            row = Row.of(place, [*map(flattened(record).get, names)])
            yield Entry("record", place, [record.get(key, ABSENT) for key in self.keys], row)
        for row in self.rows():
            if header or not any(row.cells):
                yield Entry("header" if row.place == header else "other", row.place, row.values)
                header = None if row.place == header else header
                continue
            try:
                yield Entry("record", row.place, row.values, under(names, row))
            except Skip as reason:
                yield Entry("record", row.place, row.values, problem=str(reason))

    def whole(self) -> Table:
        """All the records, to learn from. Rows that do not fit are noted as skipped."""
        if self.records:
            return json_table(self.items())
        dataset, rows, width = self.dataset, [], len(self.sample.names)
        for entry in self.entries():
            if entry.row:
                rows.append(entry.row)
                check_shape(len(rows), width, str(dataset.path))
            elif entry.problem:
                dataset.skip(entry.problem, entry.place)
        if len(too_wide := dataset.skipped.get(f"more than {width} cells", [])) > max(2, len(rows) / 9):
            raise GlassformerError(
                f"{len(too_wide)} rows of {dataset.path} have more than {width} cells, the first at {too_wide[0]}. Put "
                "quotes around texts that hold the separator, give each column a name, or give --separator."
            )
        return Table(self.sample.names, rows, self.sample.header)

    def _open_text(self, file: TextFile) -> None:
        dataset, layout = self.dataset, self.layout
        with file.open() as text:
            opening = text.read(_OPENING_CHARACTERS) + text.readline(20 * _OPENING_CHARACTERS)
        lines = [line for line in opening.split("\n") if line.strip()]
        if dataset.path.suffix.lower() in JSON_SUFFIXES or (not layout.separator and _JSON_OPENING.match(opening)):
            dataset.layout, self.records = "JSON", partial(json_records, file, dataset)
        elif not layout.separator and 2 * sum(bool(_FASTTEXT_LABEL.search(line)) for line in lines) > len(lines):
            dataset.layout, self.records = "fastText's lines", partial(_fasttext_records, file)
        else:
            # A flag that names a column other than the only one says that there are several.
            has_columns = bool({*map(str, layout.wanted.values())} - {"0", *map(str.strip, lines[:1])})
            is_table = dataset.path.suffix.lower() in TABLE_SUFFIXES
            separator = layout.given_separator or find_separator(opening, is_table, has_columns)
            parted = f"cells parted by {SEPARATORS.get(separator, repr(separator))}"
            dataset.layout = "one column" if separator == ONE_COLUMN else parted
            self.rows = partial(text_rows, file, separator, opening)

    def _parquet_records(self) -> Iterator[Item]:
        from arro3.io import read_parquet

        path = self.dataset.path
        with blaming(f"{path} is not readable as Parquet", "Fetch it again."), accessing(path), path.open("rb") as file:
            batches = read_parquet(file, batch_size=64)
            records = (record for batch in batches for record in batch.to_struct_array().to_pylist())
            for number, record in enumerate(records, start=1):  # as JSON would hold it: dates and bytes are text
                yield f"record {number}", json.loads(json.dumps(record, default=_as_text))


def _as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _fasttext_records(file: TextFile) -> Iterator[Item]:
    with file.open() as lines:
        for number, line in ((number, line) for number, line in enumerate(lines, start=1) if line.strip()):
            labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line).strip()
            yield f"line {number}", {"label": labels[0] if len(labels) == 1 else labels, "text": text}
