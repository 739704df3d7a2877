"""What a spreadsheet says beside its values, and their reader does not tell: how far it reaches, and what is hidden."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

from glassformer.data.cells import check_shape
from glassformer.data.text_files import check_bytes

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")  # in xlsx
_HIDDEN = re.compile(rb"""\s(hidden=["'](1|true)|(ht|width)=["']0["']|table:visibility=["'](collapse|filter))""")
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|-column|)(?=[\s/>])[^<>]*>")
_MOST_ROWS, _MOST_COLUMNS = 1 << 20, 1 << 14


@dataclass
class Marks:
    """Of one sheet. Rows and columns count from 0."""

    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    merged: list[tuple[tuple[int, int], tuple[int, int]]] = field(default_factory=list)  # first and last cells
    part: str = ""  # in an xlsx file, the sheet's own


def check_unpacked(path: Path) -> None:
    """The reader makes room for every cell up to the last that is filled, and aborts if there is none."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(part.file_size for part in archive.infolist()), f"{path}, unpacked,")
        for name in archive.namelist():
            xml, rows, columns = archive.read(name), 0, 0
            ods_cells = ((down.stop, across.stop) for _, tag, down, across in _ods_tags(xml) if b"value" in tag)
            for row, column in ods_cells if name == "content.xml" else filled_cells(xml):
                rows, columns = max(rows, row), max(columns, column)
            check_shape(rows, columns, str(path))


def read_marks(path: Path, sheet: int) -> Marks:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return (_ods_marks if "content.xml" in archive.namelist() else _xlsx_marks)(archive, sheet)
    import xlrd

    with xlrd.open_workbook(path, formatting_info=True, on_demand=True, logfile=io.StringIO()) as book:
        own = book.sheet_by_index(sheet)
        return Marks(*({at for at, one in lines.items() if one.hidden} for lines in (own.rowinfo_map, own.colinfo_map)))


def filled_cells(xml: bytes) -> Iterator[tuple[int, int]]:
    """Each one's row and column, from 1."""
    return ((int(cell[2]), column_number(cell[1])) for cell in _FILLED_CELL.finditer(xml))


def column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter % 32, letters, 0)


def number_in(tag: bytes, attribute: bytes, default: int) -> int:
    return int(found[1]) if (found := re.search(rb"""\b%b\s*=\s*["'](\d{1,20})""" % attribute, tag)) else default


def _xlsx_marks(archive: zipfile.ZipFile, sheet: int) -> Marks:
    entry = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall("{*}sheets/{*}sheet")[sheet]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    marks, row = Marks(part=posixpath.normpath(posixpath.join("/xl", target))[1:]), 0
    for tag in re.finditer(rb"<(?:\w+:)?(row|col)(?=[\s/>])[^<>]*>", archive.read(marks.part)):
        row = number_in(tag[0], b"r", row + 1) if tag[1] == b"row" else row
        if tag[1] == b"row" and _HIDDEN.search(tag[0]):
            marks.hidden_rows.add(row - 1)
        elif _HIDDEN.search(tag[0]):
            last = min(number_in(tag[0], b"max", 0), _MOST_COLUMNS)
            marks.hidden_columns.update(range(number_in(tag[0], b"min", 1) - 1, last))
    return marks


def _ods_marks(archive: zipfile.ZipFile, sheet: int) -> Marks:
    marks = Marks()
    for _, tag, rows, columns in (one for one in _ods_tags(archive.read("content.xml")) if one[0] == sheet):
        if _HIDDEN.search(tag) and tag.startswith(b"<table:table-row"):
            marks.hidden_rows.update(rows[:_MOST_ROWS])
        elif _HIDDEN.search(tag):
            marks.hidden_columns.update(columns[:_MOST_COLUMNS])
        elif (height := number_in(tag, b"rows-spanned", 1)) > 1:
            marks.merged.append(((rows.start, columns.start), (rows.start + height - 1, columns.start)))
    return marks


def _ods_tags(xml: bytes) -> Iterator[tuple[int, bytes, range, range]]:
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
