"""The rows and columns that a sheet hides. A file that we write must not show them."""

import io
import posixpath
import re
import zipfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from glassformer.data.spreadsheets import number_in, ods_tags
from glassformer.errors import blaming

SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384  # Excel's limits

_HIDDEN = re.compile(rb"""\s(hidden=["'](1|true)|(ht|width)=["']0["']|table:visibility=["'](collapse|filter))""")


class Hidden(NamedTuple):
    """They count from 0."""

    rows: set[int]
    columns: set[int]


def hidden_in(path: Path, sheet: int) -> Hidden:
    with blaming(f"Cannot tell what {path} hides", "Save it again as xlsx."):
        if not zipfile.is_zipfile(path):
            return _in_xls(path, sheet)
        with zipfile.ZipFile(path) as archive:
            if "content.xml" in archive.namelist():
                return _in_ods(archive.read("content.xml"), sheet)
            return _in_xlsx(archive.read(sheet_part(archive, sheet)))


def sheet_part(archive: zipfile.ZipFile, sheet: int) -> str:
    """The name of a sheet's XML in an xlsx file."""
    entry = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall("{*}sheets/{*}sheet")[sheet]
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    return linked_parts(archive, "xl/workbook.xml")[key]


def linked_parts(archive: zipfile.ZipFile, part: str) -> dict[str, str]:
    """The parts of an xlsx file to which this one refers, by their ids."""
    folder, name = posixpath.split(part)
    if (listing := f"{folder}/_rels/{name}.rels") not in archive.namelist():
        return {}
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in ElementTree.fromstring(archive.read(listing))}
    return {key: posixpath.normpath(posixpath.join("/", folder, target))[1:] for key, target in targets.items()}


def _in_xlsx(xml: bytes) -> Hidden:
    hidden, row = Hidden(set(), set()), 0
    for tag in re.findall(rb"<(?:\w+:)?row(?=[\s/>])[^<>]*>", xml):
        row = number_in(tag, b"r", row + 1)
        if _HIDDEN.search(tag):
            hidden.rows.add(row - 1)
    for tag in filter(_HIDDEN.search, re.findall(rb"<(?:\w+:)?col\s[^<>]*>", xml)):
        hidden.columns.update(range(number_in(tag, b"min", 1) - 1, number_in(tag, b"max", 0))[:SHEET_COLUMNS])
    return hidden


def _in_ods(xml: bytes, sheet: int) -> Hidden:
    hidden = Hidden(set(), set())
    for number, tag, rows, columns in ods_tags(xml):
        if number == sheet and _HIDDEN.search(tag):
            if tag.startswith(b"<table:table-row"):
                hidden.rows.update(rows[:SHEET_ROWS])
            else:
                hidden.columns.update(columns[:SHEET_COLUMNS])
    return hidden


def _in_xls(path: Path, sheet: int) -> Hidden:
    import xlrd

    with xlrd.open_workbook(path, formatting_info=True, on_demand=True, logfile=io.StringIO()) as book:
        own = book.sheet_by_index(sheet)
        rows = {number for number, row in own.rowinfo_map.items() if row.hidden}
        return Hidden(rows, {number for number, column in own.colinfo_map.items() if column.hidden})
