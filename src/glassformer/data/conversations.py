"""Conversations, from a table whose rows hold a list of turns, or a question and its answer."""

import json
import math
from collections.abc import Iterator
from typing import Any

from glassformer.data.cells import Row, as_cell, by_name, is_nested, unpacked
from glassformer.data.columns import choose_columns
from glassformer.data.layout import Wanted
from glassformer.data.names import TURN_NAMES
from glassformer.data.pairs import INPUTS, answers, joined
from glassformer.data.records import Dataset, Record, Skip
from glassformer.data.tables import Table
from glassformer.data.tool_turns import calls_in, tool_columns, tools_in
from glassformer.text.chat_template import REASONING
from glassformer.text.tools import CALLS, Tool

Turn = dict[str, Any]

_SYSTEMS = ("system", "systemprompt")
_REASONINGS = ("reasoningcontent", "reasoning", "thinking")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "input", "question"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "output", "answer"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function_response", "tool_response"), "tool"),
}
_CALLERS = ("function_call", "tool_call")  # roles whose content is a call


def from_table(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    lists = [column for column in table.named(TURN_NAMES) if any(_turns_in(row, [column]) for row in table.rows)]
    halves = table.named(["prompt", "completion"])  # trl's layout, where both may be lists of turns
    if not lists and len(halves) == 2 and all(is_nested(_turns_in(table.rows[0], [half])) for half in halves):
        lists = halves
    return _from_lists(table, lists, dataset) if lists and not wanted else _from_exchanges(table, wanted, dataset)


def _from_lists(table: Table, lists: list[int], dataset: Dataset) -> list[Record]:
    systems, tools = table.named(_SYSTEMS), tool_columns(table)
    table.account(dataset, {"turns": lists[0]}, [*lists, *systems, *tools])

    def record(row: Row) -> Record:
        turns = [turn for one in _turns_in(row, lists) for turn in as_turns(one, dataset)]
        system = {"role": "system", "content": joined(table, row, systems)}
        return conversation([system, *turns], dataset, tools_in(row, tools))

    return dataset.usable(((row.place, row) for row in table.rows), record)


def _from_exchanges(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    columns = choose_columns(table, "chat", wanted)
    prompts = Prompts(table, columns, dataset)
    reasonings = [column for column in table.named(_REASONINGS) if column not in columns.values()]
    table.account(dataset, columns, [*prompts.extras, *reasonings])

    def record(answered: tuple[Row, str]) -> Record:
        row, answer = answered
        reply = {"role": "assistant", "content": answer, REASONING: joined(table, row, reasonings)}
        return conversation([*prompts.turns(row), reply], dataset, tools_in(row, prompts.tools))

    return dataset.usable(answers(table, columns["target"]), record)


class Prompts:
    """Beside the question, a row may hold an input, a system prompt, tools and earlier turns."""

    def __init__(self, table: Table, columns: dict[str, int], dataset: Dataset, may_be_turns: bool = False) -> None:
        """With `may_be_turns`, a question that is a list of turns is read as such."""
        self._table, self._question, self._dataset, self._may_be_turns = table, columns["source"], dataset, may_be_turns
        self._inputs, self._systems, self._histories = (
            [column for column in table.named(names) if column not in columns.values()]
            for names in (INPUTS, _SYSTEMS, ("history",))
        )
        self.tools = [column for column in tool_columns(table) if column not in columns.values()]
        self.extras = [*self._inputs, *self._systems, *self._histories, *self.tools]

    def turns(self, row: Row) -> list[Turn]:
        table, histories = self._table, self._histories
        if any(table.cell(row, one) and not isinstance(unpacked(row.values[one]), list) for one in histories):
            raise Skip("a history that is not a list of turns")
        if not (question := joined(table, row, [self._question, *self._inputs])):
            raise Skip("no text")
        if not (self._may_be_turns and are_turns(asking := unpacked(row.values[self._question]))):
            asking = [{"role": "user", "content": question}]
        elif joined(table, row, self._inputs):
            raise Skip("an input beside a list of turns")
        earlier = (turn for one in (*_turns_in(row, histories), *asking) for turn in as_turns(one, self._dataset))
        return [{"role": "system", "content": joined(table, row, self._systems)}, *earlier]


def are_turns(value: Any) -> bool:
    """Or else it is a text, if one that happens to be JSON."""
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in value)


def _turns_in(row: Row, columns: list[int]) -> list[Any]:
    return [turn for column in columns if isinstance(turns := unpacked(row.values[column]), list) for turn in turns]


def as_turns(given: Any, dataset: Dataset) -> Iterator[Turn]:
    """Of {"role": ..., "content": ...}, {"from": ..., "value": ...}, {"human": ..., "assistant": ...} or a pair."""
    if isinstance(given, list | tuple) and len(given) == 2:
        given = {"user": given[0], "assistant": given[1]}
    if not isinstance(given, dict):
        raise Skip("a message that is not an object")
    rest = by_name((str(key).lower(), value) for key, value in given.items())

    def take(*keys: str) -> Any:
        return next((rest.pop(key) for key in keys if key in rest), None)

    speaker = take("role", "from")
    said = (
        [(key, take(key)) for key in _ROLES if key in rest]
        if speaker is None
        else [(speaker, take("content", "value"))]
    )
    reasoning = take(REASONING, "reasoning", "thinking")
    calls, answered = calls_in(take(CALLS, "function_call")), take("tool_call_id")
    for key in rest:
        dataset.leave_out(f"turns.{key}", f"the key {key[:40]!r} of a turn")
    for speaker, content in said or [(None, None)]:
        if (name := str(speaker).strip().lower()) in _CALLERS:
            name, content, calls = "assistant", "", calls_in(content)
            if not calls:
                raise Skip("an empty tool call")
        if (role := _ROLES.get(name)) is None:
            raise Skip("a role other than system, user, assistant and tool")
        if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
            content = "".join(str(part["text"]) for part in content)
        if role == "tool" and isinstance(content, list | dict):
            content = json.dumps(content, ensure_ascii=False)
        own = {"assistant": {REASONING: reasoning, CALLS: calls}, "tool": {"tool_call_id": answered}}
        yield {"role": role, "content": content} | own.get(role, {})


def conversation(turns: list[Turn], dataset: Dataset, tools: tuple[Tool, ...] = ()) -> Record:
    said = [*map(_tidied, turns)]
    if any(turn["role"] == "user" and "content" not in turn for turn in said):
        raise Skip("an empty turn of the user's")
    said = [turn for turn in said if "content" in turn]
    replies = [place for place, turn in enumerate(said) if turn["role"] == "assistant"]
    if not replies:
        raise Skip("no assistant turn")
    if said[replies[-1] + 1 :]:
        dataset.leave_out("last turns", "turns after a conversation's last reply, which leave nothing to learn")
    said = said[: replies[-1] + 1]
    asked = "\n".join(turn["content"] for turn in said if turn["role"] == "user")
    return Record(asked or said[-1]["content"], messages=tuple(said), tools=tools)


def _tidied(turn: Turn) -> Turn:
    """Without what is empty. But a call needs no words, and a tool may return nothing."""
    texts, calls = {key: value for key, value in turn.items() if key != CALLS}, turn.get(CALLS)
    if any(isinstance(value, list | dict) for value in texts.values()):
        raise Skip("a message that is not text")
    said: Turn = {key: text for key, value in texts.items() if (text := _text(value))}
    if calls or turn["role"] == "tool":
        said.setdefault("content", "")
    return said | ({CALLS: calls} if calls else {})


def _text(value: Any) -> str:
    return "" if isinstance(value, float) and math.isnan(value) else as_cell(value)
