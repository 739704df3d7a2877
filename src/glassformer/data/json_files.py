"""Records from JSON and JSON Lines, whichever the file's name claims."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from glassformer.data.cells import Row, by_name, check_shape, is_nested
from glassformer.data.names import TOKEN_NAMES, plain_name
from glassformer.data.records import Dataset
from glassformer.data.tables import Table
from glassformer.data.text_files import MOST_BYTES_AT_ONCE, TextFile, check_bytes
from glassformer.errors import GlassformerError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

Item = tuple[str, dict[str, Any]]  # a place in the file, and the record there by the names of its columns

_WRAPPERS = ("data", "records", "rows", "items", "train")


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    return by_name(_columns(record))


def json_records(file: TextFile, dataset: Dataset) -> Iterator[Item]:
    """As they are written. JSON Lines are read one at a time, so that a corpus need not fit in memory."""
    documents = _documents(file)
    opening = list(islice(documents, 2))
    for number, content in chain(opening, documents):
        listed = _listed_records(_by_row(content) if len(opening) == 1 else content, dataset)
        for index, record in enumerate([content] if listed is None else listed, start=1):
            place = f"record {index}" if listed is not None and len(opening) == 1 else f"line {number}"
            yield place, _as_object(record, place, dataset.path)


def json_table(items: Iterable[Item]) -> Table:
    items = list(items)
    names = list(dict.fromkeys(name for _, item in items for name in item))
    check_shape(len(items), len(names), "The JSON, with a column for each key,")
    return Table(names, [Row.of(place, [item.get(name) for name in names]) for place, item in items])


def _documents(file: TextFile) -> Iterator[tuple[int, Any]]:
    """Each with the line at which it begins."""
    with file.open() as text:
        numbered = enumerate(iter(lambda: text.readline(MOST_BYTES_AT_ONCE + 1), ""), start=1)
        filled = ((number, line) for number, line in numbered if line.strip())
        for number, first in islice(filled, 1):
            try:
                content = _parse(first, number, file.path)
            except GlassformerError:  # one document may run over many lines
                content = _parse(first + text.read(max(MOST_BYTES_AT_ONCE + 1 - len(first), 0)), number, file.path)
            yield number, content
        yield from ((number, _parse(line, number, file.path)) for number, line in filled)


def _parse(document: str, first_line: int, path: Path) -> Any:
    check_bytes(len(document), f"The JSON at line {first_line} of {path}")
    try:
        content = json.loads(document, strict=False, object_pairs_hook=by_name)
        if "\\ud" in document.lower():
            json.dumps(content, ensure_ascii=False).encode()  # half of a surrogate pair is not text
    except json.JSONDecodeError as error:
        place = f"line {first_line + min(error.lineno, document.rstrip().count(chr(10)) + 1) - 1}"
        raise GlassformerError(f"{path} is not valid JSON at {place}: {error.msg}. Mend that line.") from error
    except (ValueError, RecursionError) as error:
        raise GlassformerError(f"{path} cannot be read from line {first_line}: {error}. Mend it.") from error
    return content


def _by_row(content: Any) -> Any:
    """A table in one of pandas' other orientations, as a list of records. Anything else stays as it is."""
    if not isinstance(content, dict) or len(content) < 2:
        return content
    parts = list(content.values())
    if all(isinstance(part, dict) and part and part.keys() == parts[0].keys() for part in parts):
        if all(map(str.isdecimal, parts[0])):  # {"text": {"0": ...}}
            return [{name: part[row] for name, part in content.items()} for row in parts[0]]
        return [by_name([*part.items(), ("id", row)]) for row, part in content.items()]  # {"0": {"text": ...}}
    if not all(isinstance(part, list) and part for part in parts):
        return content
    if content.keys() - {"index"} == {"columns", "data"}:
        names = list(map(str, content["columns"]))
        if all(isinstance(row, list) and len(row) == len(names) for row in content["data"]):
            rest = {"index": content["index"]} if "index" in content else {}
            return {"data": [by_name(zip(names, row, strict=True)) for row in content["data"]], **rest}
    is_one_sentence = any(plain_name(name) in TOKEN_NAMES and not is_nested(part) for name, part in content.items())
    if is_one_sentence or any(len(part) != len(parts[0]) or isinstance(part[0], dict) for part in parts):
        return content
    return [dict(zip(content, row, strict=True)) for row in zip(*parts, strict=True)]  # {"text": [...]}


def _listed_records(content: Any, dataset: Dataset) -> list[Any] | None:
    """An array of records, bare or under a key such as "data". None where the content is one record itself."""
    if isinstance(content, list):
        return None if _is_turns(content) else content
    if not isinstance(content, dict):
        return None
    keys = [key for key in _WRAPPERS if isinstance(content.get(key), list) and not _is_turns(content[key])]
    if not keys or any(isinstance(content.get(key), str | int) for key in ("text", "label")):
        return None
    for key in content:
        if key != keys[0]:
            dataset.leave_out(key)
    return content[keys[0]]


def _is_turns(content: Any) -> bool:
    return isinstance(content, list) and bool(content) and isinstance(content[0], dict) and "role" in content[0]


def _as_object(content: Any, place: str, path: Path) -> dict[str, Any]:
    if _is_turns(content):
        return {"messages": content}
    if isinstance(content, str):
        return {"text": content}
    if isinstance(content, list):
        return {f"item {index}": value for index, value in enumerate(content)}
    if not isinstance(content, dict):
        raise GlassformerError(f'{path} has {content!r} at {place}. Give objects such as {{"text": "..."}}.')
    return content


def _columns(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """{"translation": {"de": ...}} gives the column "translation.de". An object of objects stays one value."""
    for key, value in record.items():
        if isinstance(value, dict) and value.keys() == {"choices"}:  # Label Studio's short export
            value = value["choices"]
        if isinstance(value, dict) and not all(isinstance(one, dict) for one in value.values()):
            yield from ((f"{key}.{inner}".strip().lower(), one) for inner, one in value.items())
        else:
            yield key.strip().lower(), value
