"""Texts with their labels as a file gives them, and the spelling of labels. problems.py goes on from here."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from glassformer.data.cells import Row
from glassformer.data.columns import (
    NoSuchColumn,
    choose_columns,
    column_number,
    only,
    score_columns,
    text_columns,
    with_pair,
)
from glassformer.data.label_lists import LabelColumns, Labels, are_marks, listed, split_cells
from glassformer.data.layout import Wanted
from glassformer.data.names import LIST_NAMES, NAMES, SCORE_NAMES, is_bookkeeping
from glassformer.data.records import Dataset, Record, Skip, label_key
from glassformer.data.scores import MOST_RATINGS, are_scores, as_numbers
from glassformer.data.tables import Table
from glassformer.errors import GlassformerError

_LABEL_NAMES = " ".join(NAMES["label"]).split()
_SCORE_NAMES = (*SCORE_NAMES, "rating", "评分", "得分")
_TOTALS = ("total", "grand total", "合计", "总计")  # that open a spreadsheet's last row
_UNLABELLED = ("null", "unlabeled", "unlabelled", "未标注", "待标注")
_BLANK_MARKS = ("-", "--", "–", "—", "——", "?", "/", "_")
_MAYBE_MISSING = ("na", "none", "无")
_WORD = re.compile(r"[\u3400-\u9fff]{1,2}|[^\W\d\u3400-\u9fff]+")


def from_table(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    if len(table.rows) > 1 and label_key(next(filter(None, table.rows[-1].cells), "")).rstrip(":") in _TOTALS:
        dataset.skip("the columns' totals", table.rows[-1].place)
        table = replace(table, rows=table.rows[:-1])
    columns, each = _choose(table, wanted)
    table.account(dataset, columns, each)
    if "label" not in wanted and not each and not table.named(_LABEL_NAMES):
        rivals = [at for at in table.named(_SCORE_NAMES) if are_scores(table.values(at), table.names[at])]
        dataset.rival = table.column(rivals[0]) if rivals and columns["label"] not in rivals else None
    if each:  # named as --label-column takes them, so that a file to score on is read alike
        names = ",".join(table.names[column] or str(column) for column in each)
        dataset.columns["label"] = replace(dataset.columns["label"], name=names)
    labels_of = LabelColumns(table, each).labels if each else _LabelCells(table, columns["label"]).labels

    def record(row: Row) -> Record:
        if not (text := table.cell(row, columns["text"])):
            raise Skip("no text")
        labels = tuple(dict.fromkeys(labels_of(row)))
        second = table.cell(row, columns["second"]) if "second" in columns else ""
        if "second" in columns and not second:
            raise Skip("no second text")
        if len(labels) == 1:
            return Record(text, labels[0], second=second, place=row.place)
        is_plain = not each and listed(row.values[columns["label"]]) is None
        cell = table.cell(row, columns["label"]) if is_plain else ""  # it may be one class after all
        return Record(text, cell, second=second, labels=labels, place=row.place)

    return dataset.usable(((row.place, row) for row in table.rows), record)


class _LabelCells:
    """One column, whose cells are labels or lists of them."""

    def __init__(self, table: Table, column: int) -> None:
        self._table, self._column = table, column
        lists, cells = [], []
        for row in table.rows:
            with suppress(Skip):
                if (own := listed(row.values[column])) is not None:
                    lists.append(own)
                elif cell := table.cell(row, column):
                    cells.append(cell)
        self._are_marks = are_marks(lists)
        self._parts = split_cells(cells, table.names[column])
        if any(len(one) > 1 for one in lists):  # beside [a, b], the brackets of [a] are no part of its name
            self._parts |= {cell: (cell[1:-1].strip(),) for cell in cells if re.fullmatch(r"\[.+\]", cell)}

    def labels(self, row: Row) -> Labels:
        if (own := listed(row.values[self._column])) is not None:
            return tuple(str(at) for at, mark in enumerate(own) if label_key(mark) == "1") if self._are_marks else own
        if not (cell := self._table.cell(row, self._column)):
            raise Skip("no label")
        return self._parts[cell]


def _choose(table: Table, wanted: Wanted) -> tuple[dict[str, int], list[int]]:
    """The column for each role and, where each label has a column, those."""
    each = _named_columns(table, wanted["label"]) if "label" in wanted else []
    wanted = {**wanted, "label": each[0]} if each else wanted
    if len(table.names) > 2 and not any(table.names):
        with suppress(GlassformerError):  # one of the two texts may be needed as the label
            return choose_columns(table, "classify", pair_or_text(table, wanted, may_guess=True)), each
    wanted = pair_or_text(table, wanted, may_guess=False)
    try:
        return choose_columns(table, "classify", wanted), each
    except GlassformerError:
        if "label" in wanted or table.named(_LABEL_NAMES):
            raise
        each = LabelColumns.find(table)
        if not (found := each[:1] or table.named(LIST_NAMES) or _score_columns(table)):
            raise
        taken = [*each, *found, *(column_number(table, role, name) for role, name in wanted.items())]
        if any(_may_hold_classes(table, at) for at in range(len(table.names)) if at not in taken):
            raise
    # No one column holds classes, but there is a column for each label, or one of lists or of scores.
    label = only(table, "label", found)
    return choose_columns(table, "classify", pair_or_text(table, {**wanted, "label": label}, may_guess=True)), each


def _named_columns(table: Table, name: str | int) -> list[int]:
    """Those of --label-column A,B,C. None, if it names one."""
    with suppress(NoSuchColumn):
        column_number(table, "label", name)
        return []
    return [column_number(table, "label", one.strip()) for one in re.split("[,，、]", str(name))]


def _score_columns(table: Table) -> list[int]:
    def is_id(column: int) -> bool:
        are_whole = all(map(str.isdecimal, table.values(column)))
        return is_bookkeeping(table.names[column]) or (are_whole and not score_columns(table, [column]))

    return [at for at, name in enumerate(table.names) if are_scores(table.values(at), name) and not is_id(at)]


def _may_hold_classes(table: Table, column: int) -> bool:
    kinds = len(set(table.values(column)))
    return not is_bookkeeping(table.names[column]) and 1 < kinds <= min(len(table.rows) / 4, MOST_RATINGS)


def pair_or_text(table: Table, wanted: Wanted, may_guess: bool) -> Wanted:
    """A text that is named alone is read alone. With no header, two columns of texts are a guess at a pair."""
    if "text" in wanted and "second" not in wanted:
        return wanted
    if not may_guess or any(table.names) or "second" in wanted:
        return with_pair(table, wanted, by_content=False)
    label = column_number(table, "label", wanted["label"]) if "label" in wanted else None
    columns = [column for column in range(len(table.names)) if column != label]
    varied = [at for at in text_columns(table, columns) if 2 * len(set(table.values(at))) > len(table.rows)]
    # A query comes again with each of its candidates, and may be far shorter than they are.
    texts = varied if len(varied) == 2 else [at for at in columns if at in varied or _holds_sentences(table, at)]
    return {**wanted, "text": texts[0], "second": texts[1]} if len(texts) == 2 else wanted


def _holds_sentences(table: Table, column: int) -> bool:
    """And no names, dates, addresses or licences."""
    distinct = [*dict.fromkeys(table.values(column))][:1000]
    if len(distinct) < 3 or not text_columns(table, [column]):
        return False
    is_note = any(mark in os.path.commonprefix(distinct) for mark in "/#©")
    return not is_note and fmean(len(_WORD.findall(text)) for text in distinct) >= 3


def respelled(records: list[Record], label_map: Mapping[str, str], dataset: Dataset) -> list[Record]:
    """Labels follow the user's map. One that is spelled in several ways takes the commonest.

    A record whose label stands for none is skipped, unless the map names that label.
    """
    counts = Counter(
        label for one in records for label in (one.answer, *(one.labels or ()), *(kind for *_, kind in one.spans))
    )
    usual = {label_key(label): label for label, _ in reversed(counts.most_common())}
    mapped = {label_key(str(old)): usual.get(label_key(str(new)), str(new)) for old, new in label_map.items()}
    if idle := [str(old) for old in label_map if label_key(str(old)) not in usual]:
        dataset.remarks.append(f"--label-map names labels that do not occur: {', '.join(idle)}")
    usual |= mapped
    blanks = _blanks({label_key(label) for one in records for label in one.all_labels}) - mapped.keys()

    def spelled(record: Record) -> Record:
        if label_key(record.answer) in blanks:
            raise Skip(f"the label {record.answer!r}, which stands for none")
        labels = record.labels and tuple(dict.fromkeys(usual[label_key(label)] for label in record.labels))
        spans = tuple((start, end, usual[label_key(kind)]) for start, end, kind in record.spans)
        if labels and len(labels) == 1:
            return replace(record, answer=labels[0], labels=None)
        return replace(record, answer=usual[label_key(record.answer)], labels=labels, spans=spans)

    return dataset.usable(((record.place, record) for record in records), spelled)


def _blanks(keys: Collection[str]) -> set[str]:
    """Those that stand for no label. What else there is decides: - beside +, and -1 beside 0 and 1, are classes."""
    others = {*keys} - {*_UNLABELLED, *_BLANK_MARKS, *_MAYBE_MISSING, "-1"}
    numbers = [*as_numbers(others).values()]
    blanks = {*_UNLABELLED}
    has_signs = any(not any(map(str.isalnum, key)) for key in others)
    if len(others) + ("-1" in keys) > 1 and not has_signs:
        blanks |= {*_BLANK_MARKS}
    if len(others) > 1 and len(numbers) == len(others):
        blanks |= {"na"}
    if len(others) > 1 and not has_signs and (not numbers or (min(numbers) >= 0 and max(numbers) >= 2)):
        blanks |= {"-1"}
    return blanks


def doubts(records: list[Record]) -> list[str]:
    """Among frequent labels, one that occurs once is often a slip, or the end of a text with a stray separator."""
    counts, given = Counter(label for record in records for label in record.all_labels), defaultdict(set)
    are_classes = max(counts.values(), default=0) >= 10 and len(as_numbers(counts)) <= MOST_RATINGS
    for record in records:
        given[record.text + record.second].add(frozenset(record.all_labels))
    found = {
        "labels that occur only once": [label for label, count in counts.items() if count == 1 and are_classes],
        "labels that may mean no label": [label for label in counts if label_key(label) in _MAYBE_MISSING],
        "texts that come with different labels": [text for text, labels in given.items() if len(labels) > 1],
    }
    return [f"{doubt}: {len(some):,}, such as {some[0][:30]!r}" for doubt, some in found.items() if some]
