"""Several labels for one text: in a list, in a cell with separators, or in a column for each."""

import os
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from glassformer.data.cells import Row, as_cell, is_nested, unpacked
from glassformer.data.names import AMOUNT_NAME, is_bookkeeping, plain_name
from glassformer.data.records import Skip, label_key
from glassformer.data.scores import as_numbers
from glassformer.data.tables import Table

Labels = tuple[str, ...]

_COMMAS = ",，"
_USUAL_SEPARATORS = ("\n", "|｜", ";；", "、", _COMMAS, "#")
_RARE_SEPARATORS = ("/／", "+", "&", " \t\u3000")  # these are as often within a label, as in Sci/Tech
_BRACKETED = re.compile(r"\[(.*)\]|[({](\s*['\"].*)[)}]", re.DOTALL)
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")

_YES = ("1", "true", "yes", "y", "是", "有", "x", "√", "✓", "✔")
_NO = ("0", "false", "no", "n", "否", "无", "×")


def listed(value: Any) -> Labels | None:
    """None if the value is no list. A cell may spell one as JSON, Python or NumPy does, or with no quotes."""
    given = unpacked(value)
    given = given.get("choices", given) if isinstance(given, dict) else given  # Label Studio
    if given and is_nested(given):
        raise Skip("a label that is not text")
    spelled = _BRACKETED.fullmatch(value.strip()) if isinstance(value, str) else None
    if spelled and (not isinstance(given, list) or "," not in value):  # Python would join NumPy's ['a' 'b']
        inner = spelled[1] or spelled[2] or ""
        items = [one or other for one, other in _QUOTED.findall(inner)]
        items = items or re.split(f"[{_COMMAS}]" if {*_COMMAS} & {*inner} else r"(?<=[\d.])\s+", inner)
        given = items if len(items) > 1 or _QUOTED.search(inner) else given
    return tuple(filter(None, map(as_cell, given))) if isinstance(given, list) else None


def are_marks(lists: Collection[Labels]) -> bool:
    """Whether each is like [0, 1, 1, 0], with a place for every label."""
    are_binary = all({*map(label_key, one)} <= {"0", "1"} for one in lists)
    return are_binary and len({*map(len, lists)}) == 1 and min(map(len, lists)) > 1


def split_cells(cells: list[str], name: str) -> dict[str, Labels]:
    """Each cell's labels. `name` is their column's. A separator is one only if its parts behave as labels do."""
    counts = Counter(cells)
    parts: dict[str, Labels] = {cell: (cell,) for cell in counts}
    are_numbers = len(as_numbers(counts)) >= 0.8 * len(counts)
    if are_numbers and AMOUNT_NAME.search(plain_name(name)):
        return parts
    for separators in (*_USUAL_SEPARATORS, *_RARE_SEPARATORS):
        pieces = Counter(piece for cell, own in parts.items() for piece in own * counts[cell])
        split = {piece: split_at(separators, piece) for piece in pieces}
        if not (lists := [split[piece] for piece in pieces.elements() if len(split[piece]) > 1]):
            continue
        if are_numbers and _are_decimals(lists):
            continue
        is_usual = separators in _USUAL_SEPARATORS and not are_numbers
        if (_recur if is_usual else _stand_free)(lists, split.values()):
            parts = {cell: tuple(part for piece in own for part in split[piece]) for cell, own in parts.items()}
    return parts


def split_for(known: Collection[str], cell: str) -> Labels:
    """A cell that is said to hold several labels. `known` are the keys of those that a model has, if there is one."""
    parts: Labels = (cell,)
    for separators in (*_USUAL_SEPARATORS, *(_RARE_SEPARATORS if known else ())):
        parts = tuple(
            one for part in parts for one in ((part,) if label_key(part) in known else split_at(separators, part))
        )
    return parts if not known or all(label_key(part) in known for part in parts) else (cell,)


def split_at(separators: str, cell: str) -> Labels:
    return tuple(filter(None, map(str.strip, re.split(f"[{separators}]", cell)))) or (cell,)


def _recur(lists: list[Labels], distinct: Collection[Labels]) -> bool:
    """Most parts are met in other company too. Those of "Arts, Culture" are not."""
    company = Counter(key for one in distinct for key in {*map(label_key, one)})
    parts = [label_key(part) for one in lists for part in one]
    return 2 * sum(company[part] > 1 for part in parts) > len(parts)


def _stand_free(lists: list[Labels], distinct: Collection[Labels]) -> bool:
    """In most lists, each part is met both first and last, or alone. The "very" of "very good" is not."""
    free = {label_key(one[0]) for one in distinct} & {label_key(one[-1]) for one in distinct}
    return 2 * sum({*map(label_key, one)} <= free for one in lists) >= len(lists)


def _are_decimals(lists: list[Labels]) -> bool:
    """No list of labels holds 3,3, and ratings in halves all end in ,5."""
    return any(one[0] == one[1] for one in lists) or {one[1] for one in lists} <= {"0", "25", "5", "75"}


class LabelColumns:
    """A column for each label, which says of each text whether it applies."""

    def __init__(self, table: Table, columns: list[int]) -> None:
        self.columns = columns
        names = [table.names[column] or f"column {column}" for column in columns]
        key = "".join(os.path.commonprefix(names).rpartition(".")[:2])  # of {"cats": {"sport": 1, "art": 0}}
        self._names = [name.removeprefix(key) for name in names]
        self._table = table
        # Where no cell ever says no, an empty one does.
        self._spell_no = [not {*map(label_key, table.values(column))}.isdisjoint(_NO) for column in columns]

    @staticmethod
    def find(table: Table) -> list[int]:
        named = [column for column, name in enumerate(table.names) if name and not is_bookkeeping(name)]
        found = []
        for column in named:
            cells = Counter(map(label_key, table.values(column)))
            yes, no = (sum(cells[mark] for mark in marks) for marks in (_YES, _NO))
            numbers = {*as_numbers(cells).values()}
            if 0 < yes < len(table.rows) and yes + no >= 0.9 * cells.total() and numbers <= {0, 1}:
                found.append(column)
        return found if len(found) > 1 else []

    def labels(self, row: Row) -> Labels:
        cells = [label_key(self._table.cell(row, column)) for column in self.columns]
        for cell, spells_no in zip(cells, self._spell_no, strict=True):
            if cell not in (*_YES, *_NO) and (cell or spells_no):
                raise Skip("a label's column that says neither yes nor no")
        return tuple(name for name, cell in zip(self._names, cells, strict=True) if cell in _YES)
