"""A row of any file, and what its cells hold: text, nothing, or a list."""

import ast
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from glassformer.errors import GlassformerError
from glassformer.text.script import has_chinese

MOST_COLUMNS, MOST_CELLS = 1000, 50_000_000
_CHARACTERS_AT_ONCE = 200_000
One = TypeVar("One")

# What spreadsheets, pandas and databases write for no value. "None" and "NA" are often meant, and are not among them.
_MARKERS = r"#N/A #VALUE! #REF! #DIV/0! #NAME? #NULL! #NUM! NaN nan NaT <NA> N/A n/a NULL \N"
MISSING = frozenset(_MARKERS.split())


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: list[str]
    values: Sequence[Any] = ()  # the same as the file has them: with their outer spaces, and lists as lists

    @classmethod
    def of(cls, place: str, values: Sequence[Any]) -> "Row":
        return cls(place, list(map(as_cell, values)), values)


def as_cell(value: object) -> str:
    """A value as it would be typed: 1, not 1.0. A list of texts is one running text."""
    if isinstance(value, str):
        return value.strip()
    if value is None or value == {}:
        return ""
    if is_nested(value):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        pieces = [piece for piece in map(as_cell, value) if piece]
        return ("" if all(map(has_chinese, pieces)) else " ").join(pieces)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_nested(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(one, list | dict) for one in value))


def unpacked(value: Any) -> Any:
    """A list or an object, where a table's cell spells one out as JSON or as Python does. Else the value itself."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(value.strip())
    return value


def first_rows(rows: Iterable[One], length: Callable[[One], int], most: int = 2000, least: int = 20) -> list[One]:
    """Up to `most`. Beyond the `least`, fewer if they are long, so that memory does not follow their length."""
    taken, characters = [], 0
    for row in rows:
        taken.append(row)
        characters += length(row)
        if len(taken) == most or (len(taken) >= least and characters >= _CHARACTERS_AT_ONCE):
            break
    return taken


def check_shape(rows: int, columns: int, origin: str) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise GlassformerError(
            f"{origin} has {rows:,} rows of {columns:,} columns; the limits are {MOST_COLUMNS:,} columns and "
            f"{MOST_CELLS:,} cells. Delete what is not needed, and any stray cell far from the rest."
        )


def by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Like dict(), but a name that comes again is numbered, and its value is not lost."""
    named: dict[str, Any] = {}
    for name, value in pairs:
        named[f"{name} ({len(named)})" if name in named else name] = value
    return named
