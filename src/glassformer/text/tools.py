"""Tools that an assistant may call, and how it writes a call. Nothing here runs one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from glassformer.errors import GlassformerError

Tool = dict[str, Any]  # as templates take it: {"type": "function", "function": {"name": ..., "parameters": ...}}
CALLS = "tool_calls"  # the key of the calls in an assistant's message


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]

    @property
    def entry(self) -> dict[str, Any]:
        """As it stands in a message."""
        return {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}


@dataclass(frozen=True)
class CallForm:
    """Calls follow an assistant's words, if it has any. Each is {"name": ..., "arguments": ...}."""

    markers: tuple[str, ...]  # any of them opens the calls
    before: str  # the first call, after the marker
    between: str
    after: str

    def spell(self, calls: Sequence[ToolCall]) -> str:
        each = (json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False) for call in calls)
        return self.markers[0] + self.before + self.between.join(each) + self.after

    def read(self, text: str) -> list[ToolCall]:
        """The calls in a text that begins with a marker. There are none if it was cut short."""
        calls, rest, lead = [], text, next(filter(text.startswith, self.markers), self.markers[0]) + self.before
        while rest.startswith(lead):
            try:
                call, end = json.JSONDecoder().raw_decode(rest, len(lead))
            except ValueError:
                return []
            calls.append(ToolCall(call["name"], call["arguments"]))
            rest, lead = rest[end:], self.between
        return calls if rest == self.after else []


QWEN = CallForm(("<tool_call>",), "\n", "\n</tool_call>\n<tool_call>\n", "\n</tool_call>")
# Granite's template asks for the first marker. Granite 3.1 1B writes the second all the same.
GRANITE = CallForm(("<|tool_call|>", "<tool_call>"), "[", ", ", "]")


def read_tools(given: Any) -> list[Tool]:
    """Each may come as OpenAI wraps it, or as the function alone."""
    is_list = isinstance(given, list | tuple) and all(isinstance(tool, Mapping) for tool in given)
    functions = [_function(tool) for tool in given] if is_list else [{}]
    if not all(_is_name(one.get("name")) and isinstance(one.get("parameters") or {}, Mapping) for one in functions):
        raise GlassformerError(
            'Give the tools as a list such as [{"name": "weather", "description": "...", "parameters": {...}}], '
            "where the parameters are a JSON schema."
        )
    if len({one["name"] for one in functions}) < len(functions):
        raise GlassformerError("Two tools have the same name. Rename one.")
    return [{"type": "function", "function": as_json(one, "A tool")} for one in functions]


def read_calls(given: Any) -> list[ToolCall]:
    """Of a message. The arguments may be an object, or JSON in a string as OpenAI has them."""
    calls = []
    for call in map(_function, given if isinstance(given, list | tuple) else [None]):
        name, arguments = call.get("name"), call.get("arguments") or {}
        try:
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        except ValueError:
            arguments = None
        if not _is_name(name) or not isinstance(arguments, Mapping):
            raise GlassformerError("Give tool calls as a list. Each needs a name, and a JSON object as its arguments.")
        calls.append(ToolCall(call["name"], as_json(arguments, "A tool call")))
    return calls


def in_order_of_calls(messages: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Templates write no ids, so only its place can tell which call a result is for."""
    places, turn, ids = [], 0, list[Any]()
    for message in messages:
        if message["role"] != "tool":
            turn, calls = turn + 1, message.get(CALLS)
            ids = [call.get("id") for call in calls if isinstance(call, Mapping)] if isinstance(calls, list) else []
        answered = message.get("tool_call_id")
        places.append((turn, ids.index(answered) if answered and answered in ids else 0))
    return [messages[at] for at in sorted(range(len(messages)), key=places.__getitem__)]


def in_plain_turns(messages: Sequence[Mapping[str, Any]], tools: Sequence[Tool]) -> list[Mapping[str, Any]]:
    """For a template that knows no tools: they go into the system's turn, and their results into the user's."""
    turns: list[Mapping[str, Any]] = []
    for earlier, message in zip([{}, *messages], messages, strict=False):
        if message["role"] == "tool":
            results = turns.pop()["content"] + "\n" if earlier.get("role") == "tool" else ""
            message = {"role": "user", "content": f"{results}<tool_response>\n{message['content']}\n</tool_response>"}
        turns.append(message)
    if not tools:
        return turns
    system = turns.pop(0)["content"] + "\n\n" if turns and turns[0]["role"] == "system" else ""
    listing = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
    example = QWEN.spell([ToolCall("NAME", {})])
    offer = f"You may call these tools:\n<tools>\n{listing}\n</tools>\n\nWrite a call like this:\n{example}"
    return [{"role": "system", "content": system + offer}, *turns]


def as_json(value: Any, name: str) -> Any:
    """A copy, made of nothing that JSON lacks."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise GlassformerError(f"{name} must be plain JSON: {error}.") from error


def _function(given: Any) -> Mapping[str, Any]:
    function = given.get("function", given) if isinstance(given, Mapping) else None
    return function if isinstance(function, Mapping) else {}


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip())
