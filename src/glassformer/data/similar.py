"""Pairs of texts to embed: with a score for how alike they are, or all belonging together."""

import math

from glassformer.data.cells import Row
from glassformer.data.columns import choose_columns, only, score_columns, with_pair
from glassformer.data.layout import Layout
from glassformer.data.names import SCORE_NAMES, plain_name
from glassformer.data.records import Dataset, Record, Skip, label_key
from glassformer.data.tables import Table
from glassformer.errors import GlassformerError


def from_table(table: Table, layout: Layout, dataset: Dataset) -> list[Record]:
    wanted = dict(layout.wanted)
    if "label" not in wanted and (named := table.named(SCORE_NAMES)):
        wanted["label"] = named[0]
    if not {"text", "second"} <= (wanted := dict(with_pair(table, wanted, by_content=True))).keys():
        raise GlassformerError(
            "embed needs two columns of text. Name them with --text-column and --second-column. "
            f"There are: {table.listing()}."
        )
    columns = choose_columns(table, "embed", wanted)
    others = [
        at for at, name in enumerate(table.names) if at not in columns.values() and "answer" not in plain_name(name)
    ]
    if "label" not in columns and (found := score_columns(table, others)):
        columns["label"] = only(table, "label", found)
    table.account(dataset, columns)
    if "label" not in columns:
        dataset.remarks.append("there are no scores, so the two texts of each row are taken to belong together")
    meanings = {label_key(str(old)): str(new) for old, new in (layout.label_map or {}).items()}

    def record(row: Row) -> Record:
        text, second = table.cell(row, columns["text"]), table.cell(row, columns["second"])
        if not text or not second:
            raise Skip("no second text" if text else "no text")
        if "label" not in columns:
            return Record(text, second=second, place=row.place)
        if not (score := table.cell(row, columns["label"])):
            raise Skip("no score")
        return Record(text, second=second, score=_number(meanings.get(label_key(score), score), row), place=row.place)

    records = dataset.usable(((row.place, row) for row in table.rows), record)
    if len(records) > 1 and len({one.score for one in records}) == 1 and "label" in columns:
        raise GlassformerError(
            "Every pair has the same score, so there is no order to learn. If all belong together, delete that column."
        )
    return records


def _number(cell: str, row: Row) -> float:
    try:
        if math.isfinite(number := float(cell)):
            return number
    except ValueError:
        pass
    raise GlassformerError(
        f"The score at {row.place} is {cell[:30]!r}, which is no number. Mend it, or say what labels are worth, as in "
        "--label-map same=1,different=0."
    )
