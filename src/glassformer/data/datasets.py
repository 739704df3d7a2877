"""From a user's file to records, whatever its format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from glassformer.data import conversations, corpus, labels, pairs, preferences, questions, similar, spans, tagged
from glassformer.data.cells import MISSING, Row, as_cell
from glassformer.data.columns import NoSuchColumn, choose_columns
from glassformer.data.json_files import JSON_SUFFIXES, Item, is_json, json_items, json_table
from glassformer.data.layout import Layout
from glassformer.data.names import TURN_NAMES
from glassformer.data.records import CORPUS_TASKS, LABEL_TASKS, OPTIONAL_ROLES, ROLES, TASKS, Dataset, Record, Task
from glassformer.data.spreadsheets import SPREADSHEETS
from glassformer.data.table_files import as_table, ignore, read_content
from glassformer.data.tables import Table
from glassformer.data.text_files import TextFile, check_size
from glassformer.errors import GlassformerError, check_choice

_LONGEST_JSON_LINE = 1 << 24
_SAMPLE_ROWS = 1000
_READERS = {"classify": labels.from_table, "translate": pairs.from_table, "chat": conversations.from_table}
_READERS["prefer"] = preferences.from_table


def read_dataset(task: Task, path: Path, layout: Layout, targets: Path | None = None) -> Dataset:
    """`targets` is the other half of a parallel text."""
    check_choice("The task", task, TASKS)
    layout.check(task)
    if targets is not None and ROLES[task] != ("source", "target"):
        raise GlassformerError(f"The task {task} has no targets. Leave out --target-file.")
    dataset = Dataset(path)
    with naming(path):
        if task in CORPUS_TASKS:
            _read_corpus(task, dataset, layout)
        else:
            records = _read_records(task, dataset, layout, targets)
            if task in LABEL_TASKS:
                records = labels.respelled(records, layout.label_map or {}, dataset)
            dataset.remarks += labels.doubts(records) if task == "classify" else []
            dataset.records, dataset.count = records, len(records)
            dataset.characters = sum(record.characters for record in records)
    if not dataset.count:
        losses = "".join(f"; {loss}" for loss in dataset.losses())
        raise GlassformerError(f"{path} holds nothing to use for {task}{losses}. Check the file and the task.")
    return dataset


def read_alike(
    task: Task, path: Path, layout: Layout, earlier: Mapping[str, Any], targets: Path | None = None
) -> Dataset:
    """A file to score on. If it has the columns that `earlier`, the training file's facts, names, they are taken."""
    names = {role: column["name"] for role, column in earlier.get("columns", {}).items()}
    is_same_task = {*ROLES[task]} <= names.keys() <= {*ROLES[task], *OPTIONAL_ROLES.get(task, ())}
    if is_same_task and all(names.values()) and not layout.wanted and targets is None:
        with suppress(NoSuchColumn):
            return read_dataset(task, path, replace(layout, **{f"{role}_column": names[role] for role in names}))
    return read_dataset(task, path, layout, targets)


def holds_conversations(path: Path) -> bool:
    if path.suffix.lower() not in JSON_SUFFIXES:
        return False
    with TextFile(path).open() as lines:
        first = [item for _, item in islice(json_items(lines, Dataset(path)), 1)]
    return any("text" not in item or not item.keys().isdisjoint(TURN_NAMES) for item in first)


def holds_preferences(path: Path, layout: Layout) -> bool:
    with suppress(GlassformerError):
        return bool(read_dataset("prefer", path, layout).count)
    return False


def _read_records(task: Task, dataset: Dataset, layout: Layout, targets: Path | None) -> list[Record]:
    if targets is not None:
        if dataset.path.suffix.lower() in (*SPREADSHEETS, *JSON_SUFFIXES) or layout.wanted:
            raise GlassformerError("--target-file pairs the lines of two text files, which have no columns.")
        ignore(dataset, layout, "sheet", "separator", "header")
        return _READERS[task](pairs.aligned_table(dataset, targets), {}, dataset)
    content = read_content(dataset, layout)
    if task == "entities" and not isinstance(content, Table) and not _spells_lists(content):
        ignore(dataset, layout, "separator", "header", "offsets")
        dataset.layout += ", " * bool(dataset.layout) + "a token and its tag in each row"
        rows = tagged.token_rows(content) if isinstance(content, str) else content
        return tagged.from_token_rows(rows, layout.wanted, dataset)
    table = as_table(content, layout, dataset)
    if not table.rows:
        return []
    if task == "entities":
        return spans.from_table(table, layout, dataset)
    if task == "embed":
        return similar.from_table(questions.unfolded(table, dataset), layout, dataset)
    if task == "answer":
        return questions.from_table(questions.unfolded(table, dataset), layout.wanted, dataset)
    if task != "classify" and isinstance(content, str) and not any(table.names) and layout == Layout():
        pairs.check_not_prose(content)
    return _READERS[task](table, layout.wanted, dataset)


def _spells_lists(content: list[Row] | str) -> bool:
    text = content if isinstance(content, str) else " ".join(" ".join(row.cells) for row in content[:_SAMPLE_ROWS])
    return spans.SPELLED_LIST.search(text) is not None


def _read_corpus(task: Task, dataset: Dataset, layout: Layout) -> None:
    suffix = dataset.path.suffix.lower()
    if suffix in JSON_SUFFIXES:
        _read_json_corpus(task, dataset, layout)
    elif suffix not in (*SPREADSHEETS, ".csv", ".tsv") and layout == Layout():
        corpus.add_plain(dataset, TextFile(dataset.path))
    elif (table := as_table(read_content(dataset, layout), layout, dataset)).rows:
        columns = choose_columns(table, task, layout.wanted)
        table.account(dataset, columns)
        corpus.add_documents(dataset, lambda: ((row.place, table.cell(row, columns["text"])) for row in table.rows))
        if suffix == ".csv" and len(table.names) > 1 and not any(table.names):
            dataset.remarks.append("if each whole line is the text, rename the file to end in .txt")


def _read_json_corpus(task: Task, dataset: Dataset, layout: Layout) -> None:
    """The column is chosen from the first records, since all of them may not fit in memory."""
    file, dataset.layout = TextFile(dataset.path), "JSON"
    ignore(dataset, layout, "sheet", "separator", "header")
    with file.open() as lines:
        first = lines.read(_LONGEST_JSON_LINE).lstrip().partition("\n")[0]
        if first.startswith("[") or not is_json(first):  # one document, which is read whole
            check_size(dataset.path)

    def items() -> Iterator[Item]:
        with file.open() as lines:
            yield from json_items(lines, dataset)

    def documents() -> Iterator[tuple[str, str]]:
        for place, item in items():
            text = as_cell(item.pop(table.names[columns["text"]], None))
            for name in item:
                dataset.leave_out(name)
            yield place, "" if text in MISSING else text

    if (table := json_table(islice(items(), _SAMPLE_ROWS))).rows:
        columns = choose_columns(table, task, layout.wanted)
        table.account(dataset, columns)
        corpus.add_documents(dataset, documents)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A run may read several files, so each message names its own."""
    try:
        yield
    except GlassformerError as error:
        if str(path) in str(error):
            raise
        raise type(error)(f"{path}: {error}") from error
