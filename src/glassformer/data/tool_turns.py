"""Tools and their calls, as training files hold them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from glassformer.data.cells import Row, as_cell, is_nested, unpacked
from glassformer.data.records import Skip
from glassformer.data.tables import Table
from glassformer.errors import GlassformerError
from glassformer.text.tools import Tool, read_calls, read_tools

TOOLS = "tools"  # the key of those that a turn offers


def tool_columns(table: Table) -> list[int]:
    """A column of that name may also be about hammers."""
    named = table.named((TOOLS, "functions", "input.tools"))
    return [
        at for at in named if any(row.cells[at] == "[]" or is_nested(unpacked(row.values[at])) for row in table.rows)
    ]


def tools_in(row: Row, columns: list[int]) -> tuple[Tool, ...]:
    return tools_of([tool for column in columns for tool in _listed(row.values[column])])


def tools_of(value: Any) -> tuple[Tool, ...]:
    with _skipping("tools that are not a list of named functions"):
        return tuple(read_tools(_listed(value)))


def calls_in(value: Any) -> list[dict[str, Any]]:
    """An id is kept, since a result may name it."""
    with _skipping("a tool call that lacks a name, or an object of arguments"):
        given = _listed(value)
        calls = zip(read_calls(given), given, strict=True)
        return [call.entry | ({"id": own["id"]} if own.get("id") else {}) for call, own in calls]


def _listed(value: Any) -> list[Any]:
    value = unpacked(value)
    return value if isinstance(value, list) else [value] if as_cell(value) else []


@contextmanager
def _skipping(reason: str) -> Iterator[None]:
    try:
        yield
    except GlassformerError as error:
        raise Skip(reason) from error
