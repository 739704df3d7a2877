"""Texts to embed: pairs with a score for how alike they are, or queries with their positives and any negatives."""

import re
from itertools import chain
from typing import Any

from glassformer.data.cells import MISSING, Row, as_cell, unpacked
from glassformer.data.columns import choose_columns, column_number, only, score_columns, text_columns, with_pair
from glassformer.data.layout import Layout, Wanted
from glassformer.data.names import NEGATIVE_NAME, POSITIVE_NAME, QUERY_NAMES, SCORE_NAMES, plain_name
from glassformer.data.records import Dataset, Record, Skip, label_key
from glassformer.data.scores import as_numbers
from glassformer.data.tables import Table, is_number
from glassformer.data.turns import are_turns
from glassformer.errors import GlassformerError

_ANSWER_NAMES = ("answer", "response", "答案", "回答")  # which are positives beside negatives
_TEACHER_NAMES = ("posscores", "negscores", "scores")  # for the positives and then the negatives


def from_table(table: Table, layout: Layout, dataset: Dataset) -> list[Record]:
    wanted = dict(layout.wanted)
    positives, negatives = _named(table, POSITIVE_NAME), _named(table, NEGATIVE_NAME)
    if "label" not in wanted and not negatives and (named := table.named(SCORE_NAMES)):
        wanted["label"] = named[0]
    columns = choose_columns(table, "embed", _with_texts(table, wanted, positives, negatives))
    negatives = [at for at in negatives if at not in columns.values()]
    others = [
        at for at, name in enumerate(table.names) if at not in columns.values() and "answer" not in plain_name(name)
    ]
    has_positives = columns["second"] in positives
    if "label" not in columns and not negatives and not has_positives and (found := score_columns(table, others)):
        columns["label"] = only(table, "label", found)
    if "label" in columns:
        return _scored_pairs(table, columns, layout, dataset)
    return _queries(table, columns, positives if has_positives else [], negatives, dataset)


def _named(table: Table, pattern: re.Pattern[str]) -> list[int]:
    named = [at for at, name in enumerate(table.names) if pattern.fullmatch(plain_name(name))]
    return [at for at in named if not table.values(at) or not all(map(is_number, table.values(at)))]


def _with_texts(table: Table, wanted: Wanted, positives: list[int], negatives: list[int]) -> Wanted:
    found = dict(with_pair(table, wanted, by_content=not (positives or negatives)))
    if positives or negatives:
        taken = [*negatives, *(column_number(table, role, name) for role, name in found.items())]
        for role, named in (("text", table.named(QUERY_NAMES)), ("second", positives or table.named(_ANSWER_NAMES))):
            if role not in found and (free := [at for at in named if at not in taken]):
                found[role] = free[0]
                taken.append(free[0])
        missing = [role for role in ("text", "second") if role not in found]
        taken += [*positives, *table.named(_TEACHER_NAMES + SCORE_NAMES)]
        prose = [at for at in range(len(table.names)) if at not in taken and text_columns(table, [at])]
        found |= dict(zip(missing, prose, strict=True)) if len(prose) == len(missing) else {}
    if not {"text", "second"} <= found.keys():
        raise GlassformerError(
            "embed needs two columns of text. Name them with --text-column and --second-column. "
            f"There are: {table.listing()}."
        )
    return found


