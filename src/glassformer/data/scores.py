"""Numbers as people type them, and whether a column of them holds amounts or the numbers of classes."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from glassformer.data.names import AMOUNT_NAME, plain_name
from glassformer.errors import GlassformerError

MOST_RATINGS = 11  # whole numbers, as from 0 to 10, that are classes whatever their column is called

_UNITS = re.compile(r"[¥$€£]\s?|\s?[%€分元]$")
_WITH_POINT = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?")


def as_numbers(cells: Iterable[str]) -> dict[str, float]:
    """Those that are numbers. The decimal mark is the one by which more of them can be read, or else the point."""
    bare = {cell: _UNITS.sub("", _plain(cell)) for cell in cells}
    by_point = {cell: float(re.sub("[, ']", "", own)) for cell, own in bare.items() if _WITH_POINT.fullmatch(own)}
    by_comma = {
        cell: float(re.sub("[. ']", "", own).replace(",", "."))
        for cell, own in bare.items()
        if _WITH_COMMA.fullmatch(own)
    }
    numbers = by_comma if len(by_comma) > len(by_point) else by_point
    return {cell: number for cell, number in numbers.items() if math.isfinite(number)}


def check_decimal_mark(cells: Iterable[str]) -> None:
    numbers = [*as_numbers(cells)]
    if numbers and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in numbers):
        raise GlassformerError(
            f"In scores such as {numbers[0]}, the comma may mark the thousands or the decimals. "
            "Write them with no comma, and with a point before any decimals."
        )


def are_scores(cells: list[str], name: str) -> bool:
    """`name` is their column's."""
    numbers = as_numbers(cells)
    counts = Counter(numbers[cell] for cell in cells if cell in numbers)
    are_codes = any(re.fullmatch(r"0\d+", cell) for cell in numbers)
    if len(counts) < 3 or counts.total() < 0.8 * len(cells) or are_codes:
        return False
    if 20 * sum(count for number, count in counts.items() if not number.is_integer()) >= counts.total():
        return True
    if len(counts) <= MOST_RATINGS:
        return False
    if AMOUNT_NAME.search(plain_name(name)) or max(counts) == 100 or any(map(_UNITS.search, map(_plain, numbers))):
        return True
    # Classes are numbered with no gaps, or else each is met again and again.
    are_numbered = min(counts) in (0, 1) and len(counts) == max(counts) - min(counts) + 1
    return not are_numbered and 4 * sum(count == 1 for count in counts.values()) >= len(counts)


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower().replace("\N{MINUS SIGN}", "-")
