"""Objects from JSON and JSON Lines, whichever the file's name claims."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from glassformer.data.csv_files import Row, as_cell, check_shape
from glassformer.data.tables import Table
from glassformer.data.text_files import MOST_BYTES_AT_ONCE, check_bytes
from glassformer.errors import GlassformerError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

Item = tuple[str, dict[str, Any]]  # a place in the file, and the object there with its keys in lower case


def json_items(file: TextIO, path: Path) -> Iterator[Item]:
    """JSON Lines are read one at a time, so that a corpus need not fit in memory."""
    numbered = enumerate(iter(lambda: file.readline(MOST_BYTES_AT_ONCE + 1), ""), start=1)
    first_number, first = next(((number, line) for number, line in numbered if line.strip()), (0, ""))
    if not first:
        return
    if first.rstrip()[-1] in "}]" and is_json(first):
        documents: Iterable[tuple[int, str]] = chain([(first_number, first)], numbered)
    else:
        documents = [(first_number, first + file.read(max(MOST_BYTES_AT_ONCE + 1 - len(first), 0)))]
    for number, document in documents:
        if not document.strip():
            continue
        check_bytes(len(document), f"The JSON at line {number} of {path}")
        content = _parse(document, number, path)
        if listed := _listed_records(content):
            places = (f"record {index}" for index in range(1, len(listed) + 1))
            yield from ((place, _checked(one, place, path)) for place, one in zip(places, listed, strict=True))
        elif content != []:
            yield f"line {number}", _checked(content, f"line {number}", path)


def json_table(items: Iterable[Item]) -> Table:
    flat = [(place, flat_cells(item)) for place, item in items]
    names = list(dict.fromkeys(name for _, cells in flat for name in cells))
    check_shape(len(flat), len(names), "The JSON, with a column for each key,")
    return Table(names, [Row(place, [cells.get(name, "") for name in names]) for place, cells in flat])


def flat_cells(item: dict[str, Any]) -> dict[str, str]:
    """An object's plain values. {"translation": {"de": ...}} gives the column "translation.de"."""
    nested = {
        f"{key}.{inner}": one for key, value in item.items() if isinstance(value, dict) for inner, one in value.items()
    }
    return {name: as_cell(value) for name, value in (item | nested).items() if not isinstance(value, list | dict)}


def is_json(line: str) -> bool:
    try:
        json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _parse(document: str, first_line: int, path: Path) -> Any:
    try:
        content = json.loads(document, strict=False)
        if "\\ud" in document.lower():
            json.dumps(content, ensure_ascii=False).encode()  # half of a surrogate pair is not text
    except json.JSONDecodeError as error:
        place = f"line {first_line + min(error.lineno, document.rstrip().count(chr(10)) + 1) - 1}"
        raise GlassformerError(f"{path} is not valid JSON at {place}: {error.msg}. Mend that line.") from error
    except (ValueError, RecursionError) as error:
        raise GlassformerError(f"{path} cannot be read from line {first_line}: {error}. Mend it.") from error
    return content


def _listed_records(content: Any) -> list[Any]:
    """An array of records, bare or under a key such as "data". A bare array of turns is one conversation."""
    if isinstance(content, dict):
        wrapped = [content[key] for key in ("data", "records", "rows", "items", "train") if key in content]
        content = wrapped[0] if wrapped else None
    return content if isinstance(content, list) and not _is_turns(content) else []


def _is_turns(content: Any) -> bool:
    return isinstance(content, list) and bool(content) and isinstance(content[0], dict) and "role" in content[0]


def _checked(content: Any, place: str, path: Path) -> dict[str, Any]:
    if _is_turns(content):
        return {"messages": content}
    if isinstance(content, str):
        return {"text": content}
    if isinstance(content, list):
        return {f"item {index}": value for index, value in enumerate(content)}
    if not isinstance(content, dict):
        raise GlassformerError(f'{path} has {content!r} at {place}. Give objects such as {{"text": "..."}}.')
    return {key.strip().lower(): value for key, value in content.items()}
