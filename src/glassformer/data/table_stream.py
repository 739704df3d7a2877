"""A table whose rows are to be answered. They pass a few at a time, each as the user has it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from stat import S_ISREG
from typing import Any, Literal, NamedTuple

from glassformer.data.cells import MOST_COLUMNS, Row, by_name, check_shape
from glassformer.data.columns import choose_columns
from glassformer.data.csv_files import streamed_rows
from glassformer.data.datasets import naming
from glassformer.data.json_files import flattened, json_records, json_table
from glassformer.data.labels import pair_or_text
from glassformer.data.layout import Layout
from glassformer.data.names import KNOWN_NAMES, NAMES, plain_name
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
_NO_SEPARATOR = "\x1f"  # for a CSV file of one column, whose quotes still count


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
            is_file = str(path) != "-" and S_ISREG(path.stat().st_mode)
        if not is_file:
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

    def choose(self, *, pair: bool = False, source: bool = False) -> None:
        """The text's column; for a `pair`, perhaps a second one. A `source` may be named as for translate."""
        table, wanted = self.sample, self._layout.wanted
        if source and not wanted and (named := table.named(NAMES["source"][0].split())):
            is_doubtful = table.named(["text"]) and not table.named(NAMES["target"][0].split())  # it may be an origin
            wanted = wanted if is_doubtful else {"text": named[0]}
        with naming(self.dataset.path):
            self._columns = choose_columns(table, "lm", pair_or_text(table, wanted, True) if pair else wanted)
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
                yield Entry("record", values, problem=str(reason) if any(row.cells) else "")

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
        if self._parts_cells(opening, separator := choose_separator(opening, layout, dataset)):
            rows = streamed_rows(file, separator)
        else:
            dataset.layout = "one column"
            rows = (
                streamed_rows(file, _NO_SEPARATOR) if dataset.path.suffix.lower() == ".csv" else partial(_lines, file)
            )
        return rows, self._first(rows)

    def _parts_cells(self, opening: str, separator: str) -> bool:
        """Or else each line is one text, commas and all."""
        lines = [line for line in opening.split("\n", 1000)[:1000] if line.strip()]
        rows = [line.split(separator) for line in lines if separator in line]
        if self._layout.separator or {*map(str, self._layout.wanted.values())} - {"0", *map(str.strip, lines[:1])}:
            return True
        if separator == "\t" or not rows:
            return 2 * len(rows) >= len(lines)
        if any(map(_is_header, rows[:3])):
            return True
        is_prose = 2 * sum(cells[1].startswith(" ") for cells in rows) > len(rows) or _is_header(lines[:1])
        return self.dataset.path.suffix.lower() in (".csv", ".tsv") and not is_prose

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
        above = next((at for at, row in enumerate(first) if row.place == table.header), 0)
        if len(table.names) == 1 and above > 1:  # among plain lines, a word such as "Comment" is one of the texts
            return as_table(first, replace(self._layout, header=False), self.dataset)
        self.dataset.layout = scratch.layout
        if above:
            self.dataset.remarks.append(f"rows above the header, taken for a title: {above} (see --no-header)")
        if table.header and (width := len(first[above].cells)) < len(table.names):  # the rest are ends of texts
            return replace(table, names=table.names[:width])
        return table


def _lines(file: TextFile) -> Iterator[Row]:
    with file.open() as lines:
        yield from (Row.of(f"line {number}", [line.removesuffix("\n")]) for number, line in enumerate(lines, start=1))


def _is_header(cells: list[str]) -> bool:
    names = [cell.strip('" ') for cell in cells]
    return all(len(name.split()) <= 3 for name in names) and any(plain_name(name) in KNOWN_NAMES for name in names)


def _as_typed(row: Row) -> Row:
    """A spreadsheet keeps 3 as 3.0."""
    whole = (int(x) if isinstance(x, float) and x.is_integer() and abs(x) <= 2**53 else x for x in row.values)
    return row._replace(values=[*whole])
