"""What a user's file holds, once it is read."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any, Literal, TypeVar, get_args

from glassformer.data.cells import MOST_COLUMNS
from glassformer.text.chat_template import Message, all_words
from glassformer.text.sentences import split_passage
from glassformer.text.tools import Tool

Task = Literal["lm", "mlm", "translate", "classify", "entities", "chat", "embed", "answer", "prefer"]
TASKS: tuple[Task, ...] = get_args(Task)
CORPUS_TASKS = ("lm", "mlm")  # they read running text, which may not fit in memory
CHAT_TASKS = ("chat", "prefer")
LABEL_TASKS: tuple[Task, ...] = ("classify", "entities")

# What each task takes from a table, in the order in which the columns are chosen.
ROLES: dict[Task, tuple[str, ...]] = {
    "lm": ("text",),
    "mlm": ("text",),
    "classify": ("label", "text"),
    "translate": ("source", "target"),
    "chat": ("source", "target"),
    "entities": ("label", "text"),
    "embed": ("text", "second"),
    "answer": ("text", "second", "label"),  # a question, a passage and the answer
    "prefer": ("source", "target", "second"),  # a prompt, the chosen reply and the rejected one
}
OPTIONAL_ROLES: dict[Task, tuple[str, ...]] = {"classify": ("second",), "embed": ("label",)}

# What a classifier learns of a text: one label, any number of labels, or a number.
Problem = Literal["single-label", "multi-label", "regression"]
PROBLEMS: tuple[Problem, ...] = get_args(Problem)

# Keys of an assistant's turn. It counts in the loss by its weight, which is 1 if left out; at 0 it is only read.
# Where parts of its words count otherwise, the pieces are all its words in order, each as (text, weight).
WEIGHT, PIECES = "weight", "pieces"

NamedSpan = tuple[int, int, str]  # [start, end) in a text, and the kind of entity
Source = TypeVar("Source")
Read = TypeVar("Read")

_SOURCES_COUNTED = 500
_MOST_DESCRIBED = 6  # of more unused columns, only the names are given


def label_key(label: str) -> str:
    """The same for Good and GOOD, and for 1, 1.0 and a full-width １."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", label).casefold())


class Skip(Exception):
    """A row cannot be used. The message is the reason, and is the same for all such rows."""


@dataclass(frozen=True, slots=True)
class Record:
    text: str  # what the model reads; of a conversation, the user's words
    answer: str = ""  # a target text or a label
    spans: tuple[NamedSpan, ...] = ()
    messages: tuple[Message, ...] = ()
    ends_document: bool = False  # for a passage of a corpus
    second: str = ""  # of a pair of texts. Its spans are then the answer to a question
    references: tuple[str, ...] = ()  # every answer that counts as right
    labels: tuple[str, ...] | None = None  # where `answer` is a cell that lists them, or they have no one cell
    score: float | None = None  # how alike the two texts are, or the number that a regression is to give
    negatives: tuple[str, ...] = ()  # texts that do not belong with `text`, as `second` does
    rejected: tuple[Message, ...] = ()  # `messages` again, with a worse last reply
    tools: tuple[Tool, ...] = ()  # that the conversation offers
    place: str = field(default="", compare=False)  # in the file

    @property
    def characters(self) -> int:
        said = sum(len(all_words(message)) for message in self.messages + self.rejected)
        return said or sum(map(len, (self.text, self.second, self.answer, *self.negatives)))

    @property
    def all_labels(self) -> tuple[str, ...]:
        return (self.answer,) if self.labels is None else self.labels


@dataclass(frozen=True)
class Column:
    number: int
    name: str  # "" where there is no header
    example: str

    def __str__(self) -> str:
        name = f"{self.name!r}, " if self.name else ""
        holds = f"such as {self.example[:16] + '…' * (len(self.example) > 16)!r}" if self.example else "empty"
        return f"column {self.number} ({name}{holds})"


@dataclass
class Dataset:
    path: Path
    layout: str = ""  # how the file was understood
    columns: dict[str, Column] = field(default_factory=dict)  # by role
    records: Iterable[Record] = ()  # may be read again and again; a corpus comes from disk each time
    count: int = 0  # rows, sentences, conversations or, of plain text, lines that are not blank
    characters: int = 0
    skipped: dict[str, list[str]] = field(default_factory=dict)  # reason -> the places, such as "line 7"
    unused: dict[str, str] = field(default_factory=dict)  # the name of a column, key or sheet -> its description
    remarks: list[str] = field(default_factory=list)  # what the user may want to check
    problem: Problem = "single-label"  # for classify
    rival: Column | None = None  # of scores, which may be the label as well as the column that was guessed

    def leave_out(self, name: str, description: str = "") -> None:
        if name not in self.unused and len(self.unused) <= MOST_COLUMNS:  # a corpus's records may each bring new keys
            self.unused[name] = description or repr(name[:40])

    def usable(self, sources: Iterable[tuple[str, Source]], read: Callable[[Source], Read]) -> list[Read]:
        """Read each source, which comes with its place. One that raises Skip is counted."""
        records = []
        for place, source in sources:
            try:
                records.append(read(source))
            except Skip as reason:
                self.skip(reason, place)
        return records

    def skip(self, reason: object, place: str) -> None:
        self.skipped.setdefault(str(reason), []).append(place)

    @property
    def skipped_count(self) -> int:
        return sum(map(len, self.skipped.values()))

    def losses(self) -> list[str]:
        """All that the file holds and the records do not."""
        unused = list(self.unused.values())
        if len(unused) > _MOST_DESCRIBED:
            unused = [", ".join(repr(name[:40]) for name in self.unused)]
        skipped = [f"{len(places):,} with {reason} (first at {places[0]})" for reason, places in self.skipped.items()]
        return [*(f"not used: {one}" for one in unused), *(f"skipped {one}" for one in skipped)]

    def describe(self) -> str:
        lines = [f"{self.path}: {self.layout}, {self.count:,} records, {self.characters:,} characters"]
        lines += [f"{role}: {column}" for role, column in self.columns.items()]
        return "\n  ".join([*lines, *self.remarks, *self.losses()])

    def facts(self, task: Task) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "records": self.count,
            "skipped": self.skipped_count,
            "reasons": {reason: len(places) for reason, places in self.skipped.items()},
            "characters": self.characters,
            "layout": self.layout,
            "columns": {role: {"number": one.number, "name": one.name} for role, one in self.columns.items()},
            "unused": list(self.unused),
        }
        if task == "classify":
            labels = Counter(label for record in self.records if record.score is None for label in record.all_labels)
            facts |= {"problem": self.problem, "labels": dict(labels.most_common())}
        if task == "embed" and (negatives := sum(len(record.negatives) for record in self.records)):
            facts["negatives"] = negatives
        if task == "translate":  # `translate` cuts no text for a model that learned to read several at once
            sample = islice(self.records, 0, None, self.count // _SOURCES_COUNTED + 1)
            facts["sentences"] = median_low(len(split_passage(record.text).sentences) for record in sample)
        if task == "entities":
            kinds = Counter(kind for record in self.records for *_, kind in record.spans)
            facts |= {"entities": kinds.total(), "labels": dict(kinds.most_common())}
        return facts
