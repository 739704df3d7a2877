"""Texts with a label each, and the spelling of labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from glassformer.data.cells import Row, as_cell, is_nested, unpacked
from glassformer.data.columns import choose_columns, text_columns, with_pair
from glassformer.data.layout import Wanted
from glassformer.data.records import Dataset, Record, Skip, label_key
from glassformer.data.tables import Table
from glassformer.errors import GlassformerError

_MAYBE_MISSING = ("na", "none", "null", "-", "?", "无")
_SEVERAL = "several labels"


def from_table(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    columns = choose_columns(table, "classify", pair_or_text(table, wanted, len(table.names) > 2))
    table.account(dataset, columns)
    alone = set(table.values(columns["label"]))

    def record(row: Row) -> Record:
        text, label = table.cell(row, columns["text"]), table.cell(row, columns["label"])
        given = unpacked(row.values[columns["label"]])
        given = given.get("choices", given) if isinstance(given, dict) else given  # Label Studio
        if label and is_nested(given):
            raise Skip("a label that is not text")
        if isinstance(given, list):
            labels = {cell for cell in map(as_cell, given) if cell}
        else:  # doccano's CSV parts labels by #
            labels = set(parts) if alone.issuperset(parts := label.split("#")) else {label} - {""}
        if not text or len(labels) != 1:
            raise Skip("no text" if not text else _SEVERAL if labels else "no label")
        second = table.cell(row, columns["second"]) if "second" in columns else ""
        if "second" in columns and not second:
            raise Skip("no second text")
        return Record(text, labels.pop(), second=second, place=row.place)

    records = dataset.usable(((row.place, row) for row in table.rows), record)
    if len(several := dataset.skipped.get(_SEVERAL, [])) > max(2, len(table.rows) / 10):
        raise GlassformerError(
            f"{len(several):,} rows have several labels, the first at {several[0]}, and a classifier learns one for "
            "each text. Keep one in each row."
        )
    return records


def pair_or_text(table: Table, wanted: Wanted, may_guess: bool) -> Wanted:
    """A text that is named alone is read alone. With no header, two columns of like texts are a guess at a pair."""
    if "text" in wanted and "second" not in wanted:
        return wanted
    texts = text_columns(table, [*range(len(table.names))]) if may_guess and not any(table.names) else []
    varied = [column for column in texts if 2 * len(set(table.values(column))) > len(table.rows)]
    return with_pair(table, wanted, by_content=len(varied) == 2)


def respelled(records: list[Record], label_map: Mapping[str, str], dataset: Dataset) -> list[Record]:
    """Labels follow the user's map. One that is spelled in several ways takes the commonest."""
    counts = Counter(label for one in records for label in (one.answer, *(kind for *_, kind in one.spans)))
    usual = {label_key(label): label for label, _ in reversed(counts.most_common())}
    mapped = {label_key(str(old)): usual.get(label_key(str(new)), str(new)) for old, new in label_map.items()}
    if idle := [str(old) for old in label_map if label_key(str(old)) not in usual]:
        dataset.remarks.append(f"--label-map names labels that do not occur: {', '.join(idle)}")
    usual |= mapped
    return [
        replace(
            one,
            answer=usual[label_key(one.answer)],
            spans=tuple((start, end, usual[label_key(kind)]) for start, end, kind in one.spans),
        )
        for one in records
    ]


def doubts(records: list[Record]) -> list[str]:
    """Among frequent labels, one that occurs once is often a slip, or the end of a text with a stray separator."""
    counts, given = Counter(record.answer for record in records), defaultdict(set)
    commonest = max(counts.values(), default=0)
    for record in records:
        given[record.text + record.second].add(record.answer)
    found = {
        "labels that occur only once": [label for label, count in counts.items() if count == 1 and commonest >= 10],
        "labels that may mean no label": [label for label in counts if label_key(label) in _MAYBE_MISSING],
        "texts that come with different labels": [text for text, labels in given.items() if len(labels) > 1],
    }
    return [f"{doubt}: {len(some):,}, such as {some[0][:30]!r}" for doubt, some in found.items() if some]
