"""Rows of cells from a spreadsheet."""

import re
import zipfile
from functools import reduce
from pathlib import Path

from glassformer.data.csv_files import Row, as_cell, check_shape
from glassformer.data.text_files import accessing, check_bytes, check_size
from glassformer.errors import blaming, log

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")  # in xlsx
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)(?=[\s/>])[^<>]*>")
_ODS_REPEAT = re.compile(rb"""-repeated\s*=\s*["'](\d{1,20})""")


def sheet_rows(path: Path) -> list[Row]:
    """The rows of the first sheet that has any, blank ones included."""
    from python_calamine import CalamineWorkbook

    unreadable = blaming(f"{path} is not a readable spreadsheet", "Save it again, or as CSV.")
    with unreadable, accessing(path), path.open("rb") as file:
        _check_unpacked(path)
        book = CalamineWorkbook.from_filelike(file)
        sheets = [sheet for sheet in map(book.get_sheet_by_name, book.sheet_names) if sheet.height]
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else []
    if len(sheets) > 1:
        log.warning("%s has %d sheets. Only the first, %r, is read.", path, len(sheets), sheets[0].name)
    return [Row(f"row {number}", list(map(as_cell, row))) for number, row in enumerate(rows, start=1)]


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
