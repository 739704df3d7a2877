"""A few records as the model will read them, so that a misread file shows before any training."""

from itertools import islice
from typing import Any

from glassformer.data.records import Dataset, Record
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
            parts += [("reasoning", turn.get(REASONING, "")), (turn["role"], turn["content"])]
            parts += [("call", f"{call.name} {call.arguments}") for call in read_calls(turn.get(CALLS, ()))]
        parts.append(("rejected", example.get("rejected", "")))
    else:
        found = ", ".join(f"{one['text']} ({one['label']})" for one in example["entities"])
        parts = [(name, str(example.get(name, ""))) for name in ("text", "second", "score", "answer")]
        parts.append(("entities", found))
    return "\n".join(
        f"  {name}: {printable(text[:_CHARACTERS])}{'…' * (len(text) > _CHARACTERS)}" for name, text in parts if text
    )


def _plain(record: Record) -> dict[str, Any]:
    if record.messages:
        rejected = {"rejected": all_words({**record.rejected[-1], REASONING: ""})} if record.rejected else {}
        return {"messages": list(record.messages), **rejected} | ({"tools": [*record.tools]} if record.tools else {})
    if record.second:
        scored = {} if record.score is None else {"score": record.score}
        return {"text": record.text, "second": record.second, "answer": record.answer, "entities": [], **scored}
    found = [
        {"text": record.text[start:end], "label": kind, "start": start, "end": end} for start, end, kind in record.spans
    ]
    return {"text": record.text, "answer": record.answer, "entities": found}
