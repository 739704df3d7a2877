"""Conversations, from lists of messages or from a question and its answer."""

import json
from collections.abc import Mapping
from typing import Any

from glassformer.data.json_files import is_json
from glassformer.data.records import Record, Skip

# Columns that add to an exchange, by their plain names.
INPUTS = ("input", "context")
EXTRAS = (*INPUTS, "system", "systemprompt", "history")

_LISTS = ("messages", "conversations", "conversation")
_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"} | dict.fromkeys(
    ("assistant", "gpt", "bot", "model"), "assistant"
)


def has_messages(item: Mapping[str, Any]) -> bool:
    return any(isinstance(item.get(key), list) for key in _LISTS)


def from_messages(item: Mapping[str, Any]) -> Record:
    turns: list[Any] = next((item[key] for key in _LISTS if isinstance(item.get(key), list)), [])
    return _conversation([("system", item.get("system")), *map(_turn, turns)])


def from_exchange(question: str, answer: str, rest: Mapping[str, Any]) -> Record:
    """`rest` is the row's EXTRAS: an input, a system prompt and earlier turns."""
    history = rest.get("history") or []
    history = json.loads(history, strict=False) if isinstance(history, str) and is_json(history) else history
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise Skip("a history that is not a list of pairs")
    earlier = [turn for asked, said in history for turn in (("user", asked), ("assistant", said))]
    if not (question := with_input(question, rest)):
        raise Skip("no text")
    system = rest.get("system") or rest.get("systemprompt")
    return _conversation([("system", system), *earlier, ("user", question), ("assistant", answer)])


def with_input(instruction: str, rest: Mapping[str, Any]) -> str:
    return "\n".join(filter(None, (instruction, *(str(rest.get(name) or "").strip() for name in INPUTS))))


def _turn(message: Any) -> tuple[str, Any]:
    if not isinstance(message, dict):
        raise Skip("a message that is not an object")
    message = {key.lower(): value for key, value in message.items()}
    role = _ROLES.get(str(message.get("role", message.get("from"))).strip().lower())
    if role is None:
        raise Skip("a role other than system, user and assistant")
    content = message.get("content", message.get("value"))
    if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
        content = "".join(str(part["text"]) for part in content)
    return role, content


def _conversation(turns: list[tuple[str, Any]]) -> Record:
    if any(isinstance(content, list | dict) for _, content in turns):
        raise Skip("a message that is not text")
    said = [(role, str(content).strip()) for role, content in turns if content is not None and str(content).strip()]
    while said and said[-1][0] != "assistant":  # there is nothing to learn after the last reply
        said.pop()
    if not said:
        raise Skip("no assistant turn")
    asked = "\n".join(content for role, content in said if role == "user")
    messages = tuple({"role": role, "content": content} for role, content in said)
    return Record(asked or said[-1][1], messages=messages)