def _queries(
    table: Table, columns: dict[str, int], positives: list[int], negatives: list[int], dataset: Dataset
) -> list[Record]:
    """A record for each positive. A teacher's scores come in any scale, so only their order is used."""
    is_list = bool(positives or negatives)  # or else a list of lines is one text
    positives = positives or [columns["second"]]
    teacher = table.named(_TEACHER_NAMES) if negatives else []
    table.account(dataset, columns, [*positives, *negatives, *teacher])
    if negatives:
        dataset.remarks.append(f"negatives: {', '.join(map(table.title, negatives[:3]))}{', …' * (len(negatives) > 3)}")
    else:
        dataset.remarks.append("there are no scores, so the two texts of each row are taken to belong together")
    overruled = 0

    def records(row: Row) -> list[Record]:
        nonlocal overruled
        query = _query(table, row, columns["text"])
        good, bad = ([text for at in own for text in _texts(row.values[at])] for own in (positives, negatives))
        good = good if is_list else [table.cell(row, columns["second"])]
        if not any(good):
            raise Skip("no second text")
        scores = [_number(cell, row) for at in teacher for cell in _texts(row.values[at]) if cell]
        if scores and len(scores) != len(good) + len(bad):
            raise Skip("more or fewer scores than texts")
        found = []
        for at, positive in enumerate(good):
            # Mined negatives are often right answers too, and a teacher that likes one as well has found it out.
            kept = [text for n, text in enumerate(bad, len(good)) if not scores or scores[n] < scores[at]]
            overruled += len(bad) - len(kept)
            kept = [text for text in dict.fromkeys(kept) if text and text not in good]
            found += [Record(query, second=positive, negatives=tuple(kept), place=row.place)] * bool(positive)
        return found

    pairs = [*chain.from_iterable(dataset.usable(((row.place, row) for row in table.rows), records))]
    if teacher:
        dataset.remarks.append(f"negatives left out, that the teacher scores no lower than the positive: {overruled:,}")
    return pairs


def _scored_pairs(table: Table, columns: dict[str, int], layout: Layout, dataset: Dataset) -> list[Record]:
    """A row may hold a list of second texts, with a list of their scores."""
    table.account(dataset, columns)
    meanings = {label_key(str(old)): str(new) for old, new in (layout.label_map or {}).items()}
    numbers = as_numbers(table.values(columns["label"]))

    def records(row: Row) -> list[Record]:
        text, scores = _query(table, row, columns["text"]), _texts(row.values[columns["label"]])
        seconds = _texts(row.values[columns["second"]]) if len(scores) > 1 else [_joined(table, row, columns["second"])]
        if not any(seconds):
            raise Skip("no second text")
        if not scores or not all(scores):
            raise Skip("no score")
        if len(scores) != len(seconds):
            raise Skip("more or fewer scores than texts")
        meant = (meanings.get(label_key(score), score) for score in scores)
        values = (numbers[score] if score in numbers else _number(score, row) for score in meant)
        pairs = zip(seconds, values, strict=True)
        return [Record(text, second=second, score=value, place=row.place) for second, value in pairs if second]

    pairs = [*chain.from_iterable(dataset.usable(((row.place, row) for row in table.rows), records))]
    if len(pairs) > 1 and len({one.score for one in pairs}) == 1:
        raise GlassformerError(
            "Every pair has the same score, so there is no order to learn. If all belong together, delete that column."
        )
    return pairs


def _query(table: Table, row: Row, column: int) -> str:
    if not (text := _joined(table, row, column)):
        raise Skip("no text")
    return text


def _joined(table: Table, row: Row, column: int) -> str:
    """One text, which ms-swift wraps in messages."""
    value = unpacked(row.values[column])
    value = value[0] if isinstance(value, list) and len(value) == 1 and are_turns(value[0]) else value
    return _text(value) if are_turns(value) else table.cell(row, column)


def _texts(value: Any) -> list[str]:
    """Of a list, or of one. An empty text keeps its place, since scores go by places."""
    items = unpacked(value)
    if isinstance(items, list) and not are_turns(items):
        return [*map(_text, items)]
    return [*filter(None, [_text(items if are_turns(items) else value)])]


def _text(item: Any) -> str:
    """A text, a passage with its title, or messages."""
    if are_turns(item):
        return "\n".join(map(_text, item))
    if isinstance(item, dict):
        if not (words := as_cell(item.get("text") or item.get("content") or item.get("value"))):
            raise Skip("a passage with no text")
        return f"{as_cell(item.get('title'))} {words}".strip()
    return "" if as_cell(item) in MISSING else as_cell(item)


def _number(cell: str, row: Row) -> float:
    if (number := as_numbers([cell]).get(cell)) is not None:
        return number
    raise GlassformerError(
        f"The score at {row.place} is {cell[:30]!r}, which is no number. Mend it, or say what labels are worth, as in "
        "--label-map same=1,different=0."
    )
