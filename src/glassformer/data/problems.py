"""Whether a classifier's texts have one label each, several, or a score; and its records, read as that."""

from collections.abc import Collection
from dataclasses import replace

from glassformer.data.label_lists import split_for
from glassformer.data.records import Dataset, Problem, Record, Skip, label_key
from glassformer.data.scores import MOST_RATINGS, are_scores, as_numbers, check_decimal_mark
from glassformer.errors import GlassformerError

_NONE_APPLY = ("none", "无", "没有")
_MEANINGS: dict[Problem, str] = {
    "single-label": "each number is a class; if they are amounts, give --problem regression",
    "multi-label": "a text may have several labels; if each cell is one class, give --problem single-label",
    "regression": "the labels are amounts, for a regression; if they are classes, give --problem single-label",
}


def settled(dataset: Dataset, problem: Problem | None, labels: Collection[str] = ()) -> Dataset:
    """Left out, the problem follows from the data. A file to score on is given the model's, and its `labels`."""
    records, known, is_guess = [*dataset.records], {*map(label_key, labels)}, problem is None
    if is_guess and dataset.rival:
        raise GlassformerError(
            f"{dataset.path}: The label could be {dataset.columns['label']} or {dataset.rival}. "
            "Choose with --label-column."
        )
    numbers = as_numbers({record.answer for record in records})
    problem = problem or _likely(records, dataset.columns["label"].name)
    if is_guess and (problem != "single-label" or len(numbers) > MOST_RATINGS):
        dataset.remarks.append(_MEANINGS[problem])
    if problem == "regression":
        check_decimal_mark(numbers)

    def with_one_label(record: Record) -> Record:
        key = label_key(record.answer)
        is_one_class = key in known if known else bool(key) and not is_guess
        if record.labels is not None and not is_one_class:
            raise Skip("several labels" if record.labels else "no label")
        if key == "-1" and known and key not in known:
            raise Skip("no label")
        return replace(record, labels=None)

    def with_any_labels(record: Record) -> Record:
        if record.labels is not None:
            return record
        if label_key(record.answer) in {*_NONE_APPLY} - known:
            return replace(record, labels=())
        return replace(record, labels=(record.answer,) if is_guess else split_for(known, record.answer))

    def with_score(record: Record) -> Record:
        if record.answer not in numbers:
            raise Skip("a score that is no number")
        return replace(record, labels=None, score=numbers[record.answer])

    readers = {"single-label": with_one_label, "multi-label": with_any_labels, "regression": with_score}
    if not (kept := dataset.usable(((record.place, record) for record in records), readers[problem])):
        raise GlassformerError(
            f"{dataset.path} holds nothing to use for {problem}; {'; '.join(dataset.losses())}. "
            "Check the file, or name the right column with --label-column."
        )
    characters = sum(record.characters for record in kept)
    return replace(dataset, records=kept, count=len(kept), characters=characters, problem=problem)


def _likely(records: list[Record], name: str) -> Problem:
    """A stray row or two with several labels is a slip."""
    several = [record for record in records if len(record.all_labels) > 1]
    if len(several) <= min(max(2, len(records) / 100), len(records) / 10):
        return "regression" if are_scores([record.answer for record in records], name) else "single-label"
    numbers = as_numbers(label for record in several for label in record.all_labels)
    if sum(not number.is_integer() for number in numbers.values()) > MOST_RATINGS:
        raise GlassformerError(
            f"The label at {several[0].place} is a list of scores, and a regression learns one. Give each a column, "
            "and choose one with --label-column."
        )
    return "multi-label"
