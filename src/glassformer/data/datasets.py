"""From a user's file to records, whatever its format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from glassformer.data import conversations, corpus, labels, pairs, preferences, questions, similar, spans, tagged
from glassformer.data.cells import MISSING, Row, as_cell
from glassformer.data.columns import NoSuchColumn, choose_columns
from glassformer.data.json_files import JSON_SUFFIXES
from glassformer.data.layout import Layout
from glassformer.data.names import TURN_NAMES
from glassformer.data.records import CORPUS_TASKS, LABEL_TASKS, OPTIONAL_ROLES, ROLES, TASKS, Dataset, Record, Task
from glassformer.data.spreadsheets import SPREADSHEETS
from glassformer.data.table_files import TABLE_SUFFIXES, TableFile
from glassformer.data.text_files import TextFile, check_size
from glassformer.errors import GlassformerError, check_choice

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


def holds_conversations(path: Path, encoding: str | None = None) -> bool:
    if path.suffix.lower() not in (*JSON_SUFFIXES, ".parquet"):
        return False
    first = next(TableFile(Dataset(path), Layout(encoding=encoding)).items(), None)
    return first is not None and ("text" not in first[1] or not first[1].keys().isdisjoint(TURN_NAMES))


def holds_preferences(path: Path, layout: Layout) -> bool:
    with suppress(GlassformerError):
        return bool(read_dataset("prefer", path, layout).count)
    return False


def _read_records(task: Task, dataset: Dataset, layout: Layout, targets: Path | None) -> list[Record]:
    if targets is not None:
        if dataset.path.suffix.lower() in (*SPREADSHEETS, *JSON_SUFFIXES, ".parquet") or layout.wanted:
            raise GlassformerError("--target-file pairs the lines of two text files, which have no columns.")
        layout.ignore(dataset, "sheet", "separator", "header")
        return _READERS[task](pairs.aligned_table(dataset, targets, layout.encoding), {}, dataset)
    check_size(dataset.path)
    file = TableFile(dataset, layout)
    if task == "entities" and not file.records and (rows := _token_rows(file)) is not None:
        layout.ignore(dataset, "separator", "header", "offsets")
        dataset.layout = f"{dataset.layout}, " * bool(file.sheet) + "a token and its tag in each row"
        return tagged.from_token_rows(rows, layout.wanted, dataset)
    table = file.whole()
    if not table.rows:
        return []
    if task == "entities":
        return spans.from_table(table, layout, dataset)
    if task == "embed":
        return similar.from_table(questions.unfolded(table, dataset), layout, dataset)
    if task == "answer":
        return questions.from_table(questions.unfolded(table, dataset), layout.wanted, dataset)
    return _READERS[task](table, layout.wanted, dataset)


def _token_rows(file: TableFile) -> list[Row] | None:
    """None where cells spell out lists of spans or tags."""
    text = file.text.read() if file.text else " ".join(" ".join(row.cells) for row in file.rows())
    if spans.SPELLED_LIST.search(text):
        return None
    return tagged.token_rows(text) if file.text else list(file.rows())


def _read_corpus(task: Task, dataset: Dataset, layout: Layout) -> None:
    if dataset.path.suffix.lower() not in TABLE_SUFFIXES and layout.is_unsaid:
        corpus.add_plain(dataset, TextFile(dataset.path, layout.encoding))
        return
    if dataset.path.suffix.lower() not in (*JSON_SUFFIXES, ".parquet"):
        check_size(dataset.path)
    file = TableFile(dataset, layout)
    if not (table := file.sample if file.records else file.whole()).rows:  # records may not all fit in memory
        return
    columns = choose_columns(table, task, layout.wanted)
    table.account(dataset, columns)

    def documents() -> Iterator[tuple[str, str]]:
        if not file.records:
            yield from ((row.place, table.cell(row, columns["text"])) for row in table.rows)
        for place, item in file.items():
            text = as_cell(item.pop(table.names[columns["text"]], None))
            for name in item:
                dataset.leave_out(name)
            yield place, "" if text in MISSING else text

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
