"""The user's workbook stays theirs, and what it hides is not shown."""

import re
import shutil
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

from glassformer import GlassformerError
from glassformer.cli.tables import Input, Job
from support.data_files import rows_of

FILES = Path(__file__).with_name("misread")
SHEET = "xl/worksheets/sheet1.xml"


def answer(path, output, reply=len):
    source = Input(path, output)
    (table := source.table(None)).choose()
    source.answer(table, Job(["answer"], lambda texts: [[reply(text)] for text in texts]), as_json=False)
    return output


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def workbook(path, rows, finish=lambda book, sheet: None):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        finish(book, sheet)
    return path


@pytest.mark.parametrize(
    ("name", "ours", "last_row"),
    [("survey.xlsx", "FG", 15), ("hidden-cells.xlsx", "EF", 4), ("formatted-cells.xlsx", "FG", 3)],
)
def test_a_copy_differs_only_by_our_cells(tmp_path, name, ours, last_row):
    """The survey has a chart, a text box, a comment, formulas, merged and hidden cells, and a second sheet."""
    output = answer(FILES / name, tmp_path / "out.xlsx")
    before, after = parts(FILES / name), parts(output)
    for found in (before, after):
        found[SHEET] = re.sub(rb'<c r="[%b]\d+".*?</c>| spans=".*?"|<dimension .*?>' % ours.encode(), b"", found[SHEET])
    assert after == before
    sheet = openpyxl.load_workbook(output, read_only=True).worksheets[0]
    assert sheet[f"{ours[0]}{last_row}"].value == len(sheet[f"B{last_row}"].value)


@pytest.mark.parametrize(
    ("suffix", "out"), [("xlsx", "out.csv"), ("xlsx", "out.jsonl"), ("xls", "out.csv"), ("ods", "out.xlsx")]
)
def test_what_is_hidden_is_left_out_of_any_other_file(tmp_path, capsys, suffix, out):
    rows = rows_of(answer(FILES / f"survey.{suffix}", tmp_path / out))
    assert [int(number) for number in re.findall(r"第(\d+)次", str(rows))] == [0, 1, *range(3, 12)]
    assert not re.search("工资|9000", str(rows))
    assert "hidden in the sheet: 1 of the rows and 1 of the columns" in capsys.readouterr().err


def test_answers_in_a_copy_are_text(tmp_path):
    replies = {"a": "=1+1", "b": " <c>&\n", "c": "_x0041_\x1b"}
    output = answer(workbook(tmp_path / "a.xlsx", [["text"], *replies]), tmp_path / "out.xlsx", replies.get)
    assert openpyxl.load_workbook(output).active["B2"].data_type == "s"
    assert [row["answer"] for row in rows_of(answer(output, tmp_path / "out.jsonl"))] == [*replies.values()]


def test_our_columns_keep_clear_of_formulas_and_hidden_columns_and_no_row_moves(tmp_path):
    def finish(book, sheet):
        sheet.write_formula("C1", '=""', None, "")
        sheet.set_column("D:D", None, None, {"hidden": True})
        sheet.write_row("E1", [""] * 5, book.add_format({"bold": True}))

    path = workbook(tmp_path / "a.xlsx", [["good room"], [], ["bad"]], finish)
    rows = rows_of(answer(path, tmp_path / "out.xlsx"))
    assert [row[:5] for row in rows] == [["good room", None, '=""', None, 9], [None] * 5, ["bad", None, None, None, 3]]
    assert re.findall(rb'<c r="(\w)1"', parts(tmp_path / "out.xlsx")[SHEET]) == [b"A", b"C", b"E", b"G", b"H", b"I"]


def test_sorting_keeps_answers_with_their_rows(tmp_path):
    rows, columns = [["id", "text"], [1, "a"], [2, "b"]], [{"header": "id"}, {"header": "text"}]
    path = workbook(tmp_path / "a.xlsx", rows, lambda _, sheet: sheet.autofilter("A1:B3"))
    assert openpyxl.load_workbook(answer(path, tmp_path / "out.xlsx")).active.auto_filter.ref == "A1:D3"
    path = workbook(tmp_path / "b.xlsx", rows, lambda _, sheet: sheet.add_table("A1:B3", {"columns": columns}))
    (table,) = openpyxl.load_workbook(answer(path, tmp_path / "out.xlsx")).active.tables.values()
    assert (table.ref, table.autoFilter.ref, table.column_names) == ("A1:D3", "A1:D3", ["id", "text", "answer", "note"])


def test_a_workbook_with_macros_keeps_its_suffix(tmp_path):
    path = shutil.copy(FILES / "formatted-cells.xlsx", tmp_path / "a.xlsm")
    assert parts(answer(path, tmp_path / "out.xlsm")).keys() == parts(path).keys()
    with pytest.raises(GlassformerError, match=r"must end in \.xlsm"):
        answer(path, tmp_path / "out.xlsx")
