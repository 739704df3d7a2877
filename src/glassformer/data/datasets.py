"""From a user's file to records, whatever its format."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from glassformer.data import conversations, corpus, tagged
from glassformer.data.columns import KNOWN_NAMES, ROLES, Wanted, choose_columns
from glassformer.data.csv_files import SEPARATORS, Row, find_separator, text_rows
from glassformer.data.json_files import JSON_SUFFIXES, Item, flat_cells, is_json, json_items, json_table
from glassformer.data.records import CORPUS_TASKS, TASKS, Dataset, Record, Skip, Task, label_key
from glassformer.data.spreadsheets import SPREADSHEETS, sheet_rows
from glassformer.data.tables import Table, make_table, plain_name
from glassformer.data.text_files import TextFile, check_size, read_text
from glassformer.errors import GlassformerError, check_choice

_LONGEST_JSON_LINE = 1 << 24
_SECOND_TEXTS = ("textb", "sentence2", "hypothesis")

Source = TypeVar("Source")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The user's word on how a file is laid out. What is None is worked out."""

    text_column: str | int | None = None
    label_column: str | int | None = None
    source_column: str | int | None = None
    target_column: str | int | None = None
    header: bool | None = None
    separator: str | None = None

    def wanted(self, task: Task) -> Wanted:
        given = {role: getattr(self, f"{role}_column") for role in ("text", "label", "source", "target")}
        wanted = {role: column for role, column in given.items() if column is not None}
        if unused := wanted.keys() - ROLES[task]:
            flags = " and ".join(f"--{role}-column" for role in ROLES[task])
            raise GlassformerError(f"The task {task} has no {min(unused)} column. It takes {flags}.")
        return wanted


def read_dataset(task: Task, path: Path, layout: Layout) -> Dataset:
    check_choice("The task", task, TASKS)
    dataset = _read_corpus(task, path, layout) if task in CORPUS_TASKS else _read_records(task, path, layout)
    if not dataset.count:
        skipped = "".join(f"; skipped {note}" for note in dataset.skip_notes())
        raise GlassformerError(f"{path} holds nothing to use for {task}{skipped}. Check the file and the task.")
    return dataset


def read_alike(task: Task, path: Path, layout: Layout, earlier: Mapping[str, Any]) -> Dataset:
    """A file to score on. If it has the columns that `earlier`, the training file's facts, names, they are taken."""
    names = {role: column["name"] for role, column in earlier.get("columns", {}).items()}
    if names.keys() == set(ROLES[task]) and all(names.values()) and not layout.wanted(task):
        with suppress(GlassformerError):
            return read_dataset(task, path, replace(layout, **{f"{role}_column": names[role] for role in names}))
    return read_dataset(task, path, layout)


def holds_conversations(path: Path) -> bool:
    if path.suffix.lower() not in JSON_SUFFIXES:
        return False
    with TextFile(path).open() as lines:
        return any(
            conversations.has_messages(item) or "text" not in item for _, item in islice(json_items(lines, path), 1)
        )


def _read_corpus(task: Task, path: Path, layout: Layout) -> Dataset:
    suffix, wanted = path.suffix.lower(), layout.wanted(task)
    if suffix in JSON_SUFFIXES:
        file, dataset = TextFile(path), Dataset(path, "JSON")
        with file.open() as lines:
            first = lines.read(_LONGEST_JSON_LINE).lstrip().partition("\n")[0]
            if first.startswith("[") or not is_json(first):  # one document, which is read whole
                check_size(path)

        def items() -> Iterator[Item]:
            with file.open() as lines:
                yield from json_items(lines, path)

        if (table := json_table(islice(items(), 1000))).rows:
            name = table.names[_choose(table, task, wanted, dataset)["text"]]
            corpus.add_documents(dataset, lambda: ((place, flat_cells(item).get(name, "")) for place, item in items()))
        return dataset
    if suffix in (*SPREADSHEETS, ".csv", ".tsv") or layout != Layout():
        dataset = Dataset(path, "")
        table = _table(path, None if suffix in SPREADSHEETS else read_text(path), layout, wanted, dataset)
        column = _choose(table, task, wanted, dataset)["text"]
        corpus.add_documents(dataset, lambda: ((row.place, row.cells[column]) for row in table.rows))
        return dataset
    return corpus.read_plain(TextFile(path))


def _read_records(task: Task, path: Path, layout: Layout) -> Dataset:
    suffix, wanted, dataset = path.suffix.lower(), layout.wanted(task), Dataset(path, "JSON")
    text = None if suffix in SPREADSHEETS else read_text(path)
    if text is not None and (suffix in JSON_SUFFIXES or re.match(r'\s*\[?\s*\{\s*"', text)):
        records = _from_json(task, list(json_items(io.StringIO(text), path)), wanted, dataset)
    elif task == "entities":
        dataset.layout = "a token and its tag in each row"
        records = list(
            tagged.from_token_rows(sheet_rows(path) if text is None else tagged.token_rows(text), wanted, dataset)
        )
    else:
        table = _table(path, text, layout, wanted, dataset)
        cells = [dict(zip(map(plain_name, table.names), row.cells, strict=True)) for row in table.rows]
        records = _from_table(task, table, cells, wanted, dataset)
    dataset.records = _with_one_spelling(records) if task in ("classify", "entities") else records
    if task == "classify":
        _remark_on_lone_labels(dataset)
    dataset.count = len(records)
    dataset.characters = sum(record.characters for record in records)
    return dataset


