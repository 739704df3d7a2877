"""From rows to a table: finding the header, and dropping what is not data."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from glassformer.data.cells import MISSING, Row, check_shape
from glassformer.data.layout import Layout
from glassformer.data.names import KNOWN_NAMES, plain_name
from glassformer.data.records import Column, Dataset, Skip
from glassformer.errors import GlassformerError

_TITLE_ROWS = 10  # a header is looked for in so many rows


@dataclass(frozen=True)
class Table:
    names: list[str]  # "" where there is no header
    rows: list[Row]  # each has a cell for each name
    header: str | None = None  # its place

    def cell(self, row: Row, column: int) -> str:
        return "" if row.cells[column] in MISSING else row.cells[column]

    def values(self, column: int) -> list[str]:
        return [cell for row in self.rows if (cell := row.cells[column]) and cell not in MISSING]

    def named(self, names: Sequence[str]) -> list[int]:
        """The columns with one of these plain names, in the order of the names."""
        return [column for name in names for column, own in enumerate(self.names) if plain_name(own) == name]

    def column(self, number: int) -> Column:
        example = next(filter(None, (self.cell(row, number) for row in self.rows)), "")
        return Column(number, self.names[number], " ".join(example[:100].split()))

    def title(self, column: int) -> str:
        return str(self.column(column))

    def listing(self) -> str:
        return "; ".join(map(self.title, range(min(len(self.names), 12))))

    def account(self, dataset: Dataset, roles: Mapping[str, int], also_used: Collection[int] = ()) -> None:
        """Every reader of a table ends here, so that each column is either used or listed as not used."""
        dataset.columns = {role: self.column(number) for role, number in roles.items()}
        for number, name in enumerate(self.names):
            if number not in (*roles.values(), *also_used) and (name or self.column(number).example):
                dataset.leave_out(
                    name if name and self.names.count(name) == 1 else f"column {number}", self.title(number)
                )


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[¥￥$€£]?\d[\d.,:/\- ]*[%分元]?", cell) is not None


def find_layout(rows: list[Row], layout: Layout, dataset: Dataset) -> Table:
    """A table of these rows, which are a file's first that are not blank."""
    if not rows:
        raise GlassformerError(f"{dataset.path} is empty. Give a file with one record in each row.")
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda size: (widths[size], size))
    check_shape(1, width, str(dataset.path))
    named = {plain_name(name) for name in layout.wanted.values() if isinstance(name, str) and not name.isdecimal()}
    at = None if layout.header is False else _find_header(rows, KNOWN_NAMES | named, must=bool(layout.header))
    if width == 1 and (at or 0) > 1:  # among plain lines, a word such as "Comment" is one of the texts
        at = None
    if at:
        title = " ".join(rows[0].cells).strip()[:30]
        dataset.leave_out("the title", f"what is above the header, from {title!r} (see --no-header)")
    dataset.layout += ", no header" if at is None else f", header at {rows[at].place}"
    # Cells beyond the header's last are no column, but the ends of texts that hold the separator.
    names = [""] * width if at is None else rows[at].cells
    body = []
    for row in rows if at is None else rows[at + 1 :]:
        with suppress(Skip):
            body.append(under(names, row))
    return Table(names, body, None if at is None else rows[at].place)


def under(names: list[str], row: Row) -> Row:
    """With a cell for each name, if it is a record at all."""
    if _filled_width(row.cells) > len(names):
        raise Skip(f"more than {len(names)} cells")
    if (cells := _fitted(row.cells, len(names))) == names:
        raise Skip("the header again")
    return Row(row.place, cells, _fitted(row.values, len(names)))


def _find_header(rows: list[Row], known_names: Collection[str], must: bool) -> int | None:
    """A header holds a name that we know, or stands out from the rows below. What is above it is a title."""
    usual = min(2, Counter(_filled(row) for row in rows[:1000]).most_common(1)[0][0])
    full = [at for at, row in enumerate(rows[:_TITLE_ROWS]) if _filled(row) >= usual]
    if len(full) > 1 and _is_upper_tier(rows[full[0]].cells, rows[full[1]].cells):
        del full[0]
    for order, at in enumerate(full):
        cells, below = rows[at].cells, [row.cells for row in rows[at + 1 : at + 1000] if row.cells != rows[at].cells]
        is_new = [all(other[column : column + 1] != [cell] for other in below) for column, cell in enumerate(cells)]
        known = sum(new and plain_name(cell) in known_names for cell, new in zip(cells, is_new, strict=True))
        if known >= (usual if order else 1) and not any(map(is_number, cells)):
            return at
    if full and (must or _stands_out(rows[full[0]].cells, rows[full[0] + 1 : full[0] + 1000])):
        return full[0]
    return None


def _is_upper_tier(upper: list[str], lower: list[str]) -> bool:
    """Of a header in two rows: one name is merged over both, and another over the names of several columns."""
    pairs = list(zip(upper, lower, strict=False))
    return any(above and above == below for above, below in pairs) and any(
        below and not above for above, below in pairs
    )


def _stands_out(cells: list[str], below: list[Row]) -> bool:
    """Whether a short row has a word on top of numbers, or a unique value on top of a few that repeat."""
    if any(is_number(cell) or len(cell) > 30 for cell in cells):
        return False
    stands_out = False
    for column, cell in enumerate(cells):
        values = Counter(row.cells[column] for row in below if row.cells != cells and any(row.cells[column:][:1]))
        if values[cell] > 1:  # a label, and so no name
            return False
        if cell and values and cell not in values and (all(map(is_number, values)) or min(values.values()) >= 5):
            stands_out = True
    return stands_out


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _filled_width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def _fitted(cells: Sequence[str], width: int) -> list[str]:
    return [*cells[:width], *[""] * (width - len(cells))]
