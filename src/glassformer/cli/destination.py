"""Where a table's rows go with their answers: to the screen, to a new file, or into a copy of the user's workbook."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glassformer.cli.output import print_json, printable
from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.data.table_files import Entry
    from glassformer.data.table_output import Write
    from glassformer.data.table_stream import TableStream

_WORKBOOKS = (".xlsx", ".xlsm")


def check_destination(path: Path, source: Path) -> None:
    from glassformer.data.table_output import check_output, check_place

    if source.suffix.lower() != ".xlsm" or path.suffix.lower() not in _WORKBOOKS:
        check_output(path, source)
    elif path.suffix.lower() == ".xlsx":
        raise GlassformerError(f"A copy of {source.name} keeps its macros, so its name must end in .xlsm too.")
    check_place(path, source)


class Destination:
    """`added` names the new columns. With no `path` the rows are printed."""

    def __init__(self, table: "TableStream", added: list[str], path: Path | None, as_json: bool) -> None:
        from glassformer.data.hidden_cells import hidden_in
        from glassformer.data.table_output import holds_records_only
        from glassformer.data.workbook_copy import WorkbookCopy, can_copy

        self._table, self._added, self._path = table, added, path
        self._is_workbook = path is not None and path.suffix.lower() in _WORKBOOKS
        self._is_json = holds_records_only(path) if path else as_json
        self._hidden_rows, self._hidden_columns = set[str](), set[int]()
        self._copy = None
        sheet, dataset = table.file.sheet, table.dataset
        if sheet is None:
            return
        hidden = hidden_in(dataset.path, sheet.number)
        if self._is_workbook and can_copy(dataset.path):
            self._copy = WorkbookCopy(table, added, hidden.columns)
            columns = ", ".join(f"{letter} ({name})" for letter, name in zip(self._copy.letters, added, strict=True))
            dataset.remarks.append(f"a copy of the workbook gets the columns {columns}")
        else:
            self._hidden_rows = {f"row {row + 1}" for row in hidden.rows if row < table.height}
            self._hidden_rows.discard(table.file.sample.header or "")
            self._hidden_columns = {column for column in hidden.columns if column < table.width}
            if self._hidden_rows or self._hidden_columns:
                counts = f"{len(self._hidden_rows):,} of the rows and {len(self._hidden_columns):,} of the columns"
                dataset.remarks.append(f"left out, since they are hidden in the sheet: {counts}")
            if self._is_workbook:
                dataset.remarks.append("only this sheet's values are copied. Save the file as xlsx to keep all of it")

    def entries(self) -> Iterator["Entry"]:
        for entry in self._table.entries():
            is_left_out = entry.place in self._hidden_rows or (self._is_json and entry.kind != "record")
            # A header of ours would move the user's rows down, from under the formulas that point at them.
            if not is_left_out and (entry.place or not self._copy):
                yield entry

    def fitted(self, answers: list[Any] | None, notes: list[str]) -> tuple[list[Any] | None, list[str]]:
        """In a workbook, an answer that no cell can hold gives way to a note."""
        from glassformer.data.table_output import CELL_CHARACTERS, fits_a_cell

        if not self._is_workbook or answers is None or all(map(fits_a_cell, answers)):
            return answers, notes
        names = ", ".join(repr(name) for name, one in zip(self._added, answers, strict=False) if not fits_a_cell(one))
        note = f"with {names} left out, as a cell holds {CELL_CHARACTERS:,} characters (.csv and .jsonl hold more)"
        kept = [one if fits_a_cell(one) else None for one in answers]
        return kept if any(one is not None for one in kept) else None, [*notes, note]

    @contextmanager
    def writing(self) -> Iterator[Callable[["Entry", Sequence[Any]], None]]:
        """What this gives takes each of the entries, and the values of the new columns."""
        if self._copy and self._path:
            with self._copy.writing(self._path) as add:
                yield lambda _, answers: add(answers)
        else:
            with self._writing_rows([*self._shown(self._table.names), *self._added]) as write:
                yield lambda entry, answers: write([*self._shown(entry.values), *answers])

    @contextmanager
    def _writing_rows(self, names: list[str]) -> Iterator["Write"]:
        from glassformer.data.table_output import as_record, as_text, writing

        if self._path:
            with writing(self._path, names) as write:
                yield write
        elif self._is_json:
            yield lambda values: print_json(as_record(names, values))
        else:
            yield lambda values: print("\t".join(printable(as_text(value)) for value in values))

    def _shown(self, values: Sequence[Any]) -> list[Any]:
        return [value for column, value in enumerate(values) if column not in self._hidden_columns]
