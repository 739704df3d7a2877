"""Rows of cells from a spreadsheet."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

from glassformer.data.cells import Row, check_shape
from glassformer.data.names import plain_name
from glassformer.data.records import Dataset
from glassformer.data.text_files import accessing, check_bytes, check_size
from glassformer.errors import GlassformerError, blaming

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")  # in xlsx
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|-column|)(?=[\s/>])[^<>]*>")


class Sheet:
    """The wanted sheet, or else the first that is visible and has any cells."""

    def __init__(self, dataset: Dataset, wanted: str | int | None) -> None:
        from python_calamine import CalamineWorkbook, SheetVisibleEnum

        check_size(path := dataset.path)
        unreadable = blaming(f"{path} is not a readable spreadsheet", "Save it again with no password, or as CSV.")
        with unreadable, accessing(path), path.open("rb") as file:
            ods = _check_unpacked(path) if zipfile.is_zipfile(path) else b""
            book = CalamineWorkbook.from_filelike(file)
            hidden = {sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}
            filled = {name: height for name in book.sheet_names if (height := book.get_sheet_by_name(name).height)}
            visible = {name: height for name, height in filled.items() if name not in hidden}
            name = _choose_sheet(book.sheet_names, visible, wanted, path)
            self.number, self._cells = book.sheet_names.index(name), book.get_sheet_by_name(name)
        self.merged = self._cells.merged_cell_ranges or []  # each one's first and last cell. An ods file's are not told
        for sheet, tag, rows, columns in ods_tags(ods):
            if sheet == self.number and (height := number_in(tag, b"rows-spanned", 0)):
                self.merged.append(((rows.start, columns.start), (rows.start + height - 1, columns.start)))
        dataset.layout = f"the sheet {name!r}"
        for other in (other for other in filled if other != name):
            dataset.leave_out(f"sheet {other}", f"the {'hidden ' * (other in hidden)}sheet {other!r} (see --sheet)")

    def rows(self) -> Iterator[Row]:
        """From the sheet's first, blank or not. A cell that is merged over several rows is a cell of each."""
        last_rows = {start: end[0] for start, end in self.merged}
        merged: dict[int, tuple[int, object]] = {}  # a column -> the last row of its latest merged cell, and its value
        _, first_column = self._cells.start or (0, 0)
        for number, cells in enumerate(self._cells.iter_rows() if self._cells.height else []):
            typed = [int(x) if isinstance(x, float) and x.is_integer() and abs(x) <= 2**53 else x for x in cells]
            values: list[object] = [*[""] * first_column, *typed]  # a spreadsheet keeps 3 as 3.0
            has_own = any(value != "" for value in values)  # else it is only the lower half of a tall row
            for column, value in enumerate(values if last_rows else []):
                if (number, column) in last_rows:
                    merged[column] = last_rows[number, column], value
                elif has_own and column in merged and number <= merged[column][0]:
                    values[column] = merged[column][1]
            yield Row.of(f"row {number + 1}", values)


def _choose_sheet(names: list[str], visible: dict[str, int], wanted: str | int | None, path: Path) -> str:
    """`visible` gives the heights of the sheets that can be seen and are not empty."""
    cause = "is empty, or its sheets are hidden" if wanted is None else f"has no sheet {wanted!r}"
    if wanted is None:
        found = [*visible]
        if found and visible[found[0]] < min(10, max(visible.values()) / 2):
            found, cause = [], f"begins with the short sheet {found[0]!r}, which may be a cover for a longer one"
    else:
        found = [name for name in names if isinstance(wanted, str) and plain_name(name) == plain_name(wanted)]
        found = [name for name in found if name == wanted] or found
        found += [name for number, name in enumerate(names) if str(number) == str(wanted)]
    if not found:
        listing = ", ".join(map(repr, names))
        raise GlassformerError(f"{path} {cause}. Choose with --sheet. Counted from 0, there are: {listing}.")
    return found[0]


def _check_unpacked(path: Path) -> bytes:
    """The reader makes room for every cell up to the last that is filled, or aborts. Returns an ods file's XML."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(part.file_size for part in archive.infolist()), f"{path}, unpacked,")
        ods = archive.read("content.xml") if "content.xml" in archive.namelist() else b""
        ods_cells = ((down.stop, across.stop) for _, tag, down, across in ods_tags(ods) if b"value" in tag)
        for name in archive.namelist():
            rows = columns = 0
            for row, column in ods_cells if name == "content.xml" else filled_cells(archive.read(name)):
                rows, columns = max(rows, row), max(columns, column)
            check_shape(rows, columns, str(path))
    return ods


def filled_cells(xml: bytes) -> Iterator[tuple[int, int]]:
    """Each one's row and column, from 1."""
    return ((int(cell[2]), column_number(cell[1])) for cell in _FILLED_CELL.finditer(xml))


def column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter % 32, letters, 0)


def number_in(tag: bytes, attribute: bytes, default: int) -> int:
    return int(found[1]) if (found := re.search(rb"""\b%b\s*=\s*["'](\d{1,20})""" % attribute, tag)) else default


def ods_tags(xml: bytes) -> Iterator[tuple[int, bytes, range, range]]:
    """Each with its sheet's number and its rows and columns: one tag may stand for any number of itself."""
    sheet, rows, columns = -1, range(0), range(0)
    for tag in _ODS_TAG.finditer(xml):
        times = number_in(tag[0], b"repeated", 1)
        if not tag[1]:
            sheet, rows, columns = sheet + 1, range(0), range(0)
        elif tag[1] == b"-row":
            rows, columns = range(rows.stop, rows.stop + times), range(0)
        else:
            columns = range(columns.stop, columns.stop + times)
        yield sheet, tag[0], rows, columns
