"""Rows of cells from a spreadsheet."""

import re
import zipfile
from functools import reduce
from pathlib import Path

from glassformer.data.cells import Row, check_shape
from glassformer.data.names import plain_name
from glassformer.data.records import Dataset
from glassformer.data.text_files import accessing, check_bytes, check_size
from glassformer.errors import GlassformerError, blaming

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")  # in xlsx
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)(?=[\s/>])[^<>]*>")
_ODS_REPEAT = re.compile(rb"""-repeated\s*=\s*["'](\d{1,20})""")


def sheet_rows(dataset: Dataset, wanted: str | int | None) -> list[Row]:
    """The rows, blank ones included, of the wanted sheet or else of the first that is visible and has any."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    path = dataset.path
    unreadable = blaming(f"{path} is not a readable spreadsheet", "Save it again, or as CSV.")
    with unreadable, accessing(path), path.open("rb") as file:
        _check_unpacked(path)
        book = CalamineWorkbook.from_filelike(file)
        hidden = {sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}
        filled = {name: sheet for name in book.sheet_names if (sheet := book.get_sheet_by_name(name)).height}
        name = _choose_sheet(book.sheet_names, [name for name in filled if name not in hidden], wanted, path)
        rows = filled[name].to_python(skip_empty_area=False) if name in filled else []
    dataset.layout = f"the sheet {name!r}"
    for other in filled:
        if other != name:
            dataset.leave_out(f"sheet {other}", f"the {'hidden ' * (other in hidden)}sheet {other!r} (see --sheet)")
    return [Row.of(f"row {number}", row) for number, row in enumerate(rows, start=1)]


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


def _check_unpacked(path: Path) -> None:
    """The reader makes room for every cell up to the last that is filled, and aborts if there is none."""
    check_size(path)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(part.file_size for part in archive.infolist()), f"{path}, unpacked,")
        for name in archive.namelist():
            reach = _ods_reach if name == "content.xml" else _xlsx_reach
            check_shape(*reach(archive.read(name)), str(path))


def _xlsx_reach(sheet: bytes) -> tuple[int, int]:
    """The last row and the last column that are filled."""
    rows = columns = 0
    for cell in _FILLED_CELL.finditer(sheet):
        rows = max(rows, int(cell[2]))
        columns = max(columns, reduce(lambda number, letter: 26 * number + letter % 32, cell[1], 0))
    return rows, columns


def _ods_reach(sheets: bytes) -> tuple[int, int]:
    """The same where a row or a cell may stand for any number of itself."""
    rows = columns = row = column = 0
    for tag in _ODS_TAG.finditer(sheets):
        times = int(repeated[1]) if (repeated := _ODS_REPEAT.search(tag[0])) else 1
        if tag[1] == b"-cell":
            column += times
            if b"value" in tag[0]:
                rows, columns = max(rows, row), max(columns, column)
        else:
            row, column = row + times if tag[1] else 0, 0
    return rows, columns
