"""Questions on passages, with the stretch that answers each: in SQuAD's layout, or a row for each question."""

import re
from collections.abc import Iterator
from typing import Any

from glassformer.data.cells import Row, as_cell, unpacked
from glassformer.data.columns import choose_columns, with_pair
from glassformer.data.layout import Wanted
from glassformer.data.records import Dataset, Record, Skip
from glassformer.data.tables import Table
from glassformer.errors import GlassformerError

_ANSWER_NAMES = ("answers", "answers.text", "answer", "答案")
_START_NAMES = ("answers.answerstart", "answerstart")


def unfolded(table: Table, dataset: Dataset) -> Table:
    """SQuAD's articles hold paragraphs, and those hold questions. Any other table stays as it is."""
    named = table.named(["paragraphs"])
    if not named or not any(_objects(row.values[named[0]]) for row in table.rows):
        return table
    table.account(dataset, {}, named)
    rows = []
    for row in table.rows:
        for number, paragraph in enumerate(_objects(row.values[named[0]]), start=1):
            for order, asked in enumerate(_objects(paragraph.get("qas")), start=1):
                values = [asked.get("question"), paragraph.get("context"), asked.get("answers")]
                rows.append(Row.of(f"{row.place}, paragraph {number}, question {order}", values))
                for key in (*paragraph, *asked):
                    if key not in ("qas", "question", "context", "answers"):
                        dataset.leave_out(key)
    if not rows:
        raise GlassformerError('Its paragraphs have no questions. Give each a list "qas", as in SQuAD.')
    dataset.layout = "SQuAD's JSON"
    return Table(["question", "context", "answers"], rows)


def from_table(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    if "label" not in wanted and (named := table.named(_ANSWER_NAMES)):
        wanted = {**wanted, "label": named[0]}
    if len(wanted := with_pair(table, wanted, by_content=False)) < 3:
        raise GlassformerError(
            "answer needs a question, a passage and the answer. Name them with --text-column, --second-column and "
            f"--label-column. There are: {table.listing()}."
        )
    columns, starts = choose_columns(table, "answer", wanted), table.named(_START_NAMES)[:1]
    table.account(dataset, columns, starts)

    def record(row: Row) -> Record:
        question, given = table.cell(row, columns["text"]), row.values[columns["second"]]
        if not question or not (passage := table.cell(row, columns["second"])):
            raise Skip("no passage" if question else "no question")
        passage = given if isinstance(given, str) else passage  # offsets count its outer spaces too
        if not (answers := list(_answers(row.values[columns["label"]], row.values[starts[0]] if starts else None))):
            raise Skip("no answer")
        for text, stated in answers:  # published offsets are often a little off
            if places := [match.start() for match in re.finditer(f"(?={re.escape(text)})", passage)]:
                start = min((abs(at - stated), at) for at in places)[1]
                spans, references = ((start, start + len(text), ""),), tuple(text for text, _ in answers)
                return Record(question, text, spans, second=passage, references=references, place=row.place)
        raise Skip("an answer that is not in the passage")

    return dataset.usable(((row.place, row) for row in table.rows), record)


def _answers(value: Any, starts: Any) -> Iterator[tuple[str, int]]:
    """Each with where it is said to begin."""
    if isinstance(parsed := unpacked(value), dict):
        starts, parsed = parsed.get("answer_start"), parsed.get("text")
    elif isinstance(value, str) and isinstance(parsed, list) and not all(isinstance(one, str | dict) for one in parsed):
        parsed = value  # such as the answer "[1]"
    places = places if isinstance(places := unpacked(starts), list) else [places]
    for number, one in enumerate(parsed if isinstance(parsed, list) else [parsed]):
        text, start = (
            (one.get("text"), one.get("answer_start")) if isinstance(one, dict) else (one, places[number:][:1])
        )
        if as_cell(text):
            yield as_cell(text), int(as_cell(start)) if as_cell(start).isdecimal() else 0


def _objects(value: Any) -> list[dict[str, Any]]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
