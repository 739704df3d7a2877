"""Rows of cells from a spreadsheet."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from glassformer.data.cells import Row
from glassformer.data.names import plain_name
from glassformer.data.records import Dataset
from glassformer.data.sheet_markup import check_unpacked, read_marks
from glassformer.data.text_files import accessing, check_size
from glassformer.errors import GlassformerError, blaming

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


class Sheet:
    """The wanted sheet, or else the first that is visible and has any cells."""

    def __init__(self, dataset: Dataset, wanted: str | int | None) -> None:
        from python_calamine import CalamineWorkbook, SheetVisibleEnum

        check_size(path := dataset.path)
        unreadable = blaming(f"{path} is not a readable spreadsheet", "Save it again with no password, or as CSV.")
        with unreadable, accessing(path), path.open("rb") as file:
            if zipfile.is_zipfile(path):
                check_unpacked(path)
            book = CalamineWorkbook.from_filelike(file)
            hidden = {sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}
            filled = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
            name = _choose_sheet(book.sheet_names, [name for name in filled if name not in hidden], wanted, path)
            self._cells = book.get_sheet_by_name(name)
            self.marks = read_marks(path, book.sheet_names.index(name))
            self.marks.merged += self._cells.merged_cell_ranges or []
        dataset.layout = f"the sheet {name!r}"
        for other in (other for other in filled if other != name):
            dataset.leave_out(f"sheet {other}", f"the {'hidden ' * (other in hidden)}sheet {other!r} (see --sheet)")

    def rows(self) -> Iterator[Row]:
        """From the sheet's first, blank or not. A cell that is merged over several rows is a cell of each."""
        last_rows = {start: end[0] for start, end in self.marks.merged}
        merged: dict[int, tuple[int, object]] = {}  # a column -> the last row of its latest merged cell, and its value
        for number, cells in enumerate(self._cells.iter_rows() if self._cells.start else []):
            values = [""] * (self._cells.start or (0, 0))[1] + [_as_typed(cell) for cell in cells]
            has_own = any(value != "" for value in values)  # else it is only the lower half of a tall row
            for column, value in enumerate(values if last_rows else []):
                if (number, column) in last_rows:
                    merged[column] = last_rows[number, column], value
                elif has_own and column in merged and number <= merged[column][0]:
                    values[column] = merged[column][1]
            yield Row.of(f"row {number + 1}", values)


def _as_typed(value: object) -> object:
    """A spreadsheet keeps 3 as 3.0."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _choose_sheet(names: list[str], visible: list[str], wanted: str | int | None, path: Path) -> str:
    if wanted is None:
        found = visible
    else:
        found = [name for name in names if isinstance(wanted, str) and plain_name(name) == plain_name(wanted)]
        found = [name for name in found if name == wanted] or found
        found += [name for number, name in enumerate(names) if str(number) == str(wanted)]
    if not found:
        cause = "is empty, or its sheets are hidden" if wanted is None else f"has no sheet {wanted!r}"
        listing = ", ".join(map(repr, names))
        raise GlassformerError(f"{path} {cause}. Choose with --sheet. Counted from 0, there are: {listing}.")
    return found[0]
