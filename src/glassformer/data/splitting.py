"""Holding some data out for validation. The choice depends on the data alone, never on the seed."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from glassformer.data.corpus import Rereadable
from glassformer.data.records import CORPUS_TASKS, Dataset, Record, Task
from glassformer.errors import log

_FEWEST_TO_SPLIT = 20
_MOST_RECORDS = 1000
_MOST_CHARACTERS = 200_000
_DISTINCTIVE_LINE = 20  # bytes; shorter lines, such as a speaker's name, repeat in any text


@dataclass(frozen=True)
class Split:
    train: Iterable[Record]
    valid: list[Record]  # of a corpus, passages
    unseen: bool = True  # False where there was too little to hold any out


def split_off(task: Task, dataset: Dataset) -> Split:
    split = _split_corpus(dataset) if task in CORPUS_TASKS else _split_records(task, list(dataset.records))
    if not split.unseen:
        log.warning("There is too little distinct data to hold some out, so validation scores are on training data.")
    return split


def for_validation(task: Task, dataset: Dataset) -> list[Record]:
    """A user's own validation file. Of a large corpus, passages from all over it."""
    if task in CORPUS_TASKS:
        return evenly(dataset.records, _MOST_CHARACTERS, dataset.characters)
    return list(dataset.records)


def evenly(records: Iterable[Record], most: int, characters: int | None = None) -> list[Record]:
    """About `most` characters of the records, from beginning to end. `characters` is their total, if known."""
    characters = characters or sum(record.characters for record in records)
    taken, size, passed = [], 0, 0
    for record in records:
        if size * characters <= passed * most:
            taken.append(record)
            size += record.characters
        passed += record.characters
    return taken


def _split_records(task: Task, records: list[Record]) -> Split:
    """Records whose texts differ only in case, spaces and punctuation stay together, as do a passage's questions."""
    texts = (one.second if task == "answer" else one.text for one in records)
    keys = [hashlib.sha256(re.sub(r"\W", "", text.casefold()).encode() or text.encode()).digest() for text in texts]
    distinct = sorted(set(keys))
    if len(distinct) < _FEWEST_TO_SPLIT:
        return Split(records, records[:_MOST_RECORDS], unseen=False)
    held = set(distinct[: min(max(len(distinct) // 20, min(len(distinct) // 10, 200)), _MOST_RECORDS)])
    return Split(
        [record for record, key in zip(records, keys, strict=True) if key not in held],
        [record for record, key in zip(records, keys, strict=True) if key in held],
    )


def _split_corpus(dataset: Dataset) -> Split:
    """One passage in 20 at the most. A held line that the training text also has is not validated on."""
    stride = max(_FEWEST_TO_SPLIT, dataset.characters // _MOST_CHARACTERS)

    def side(held: bool) -> Iterator[Record]:
        return (record for at, record in enumerate(dataset.records, start=1) if (at % stride == 0) == held)

    passages = list(side(held=True))
    lines = {line.strip() for passage in passages for line in passage.text.split("\n")}
    unseen = {line for line in lines if len(line.encode()) >= _DISTINCTIVE_LINE}
    short = lines - unseen
    for record in side(held=False):
        unseen.difference_update(map(str.strip, record.text.split("\n")))
    valid = []
    for passage in passages:
        kept = [line for line in passage.text.split("\n") if line.strip() in unseen or line.strip() in short]
        if "".join(kept).strip():
            valid.append(Record("\n".join(kept), ends_document=passage.ends_document))
    if not valid or (lines - short and not unseen):
        return Split(dataset.records, for_validation("lm", dataset), unseen=False)
    return Split(Rereadable(lambda: side(held=False)), valid)
