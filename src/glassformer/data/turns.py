"""The turns of a conversation, from the entries that training files hold. One turn may be stored as several."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from glassformer.data.cells import as_cell, by_name
from glassformer.data.records import PIECES, WEIGHT, Dataset, Skip, label_key
from glassformer.data.tool_turns import TOOLS, calls_in, tools_of
from glassformer.text.chat_template import REASONING, Message
from glassformer.text.tools import CALLS

Turn = dict[str, Any]

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "input", "question"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "output", "answer"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "function_response", "tool_response", "ipython"), "tool"),
}
_CALLERS = ("function_call", "tool_call")  # roles whose content is a call

# How much a reply counts in the loss, in the spellings of ms-swift, OpenAI, axolotl, LLaMA-Factory, XTuner and slime.
_WEIGHT_KEYS = ("loss", "loss_scale", "weight", "train", "training", "trainable", "loss_weight", "output_with_loss")
_MASK_KEYS = ("loss_mask", "step_loss_mask")  # 1 is learned
_MASKED_KEYS = ("masked", "mask")  # true is not learned
_DETAIL_KEYS = ("train_detail", "training_detail")  # axolotl's weights for stretches of a reply
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

# The types of the parts of a message, and the key of a turn that each fills.
_PARTS = {
    **dict.fromkeys(("text", "input_text", "output_text"), "content"),
    **dict.fromkeys(("reasoning", "thinking"), REASONING),
    "tool_call": CALLS,
    "tools": TOOLS,
}


def are_turns(value: Any) -> bool:
    """Or else it is a text, if one that happens to be JSON."""
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in value)


def as_turns(given: Any, dataset: Dataset) -> Iterator[Turn]:
    """Of {"role": ..., "content": ...}, {"from": ..., "value": ...}, {"human": ..., "assistant": ...} or a pair."""
    if isinstance(given, list | tuple) and len(given) == 2:
        given = {"user": given[0], "assistant": given[1]}
    if not isinstance(given, dict):
        raise Skip("a message that is not an object")
    rest = by_name((str(key).lower(), value) for key, value in given.items())
    if (speaker := _take(rest, "role", "from")) is None:
        said = [(key, rest.pop(key)) for key in _ROLES if key in rest]
    else:
        said = [(speaker, _take(rest, "content", "value"))]
    if not said:
        raise Skip("a message with no role")
    offered = tools_of(_take(rest, TOOLS, "functions"))
    answered = _take(rest, "tool_call_id")
    details = _take(rest, *_DETAIL_KEYS)
    reply = {
        REASONING: _take(rest, REASONING, "reasoning", "thinking"),
        CALLS: calls_in(_take(rest, CALLS, "function_call")),
        WEIGHT: _take_weight(rest),
    }
    _leave_out(rest, dataset)
    for speaker, content in said:
        if (name := label_key(str(speaker)).strip()) in _CALLERS:
            if not (calls := calls_in(content)):
                raise Skip("an empty tool call")
            yield {"role": "assistant", "content": "", **reply, CALLS: calls}
            continue
        if (role := _ROLES.get(name)) is None:
            raise Skip("a role other than system, user, assistant and tool")
        own = {"assistant": reply, "tool": {"tool_call_id": answered}}.get(role, {})
        turn = {"role": role, "content": content, TOOLS: offered, **own}
        if _are_parts(content):
            turn = _joined([turn | {"content": ""}, *(_part(one, turn, dataset) for one in content)], seam="")
        elif role == "tool" and isinstance(content, list | dict):
            turn["content"] = json.dumps(content, ensure_ascii=False)
        if details and role == "assistant":
            turn[PIECES] = _detailed(_spelled(turn["content"]), details)
        yield turn


def whole_turns(entries: Iterable[Turn]) -> list[Turn]:
    """Entries in a row from the user, or from the assistant, are one turn. What is empty is left out."""
    filled = []
    for entry in entries:
        is_empty = not _spelled(entry["content"]).strip()
        if is_empty and entry["role"] == "user":
            raise Skip("an empty turn of the user's")
        if not is_empty or entry["role"] == "tool" or entry.get(CALLS) or entry.get(REASONING):
            filled.append(entry)
    turns: list[Turn] = []
    for role, group in groupby(filled, key=lambda entry: entry["role"]):
        own = [*group]
        turns += [_joined(own, seam="\n")] if role in ("user", "assistant") else own
    # A call needs no words, and a tool may return nothing.
    return [turn for turn in map(_tidied, turns) if turn["content"] or CALLS in turn or turn["role"] == "tool"]


def is_learned(turn: Message) -> bool:
    weights = [turn.get(WEIGHT, 1), *(weight for _, weight in turn.get(PIECES, ()))]
    return turn["role"] == "assistant" and any(weights)


def _take(keys: dict[str, Any], *names: str) -> Any:
    """Removes the first that has a value. A file that was once a table has every key in every entry, if only null."""
    return next((keys.pop(name) for name in names if keys.get(name) is not None), None)


def _leave_out(keys: dict[str, Any], dataset: Dataset) -> None:
    for key, value in keys.items():
        if value is not None:
            dataset.leave_out(f"turns.{key}", f"the key {key[:40]!r} of a turn")


def _take_weight(keys: dict[str, Any], usual: float = 1.0) -> float:
    weights = [_weight(keys.pop(name)) for name in (*_WEIGHT_KEYS, *_MASK_KEYS) if keys.get(name) is not None]
    if (is_masked := _take(keys, *_MASKED_KEYS)) is not None:
        if str(is_masked).lower() not in _TRUTHS:  # programs differ on what a mask of 1 means
            raise Skip("a turn whose mask is neither true nor false")
        weights.append(1 - _weight(is_masked))
    return math.prod(weights) if weights else usual


def _weight(value: Any) -> float:
    spelled = str(value).strip().lower()
    try:
        weight = _TRUTHS[spelled] if spelled in _TRUTHS else float(spelled)
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise Skip("a turn whose weight is not true, false or a number from 0")
    return weight


def _detailed(words: str, details: Any) -> list[tuple[str, float]]:
    """Each detail names a first and a last character. Those that none names are not learned."""
    weights = [0.0] * len(words)
    try:
        for detail in details:
            weight = _take_weight(dict(detail))
            for at in range(len(words))[detail["begin_offset"] : detail["end_offset"] + 1]:
                weights[at] = weight
    except (TypeError, KeyError, ValueError) as error:
        raise Skip("a train_detail that lacks begin_offset and end_offset") from error
    stretches = groupby(zip(words, weights, strict=True), key=lambda pair: pair[1])
    return [("".join(character for character, _ in pairs), weight) for weight, pairs in stretches]


def _are_parts(content: Any) -> bool:
    if not isinstance(content, list):
        return False
    return all(isinstance(part, dict) and ("text" in part or str(part.get("type")) in _PARTS) for part in content)


def _part(given: dict[str, Any], turn: Turn, dataset: Dataset) -> Turn:
    """As an entry of its own."""
    rest = dict(given)
    if (key := _PARTS.get(str(rest.pop("type", None) or "text"))) is None:
        raise Skip("a message that is not text")
    value = _take(rest, "text", "value", "thinking")
    weight = _take_weight(rest, usual=turn.get(WEIGHT, 1.0))
    _leave_out(rest, dataset)
    value = calls_in(value) if key == CALLS else tools_of(value) if key == TOOLS else value
    return {"role": turn["role"], "content": "", key: value, WEIGHT: weight}


def _joined(entries: list[Turn], seam: str) -> Turn:
    """`seam` goes between two texts, unless a space is there already."""
    if len(entries) == 1:
        return entries[0]
    words = ""
    pieces: list[tuple[str, float]] = []
    for entry in entries:
        if more := _spelled(entry["content"]):
            words += seam * bool(words[-1:].strip() and more[0].strip()) + more
            pieces += entry.get(PIECES) or [(more, entry.get(WEIGHT, 1.0))]
    # One weight serves the thought, the calls and the turn's end. It is the least, so nothing unwanted is learned.
    others = [entry for entry in entries if entry.get(CALLS) or entry.get(REASONING)] or entries[-1:]
    return entries[0] | {
        "content": words,
        REASONING: "\n".join(filter(None, (_spelled(entry.get(REASONING)) for entry in entries))),
        CALLS: [call for entry in entries for call in entry.get(CALLS, ())],
        TOOLS: [tool for entry in entries for tool in entry.get(TOOLS, ())],
        WEIGHT: min(entry.get(WEIGHT, 1.0) for entry in others),
        PIECES: pieces,
    }


def _tidied(turn: Turn) -> Turn:
    """Without the keys that say nothing."""
    said: Turn = {"role": turn["role"], "content": _spelled(turn["content"]).strip()}
    said |= {key: text for key in (REASONING, "tool_call_id") if (text := _spelled(turn.get(key)).strip())}
    if turn.get(CALLS):
        said[CALLS] = turn[CALLS]
    if turn["role"] == "assistant":
        if (weight := turn.get(WEIGHT, 1)) != 1:
            said[WEIGHT] = weight
        if any(own != weight for _, own in turn.get(PIECES, ())):
            said[PIECES] = turn[PIECES]
    return said


def _spelled(value: Any) -> str:
    """With its outer spaces."""
    if isinstance(value, list | dict):
        raise Skip("a message that is not text")
    if isinstance(value, str):
        return value
    return "" if isinstance(value, float) and math.isnan(value) else as_cell(value)
