"""A copy of the user's xlsx file, with columns added to one sheet.

The new cells are put into that sheet's XML, and all else is copied byte for byte. A library that loads and saves a
workbook, such as openpyxl, drops what it does not model: the values of formulas, shapes, and much of a chart.
"""

import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

from glassformer.data.hidden_cells import SHEET_COLUMNS, linked_parts, sheet_part
from glassformer.data.spreadsheets import column_number, filled_cells, number_in
from glassformer.data.table_output import Write, as_text, drafting, is_sheet_number
from glassformer.data.table_stream import TableStream
from glassformer.errors import GlassformerError

_ROW = re.compile(rb"<((?:\w+:)?)row((?:\s[^<>]*?)?)(?:/>|>(.*?)</\1row>)", re.DOTALL)
_CELL = re.compile(rb"<((?:\w+:)?)c((?:\s[^<>]*?)?)(?:/>|>.*?</\1c>)", re.DOTALL)
_CELL_COLUMN = re.compile(rb"""\sr=["']([A-Za-z]+)""")
_RANGE_END = rb"""(<(?:\w+:)?(?:%b)\s[^<>]*?\bref=["'][A-Z]+\d+:)%b(?=\d)"""  # of these tags, at this column
_NOT_XML = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")  # Excel spells them as _x001B_


def can_copy(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()


class WorkbookCopy:
    """`names` are those of the columns to add."""

    def __init__(self, table: TableStream, names: Sequence[str], hidden_columns: set[int]) -> None:
        source, sheet = table.dataset.path, table.file.sheet
        assert sheet is not None
        self._source, self._names, self._header = source, names, table.file.sample.header
        with zipfile.ZipFile(source) as archive:
            self._part = sheet_part(archive, sheet.number)
            self._xml = archive.read(self._part)
        # Columns count from 0. Ours are the first free ones that can be seen.
        last_filled = max((column for _, column in filled_cells(self._xml)), default=0)
        self._first = max(table.width, last_filled, *(column + 1 for _, (_, column) in sheet.merged))
        while not hidden_columns.isdisjoint(range(self._first, self._first + len(names))):
            self._first += 1
        if self._first + len(names) > SHEET_COLUMNS:
            raise GlassformerError(f"{source} shows no free column for the answers. Unhide some, or write .csv.")
        self.letters = [_letters(self._first + at) for at in range(len(names))]

    @contextmanager
    def writing(self, path: Path) -> Iterator[Write]:
        """Call what this gives once for each row of the sheet, from its first, with the values for the new cells."""
        with (
            drafting(path) as draft,
            zipfile.ZipFile(self._source) as original,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as copy,
        ):
            tables = [name for name in linked_parts(original, self._part).values() if "/tables/" in name]
            for name in original.namelist():
                if name in tables:
                    copy.writestr(name, self._wider_table(original.read(name)))
                elif name != self._part:
                    with original.open(name) as old, copy.open(name, "w") as new:
                        shutil.copyfileobj(old, new)
            with copy.open(self._part, "w") as sheet:
                yield from self._write_sheet(sheet)

    def _write_sheet(self, sheet: IO[bytes]) -> Iterator[Write]:
        rows = _ROW.finditer(self._xml)
        row = next(rows, None)
        assert row is not None  # the sheet has records
        sheet.write(self._widened(self._xml[: row.start()], b"dimension", rb"[A-Z]+"))
        copied, given, last = row.start(), 0, 0  # bytes of the XML; rows given; the number of the last row copied

        def write(values: Sequence[Any]) -> None:
            nonlocal row, copied, given, last
            given += 1
            if row and number_in(row[2], b"r", last + 1) == given:  # a blank row may have no XML
                sheet.write(self._xml[copied : row.start()] + self._wider_row(row, given, values))
                copied, last = row.end(), given
                row = next(rows, None)

        yield write
        sheet.write(self._widened(self._xml[copied:], b"autoFilter|sortState", self._last_own))

    def _wider_row(self, row: re.Match[bytes], number: int, values: Sequence[Any]) -> bytes:
        prefix, attributes, content = row[1].decode(), row[2], row[3] or b""
        ours = [_cell(prefix, f"{letter}{number}", value) for letter, value in zip(self.letters, values, strict=True)]
        if not any(ours):
            return row[0]
        # Ours take the place of any blank cells that only have a format.
        start = end = column = 0
        for cell in _CELL.finditer(content):
            column = column_number(named[1]) if (named := _CELL_COLUMN.search(cell[2])) else column + 1
            start = cell.end() if column <= self._first else start
            end = cell.end() if column <= self._first + len(ours) else end
        attributes = re.sub(rb"""\sspans=["'][^"']*["']""", b"", attributes)  # a hint, which would be wrong
        content = content[:start] + "".join(ours).encode() + content[end:]
        return b"<%brow%b>%b</%brow>" % (row[1], attributes, content, row[1])

    def _wider_table(self, xml: bytes) -> bytes:
        """Excel sorts only what is in a table or a filter, so answers that stood outside would part from their rows."""
        wider = self._widened(xml, b"table|autoFilter|sortState", self._last_own)
        columns = re.search(rb"<((?:\w+:)?)tableColumns\b[^<>]*>(.*)</\1tableColumns>", wider, re.DOTALL)
        # Excel demands that the cells of a table's first row hold the names of its columns.
        top = re.search(rb"""\sref=["'][A-Z]+(\d+)""", xml)
        if wider == xml or not columns or not top or f"row {int(top[1])}" != self._header or b"queryTable" in xml:
            return xml
        prefix, ids = columns[1].decode(), [int(one) for one in re.findall(rb"""\sid=["'](\d+)""", columns[2])]
        ours = "".join(
            f'<{prefix}tableColumn id="{number}" name={quoteattr(_spelled(name))}/>'
            for number, name in enumerate(self._names, start=max(ids) + 1)
        )
        opening = f'<{prefix}tableColumns count="{len(ids) + len(self._names)}">'
        return wider[: columns.start()] + opening.encode() + columns[2] + ours.encode() + wider[columns.end(2) :]

    @property
    def _last_own(self) -> bytes:
        return _letters(self._first - 1).encode()

    def _widened(self, xml: bytes, tags: bytes, last_column: bytes) -> bytes:
        """The ranges of these tags that end at `last_column` take in our columns."""
        return re.sub(_RANGE_END % (tags, last_column), rb"\g<1>" + self.letters[-1].encode(), xml)


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _cell(prefix: str, place: str, value: Any) -> str:
    """A number or a text, and never a formula."""
    if is_sheet_number(value):
        return f'<{prefix}c r="{place}"><{prefix}v>{value}</{prefix}v></{prefix}c>'
    if not (text := escape(_spelled(as_text(value)))):
        return ""
    inner = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
    return f'<{prefix}c r="{place}" t="inlineStr">{inner}</{prefix}c>'


def _spelled(text: str) -> str:
    return _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