def _from_json(task: Task, items: list[Item], wanted: Wanted, dataset: Dataset) -> list[Record]:
    if task == "entities":
        return _usable(items, lambda item: tagged.from_item(item, wanted), dataset)
    if not items or (task == "chat" and any(conversations.has_messages(item) for _, item in items)):
        return _usable(items, conversations.from_messages, dataset)
    return _from_table(task, json_table(items), [item for _, item in items], wanted, dataset)


def _table(path: Path, text: str | None, layout: Layout, wanted: Wanted, dataset: Dataset) -> Table:
    """`text` is None for a spreadsheet."""
    if text is None:
        dataset.layout, rows = "a spreadsheet", sheet_rows(path)
    elif separator := _given_separator(layout) or find_separator(text):
        dataset.layout = f"cells parted by {SEPARATORS.get(separator, repr(separator))}"
        rows = text_rows(re.sub(r"\Asep=.\n", "\n", text), separator, path)
    else:
        dataset.layout, rows = "one column", text_rows(text, "\t", path)
    named = {plain_name(name) for name in wanted.values() if isinstance(name, str) and not name.isdecimal()}
    return make_table(rows, KNOWN_NAMES | named, layout.header, dataset)


def _from_table(
    task: Task, table: Table, objects: list[dict[str, Any]], wanted: Wanted, dataset: Dataset
) -> list[Record]:
    """`objects` holds each row again, by the columns' names."""
    if not table.rows:
        return []
    columns = _choose(table, task, wanted, dataset)
    asked, answered = (columns[role] for role in (("text", "label") if task == "classify" else ("source", "target")))
    taken = {plain_name(table.names[column]) for column in columns.values()}
    joined = conversations.EXTRAS if task == "chat" else conversations.INPUTS if "instruction" in taken else ()
    for column, name in enumerate(map(plain_name, table.names)):
        if column in columns.values() or name in joined or not table.values(column):
            continue
        if task == "classify" and name in _SECOND_TEXTS and "text" not in wanted:
            raise GlassformerError(
                f"{dataset.path} has a second text in {table.title(column)}, and a model reads one. "
                "Join them in one column, or choose one with --text-column."
            )
        dataset.remarks.append(f"not used: {table.title(column)}")

    def record(source: tuple[Row, dict[str, Any]]) -> Record:
        text, answer = source[0].cells[asked], source[0].cells[answered]
        rest = {plain_name(name): value for name, value in source[1].items() if plain_name(name) in {*joined} - taken}
        if task == "chat":
            return conversations.from_exchange(text, answer, rest)
        text = conversations.with_input(text, rest)
        if not text or not answer:
            raise Skip("no text" if not text else "no label" if task == "classify" else "no target")
        return Record(text, answer)

    return _usable(((row.place, (row, item)) for row, item in zip(table.rows, objects, strict=True)), record, dataset)


def _choose(table: Table, task: Task, wanted: Wanted, dataset: Dataset) -> dict[str, int]:
    try:
        columns = choose_columns(table, task, wanted)
    except GlassformerError as error:
        raise GlassformerError(f"{dataset.path}: {error}") from error
    dataset.columns = {role: table.column(number) for role, number in columns.items()}
    return columns


def _usable(sources: Iterable[tuple[str, Source]], read: Callable[[Source], Record], dataset: Dataset) -> list[Record]:
    records = []
    for place, source in sources:
        try:
            records.append(read(source))
        except Skip as reason:
            dataset.skip(reason, place)
    return records


def _with_one_spelling(records: list[Record]) -> list[Record]:
    """A label that is spelled in several ways takes the commonest."""
    counts = Counter(label for one in records for label in (one.answer, *(kind for *_, kind in one.spans)))
    usual = {label_key(label): label for label, _ in reversed(counts.most_common())}
    return [
        replace(
            one,
            answer=usual[label_key(one.answer)],
            spans=tuple((start, end, usual[label_key(kind)]) for start, end, kind in one.spans),
        )
        for one in records
    ]


def _remark_on_lone_labels(dataset: Dataset) -> None:
    """Among frequent labels, one that occurs once is often a slip, or the end of a text with a stray separator."""
    counts = Counter(record.answer for record in dataset.records)
    if (lone := [label for label, count in counts.items() if count == 1]) and max(counts.values()) >= 10:
        dataset.remarks.append(f"labels that occur only once: {len(lone):,}, such as {lone[0][:30]!r}")


def _given_separator(layout: Layout) -> str | None:
    separator = "\t" if layout.separator in ("tab", r"\t") else layout.separator
    if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
        raise GlassformerError(f"The separator must be one character, or the word tab, not {separator!r}.")
    return separator
