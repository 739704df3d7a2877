"""A few records as the model will read them, so that a misread file shows before any training."""

from itertools import islice
from typing import Any

from glassformer.data.records import PIECES, WEIGHT, Dataset, Record
from glassformer.text.chat_template import REASONING, all_words
from glassformer.text.printable import printable
from glassformer.text.tools import CALLS, read_calls

_SHOWN = 3
_LOOKED_AT = 1000
_CHARACTERS = 160


def examples(dataset: Dataset) -> list[dict[str, Any]]:
    """The first records. But those with entities come before those without, and each label before any repeats."""
    records = list(islice(dataset.records, _LOOKED_AT))
    firsts = {record.answer: record for record in reversed(records)}
    records.sort(key=lambda record: (not record.spans, firsts[record.answer] is not record))
    return [_plain(record) for record in records[:_SHOWN]]


def show(example: dict[str, Any]) -> str:
    if "messages" in example:
        parts = [("tools", ", ".join(tool["function"]["name"] for tool in example.get("tools", ())))]
        for turn in example["messages"]:
            weight = turn.get(WEIGHT, 1)
            pieces = turn.get(PIECES, [(turn["content"], weight)])
            parts.append((_weighed("reasoning", weight), turn.get(REASONING, "")))
            parts += [(_weighed(turn["role"], own), words) for words, own in pieces]
            parts += [
                (_weighed("call", weight), f"{call.name} {call.arguments}") for call in read_calls(turn.get(CALLS, ()))
            ]
        parts.append(("rejected", example.get("rejected", "")))
    else:
        found = ", ".join(f"{one['text']} ({one['label']})" for one in example["entities"])
        parts = [(name, str(example.get(name, ""))) for name in ("text", "second", "score", "answer")]
        parts += [("negative", text) for text in example.get("negatives", ())[:_SHOWN]]
        if "labels" in example:
            parts.append(("labels", " | ".join(example["labels"]) or "(none)"))
        parts.append(("entities", found))
    return "\n".join(
        f"  {name}: {printable(text[:_CHARACTERS])}{'…' * (len(text) > _CHARACTERS)}" for name, text in parts if text
    )


def _weighed(name: str, weight: float) -> str:
    return name if weight == 1 else f"{name} (weight {weight:g})" if weight else f"{name} (not learned)"


def _plain(record: Record) -> dict[str, Any]:
    if record.messages:
        rejected = {"rejected": all_words({**record.rejected[-1], REASONING: ""})} if record.rejected else {}
        return {"messages": list(record.messages), **rejected} | ({"tools": [*record.tools]} if record.tools else {})
    found = [
        {"text": record.text[start:end], "label": kind, "start": start, "end": end}
        for start, end, kind in record.spans
        if not record.second
    ]
    plain: dict[str, Any] = {"text": record.text} | ({"second": record.second} if record.second else {})
    plain["answer"] = record.answer if record.score is None and record.labels is None else ""
    plain["entities"] = found
    more = {"score": record.score, "labels": record.labels, "negatives": record.negatives or None}
    return plain | {name: value for name, value in more.items() if value is not None}
