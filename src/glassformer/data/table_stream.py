"""A table whose rows are to be answered. They pass a few at a time, each as the user has it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from glassformer.data.cells import MOST_COLUMNS, Row, by_name, check_shape
from glassformer.data.columns import choose_columns
from glassformer.data.csv_files import streamed_rows
from glassformer.data.datasets import naming
from glassformer.data.json_files import flattened, json_records, json_table
from glassformer.data.labels import pair_or_text
from glassformer.data.layout import Layout
from glassformer.data.names import KNOWN_NAMES, plain_name
from glassformer.data.records import Dataset, Skip
from glassformer.data.spreadsheets import SPREADSHEETS
from glassformer.data.table_files import (
    FASTTEXT_NAMES,
    as_table,
    choose_separator,
    fasttext_rows,
    holds_json,
    is_fasttext,
    read_content,
)
from glassformer.data.table_output import ABSENT
from glassformer.data.tables import Table, under
from glassformer.data.text_files import TextFile, accessing
from glassformer.errors import GlassformerError
from glassformer.text.pairs import Pair

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 2000, 400_000  # that show the layout


class Entry(NamedTuple):
    kind: Literal["record", "header", "other"]  # the last is a title or a blank row
    values: Sequence[Any]  # one for each of the table's names
    row: Row | None = None  # of a record that fits the table
    problem: str = ""  # of one that does not


class TableStream:
    """Making one reads the file through once, so that a fault in it shows before any work is done."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.dataset, self._layout, self._keys = Dataset(path), layout, dict[str, None]()
        with accessing(path):
            path.stat()
        if not path.is_file():
            raise GlassformerError(f"A table is read twice, so it must be a file, and {path} is none. Save it as one.")
        with naming(path):
            self._rows, self.sample = self._open()
            if not self.sample.rows:
                raise GlassformerError(f"{path} has no rows to answer. Give a file with one record in each row.")
            self.height = self.longest = width = 0
            for row in self._rows():
                self.height, width = self.height + 1, max(width, len(row.values))
                self.longest = max(self.longest, *(len(str(value)) for value in row.values), 0)
                check_shape(1, width := max(width, len(self._keys)), str(path))
        self.width, self._columns = width, dict[str, int]()

    def choose(self, pairs: bool = False, may_guess: bool = False) -> None:
        """The text's column and, with `pairs`, perhaps a second one."""
        table, wanted = self.sample, self._layout.wanted
        with naming(self.dataset.path):
            self._columns = choose_columns(table, "lm", pair_or_text(table, wanted, may_guess) if pairs else wanted)
        self.dataset.columns = {role: table.column(number) for role, number in self._columns.items()}

    def describe(self) -> str:
        lines = [f"{self.dataset.path}: {self.dataset.layout}"]
        lines += [f"{role}: {column}" for role, column in self.dataset.columns.items()]
        return "\n  ".join([*lines, *self.dataset.remarks, *self.dataset.losses()])

    def some_texts(self) -> list[str]:
        """Enough to tell their language."""
        return [text[:1000] for text in self.sample.values(self._columns["text"])]

    @property
    def names(self) -> list[str]:
        """A different one for each value."""
        given = [*self._keys] or self.sample.names
        unnamed = {number: role for role, number in self._columns.items()}
        names = ((given[at:][:1] or [""])[0] or unnamed.get(at, f"column {at}") for at in range(self.width))
        return [*by_name((name, None) for name in names)]

    def entries(self) -> Iterator[Entry]:
        header, names = self.sample.header, self.sample.names
        if header is None:
            yield Entry("header", self.names)
        for row in self._rows():
            values = [*row.values, *[ABSENT] * (self.width - len(row.values))]
            if header or not (any(row.cells) or self._keys):
                yield Entry("header" if row.place == header else "other", values)
                header = None if row.place == header else header
                continue
            try:
                yield Entry("record", values, under(names, row._replace(values=())))
            except Skip as reason:
                yield Entry("record", values, problem=str(reason) if any(row.cells) or any(names) else "")

    def text(self, row: Row) -> str | Pair:
        text, *second = (
            self.sample.cell(row, self._columns[role]) for role in ("text", "second") if role in self._columns
        )
        return Pair(text, *second) if second else text

    def _open(self) -> tuple[Callable[[], Iterator[Row]], Table]:
        """What gives all the rows, and a table of the first."""
        dataset, layout = self.dataset, self._layout
        if dataset.path.suffix.lower() in SPREADSHEETS:
            sheet = read_content(dataset, layout)
            assert isinstance(sheet, list)
            return lambda: map(_as_typed, sheet), self._first(lambda: iter(sheet))
        with (file := TextFile(dataset.path)).open() as lines:
            opening = lines.read(_SAMPLE_CHARACTERS)
        if holds_json(opening, layout, dataset):
            return self._open_json(file)
        if is_fasttext(opening, layout, dataset):

            def labelled() -> Iterator[Row]:
                with file.open() as lines:
                    yield from (row._replace(values=row.cells) for row in fasttext_rows(lines))

            return labelled, Table(FASTTEXT_NAMES, [*islice(labelled(), _SAMPLE_ROWS)])
        if (rows := self._prose(file, opening)) is None:
            rows = streamed_rows(file, choose_separator(opening, layout, dataset))
        return rows, self._first(rows)

    def _prose(self, file: TextFile, opening: str) -> Callable[[], Iterator[Row]] | None:
        """Commas in plain lines part no cells: in a text file with no header, or below a header of one name."""
        first = [line for line in opening.split("\n", 20)[:20] if line.strip()]
        scratch, suffix = Dataset(file.path), file.path.suffix.lower()
        if (
            self._layout.separator
            or not first
            or (separator := choose_separator(opening, self._layout, scratch)) == "\t"
        ):
            return None
        has_header = any(
            plain_name(cell.strip('"')) in KNOWN_NAMES
            for line in first
            if separator in line
            for cell in line.split(separator)
        )
        is_plain = suffix not in (".csv", ".tsv") and not self._layout.wanted
        if has_header or not (is_plain or plain_name(first[0]) in KNOWN_NAMES):
            return None
        self.dataset.layout = "one column"
        return streamed_rows(file, "\t")

    def _open_json(self, file: TextFile) -> tuple[Callable[[], Iterator[Row]], Table]:
        def records() -> Iterator[tuple[str, dict[str, Any]]]:
            with file.open() as lines:
                yield from json_records(lines, self.dataset)

        def rows() -> Iterator[Row]:
            for place, record in records():
                self._keys |= dict.fromkeys(islice(record, MOST_COLUMNS + 1))
                cells = Row.of(place, [*map(flattened(record).get, sample.names)]).cells
                yield Row(place, cells, [record.get(key, ABSENT) for key in self._keys])

        sample = json_table((place, flattened(record)) for place, record in islice(records(), _SAMPLE_ROWS))
        return rows, sample

    def _first(self, rows: Callable[[], Iterator[Row]]) -> Table:
        first = [*islice((row for row in rows() if any(row.cells)), _SAMPLE_ROWS)]
        table = as_table(first, self._layout, scratch := replace(self.dataset, skipped={}, unused={}))
        self.dataset.layout = scratch.layout
        return table


def _as_typed(row: Row) -> Row:
    """A spreadsheet keeps 3 as 3.0."""
    whole = (int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 1e15 else x for x in row.values)
    return row._replace(values=[*whole])
