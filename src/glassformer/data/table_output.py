"""Writing a table a row at a time, as xlsx, CSV or JSON Lines. The file takes its place only when it is whole."""

import csv
import datetime
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from glassformer.atomic import staged
from glassformer.data.hidden_cells import SHEET_ROWS
from glassformer.data.table_files import ABSENT
from glassformer.errors import GlassformerError, log

CELL_CHARACTERS = 32_767  # Excel's limit

Write = Callable[[Sequence[Any]], None]

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)  # as a spreadsheet reads a CSV file, be the cell quoted or not
_NUMBER = re.compile(r"\s*[+-]([\d.,]+([eE][+-]?\d+)?%?|-*)\s*")
_TIME_STYLES = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def check_output(path: Path, source: Path) -> None:
    if path.suffix.lower() not in (".xlsx", ".csv", ".jsonl"):
        raise GlassformerError(f"{path.name} should end in .xlsx, .csv or .jsonl.")
    check_place(path, source)


def check_place(path: Path, source: Path) -> None:
    if path.exists() and source.exists() and path.samefile(source):
        raise GlassformerError(f"{path} is the input, which is never written over. Give -o another name.")
    if path.is_dir() or not path.parent.is_dir():
        raise GlassformerError(f"Cannot write {path}: it is a folder, or its folder is missing. Choose another place.")


def check_fits(path: Path, rows: int, longest_cell: int) -> None:
    if path.suffix.lower() == ".xlsx" and (rows > SHEET_ROWS or longest_cell > CELL_CHARACTERS):
        raise GlassformerError(
            f"A sheet holds {SHEET_ROWS:,} rows and {CELL_CHARACTERS:,} characters in a cell, and this table has "
            f"{rows:,} and {longest_cell:,}. Write .csv or .jsonl instead."
        )


def holds_records_only(path: Path) -> bool:
    """Such a file has no row for a header, a title or a blank."""
    return path.suffix.lower() == ".jsonl"


def fits_a_cell(value: Any) -> bool:
    return len(as_text(value).encode("utf-16-le")) <= 2 * CELL_CHARACTERS  # Excel counts an emoji as two


def is_sheet_number(value: Any) -> bool:
    """Excel keeps 15 digits, and would end a longer number, such as an ID, in zeros."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 10**15


@contextmanager
def writing(path: Path, names: Sequence[str]) -> Iterator[Write]:
    """`names` are the keys in JSON Lines."""
    opener = {".xlsx": _sheet, ".csv": _cells}.get(path.suffix.lower())
    with drafting(path) as draft, opener(draft) if opener else _records(draft, names) as write:
        yield write


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    try:
        with staged(path) as draft:
            yield draft
    except OSError as error:
        raise GlassformerError(
            f"Cannot write {path}: {error.strerror}. Close it if it is open, or choose another place."
        ) from error


def as_record(names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    timeless = (as_text(value) if type(value) in _TIME_STYLES else value for value in values)
    return {name: value for name, value in zip(names, timeless, strict=True) if value is not ABSENT}


def as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, datetime.timedelta) and value.days > 0:
        return f"{24 * value.days + value.seconds // 3600}:{str(value).partition(':')[2]}"
    return "" if value is None or value is ABSENT else str(value)


@contextmanager
def _records(path: Path, names: Sequence[str]) -> Iterator[Write]:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        yield lambda values: print(json.dumps(as_record(names, values), ensure_ascii=False), file=file)


@contextmanager
def _cells(path: Path) -> Iterator[Write]:
    guarded = 0

    def cell(value: Any) -> str:
        nonlocal guarded
        guarded += (is_formula := bool(_FORMULA.match(text := as_text(value))) and not _NUMBER.fullmatch(text))
        return "'" * is_formula + text

    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel takes a file for UTF-8 only with that mark
        writer = csv.writer(file)
        yield lambda values: writer.writerow(map(cell, values))
    if guarded:
        log.warning(
            "%s cells begin with =, +, - or @, so they got an apostrophe, which keeps a spreadsheet from running them. "
            "In .xlsx and .jsonl they need none.",
            f"{guarded:,}",
        )


@contextmanager
def _sheet(path: Path) -> Iterator[Write]:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    sheet, row = book.add_worksheet(), 0
    styles = {kind: book.add_format({"num_format": style}) for kind, style in _TIME_STYLES.items()}

    def write(values: Sequence[Any]) -> None:
        nonlocal row
        for column, value in enumerate(values):
            if type(value) in styles:
                sheet.write_datetime(row, column, value, styles[type(value)])
                sheet.set_column(column, column, 19)  # or it shows as ####
            elif isinstance(value, bool):
                sheet.write_boolean(row, column, value)
            elif is_sheet_number(value):
                sheet.write_number(row, column, value)
            elif text := as_text(value):
                check_fits(path, row + 1, len(text))
                sheet.write_string(row, column, text)
        row += 1

    try:
        yield write
    finally:
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from error
