"""A source and its target: from two columns of a table, or from the lines of two files."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from glassformer.data.cells import Row, as_cell, is_nested
from glassformer.data.columns import choose_columns
from glassformer.data.label_studio import ANNOTATED
from glassformer.data.layout import Wanted
from glassformer.data.names import plain_name
from glassformer.data.records import Dataset, Record, Skip
from glassformer.data.tables import Table
from glassformer.data.text_files import read_text
from glassformer.errors import GlassformerError

INPUTS = ("input", "context")  # columns that are joined to an instruction

_ALTERNATIVES = ("label", "labels", "answers", "references", "targets", "translations")


def from_table(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    columns = choose_columns(table, "translate", wanted)
    is_instruction = plain_name(table.names[columns["source"]]) == "instruction"
    inputs = [column for column in table.named(INPUTS) if is_instruction and column not in columns.values()]
    table.account(dataset, columns, inputs)

    def record(answered: tuple[Row, str]) -> Record:
        row, target = answered
        if not (source := joined(table, row, [columns["source"], *inputs])) or not target:
            raise Skip("no target" if source else "no text")
        return Record(source, target)

    return dataset.usable(answers(table, columns["target"]), record)


def joined(table: Table, row: Row, columns: list[int]) -> str:
    return "\n".join(cell for column in columns if (cell := table.cell(row, column)))


def answers(table: Table, column: int) -> Iterator[tuple[str, tuple[Row, str]]]:
    """Each row with its target. Where annotators gave several, it comes once with each."""
    name = table.names[column]
    has_several = plain_name(name).removesuffix(".text") in _ALTERNATIVES or name.startswith(ANNOTATED)
    for row in table.rows:
        value = row.values[column]
        is_list = has_several and isinstance(value, list) and value and not is_nested(value)
        for target in map(as_cell, value) if is_list else [table.cell(row, column)]:
            yield row.place, (row, target)


def aligned_table(dataset: Dataset, targets: Path, encoding: str | None) -> Table:
    """Line n of one file goes with line n of the other, so a blank line keeps its place."""
    sides = [read_text(path, encoding).split("\n") for path in (dataset.path, targets)]
    filled = [max((number for number, line in enumerate(side, start=1) if line.strip()), default=0) for side in sides]
    if filled[0] != filled[1] and len(sides[0]) != len(sides[1]):
        raise GlassformerError(
            f"{dataset.path} has {filled[0]:,} lines and {targets} has {filled[1]:,}, so they cannot be paired. "
            "Give files in which each line is the other's translation."
        )
    dataset.layout = f"a source on each line, and its target on that line of {targets}"
    rows = (Row.of(f"line {number}", pair) for number, pair in enumerate(zip_longest(*sides), start=1))
    return Table(["source", "target"], [row for row in rows if any(row.cells)])
