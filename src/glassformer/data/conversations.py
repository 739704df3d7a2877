"""Conversations, from a table whose rows hold a list of turns, or a question and its answer."""

from typing import Any

from glassformer.data.cells import Row, is_nested, unpacked
from glassformer.data.columns import choose_columns
from glassformer.data.layout import Wanted
from glassformer.data.names import TURN_NAMES
from glassformer.data.pairs import INPUTS, answers, joined
from glassformer.data.records import PIECES, WEIGHT, Dataset, Record, Skip
from glassformer.data.tables import Table
from glassformer.data.tool_turns import TOOLS, tool_columns, tools_in, tools_of
from glassformer.data.turns import Turn, are_turns, as_turns, is_learned, whole_turns
from glassformer.text.chat_template import REASONING
from glassformer.text.tools import Tool

_SYSTEMS = ("system", "systemprompt")
_REASONINGS = ("reasoningcontent", "reasoning", "thinking")


def from_table(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    lists = [column for column in table.named(TURN_NAMES) if any(_turns_in(row, [column]) for row in table.rows)]
    halves = table.named(["prompt", "completion"])  # trl's layout, where both may be lists of turns
    are_halves = len(halves) == 2 and all(is_nested(_turns_in(table.rows[0], [half])) for half in halves)
    if wanted or not (lists or are_halves):
        return _from_exchanges(table, wanted, dataset)
    return _from_lists(table, [], lists, dataset) if lists else _from_lists(table, halves[:1], halves[1:], dataset)


def _from_lists(table: Table, prompts: list[int], lists: list[int], dataset: Dataset) -> list[Record]:
    """Replies in the columns of `prompts` are read and not learned."""
    systems, tools, verdicts = table.named(_SYSTEMS), tool_columns(table), _verdict_columns(table)
    table.account(dataset, {"turns": [*prompts, *lists][0]}, [*lists, *systems, *tools, *verdicts])

    def record(row: Row) -> Record:
        _check_wanted(row, verdicts)
        system = {"role": "system", "content": joined(table, row, systems)}
        read = [turn | {WEIGHT: 0.0, PIECES: []} for one in _turns_in(row, prompts) for turn in as_turns(one, dataset)]
        turns = [turn for one in _turns_in(row, lists) for turn in as_turns(one, dataset)]
        return conversation([system, *read, *turns], dataset, tools_in(row, tools))

    return dataset.usable(((row.place, row) for row in table.rows), record)


def _from_exchanges(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    columns = choose_columns(table, "chat", wanted)
    prompts = Prompts(table, columns, dataset)
    reasonings = [column for column in table.named(_REASONINGS) if column not in columns.values()]
    verdicts = [column for column in _verdict_columns(table) if column not in columns.values()]
    table.account(dataset, columns, [*prompts.extras, *reasonings, *verdicts])

    def record(answered: tuple[Row, str]) -> Record:
        row, answer = answered
        _check_wanted(row, verdicts)
        reply = {"role": "assistant", "content": answer, REASONING: joined(table, row, reasonings)}
        return conversation([*prompts.turns(row), reply], dataset, tools_in(row, prompts.tools))

    return dataset.usable(answers(table, columns["target"]), record)


def _verdict_columns(table: Table) -> list[int]:
    """Files for KTO hold bad replies beside good ones, and say of each whether it is wanted."""
    named = table.named(("label", "ktotag"))
    return [at for at in named if {*map(str.lower, table.values(at))} in ({"true"}, {"false"}, {"true", "false"})]


def _check_wanted(row: Row, verdicts: list[int]) -> None:
    if any(row.cells[column].lower() == "false" for column in verdicts):
        raise Skip("a reply that is labelled false")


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


def _turns_in(row: Row, columns: list[int]) -> list[Any]:
    return [turn for column in columns if isinstance(turns := unpacked(row.values[column]), list) for turn in turns]


def conversation(entries: list[Turn], dataset: Dataset, tools: tuple[Tool, ...] = ()) -> Record:
    """`tools` are the row's. Its entries may offer more, or the same again."""
    for tool in (tool for entry in entries for tool in entry.get(TOOLS, ())):
        tools = tools if tool in tools else tools_of([*tools, tool])
    said = whole_turns(entries)
    if not (replies := [place for place, turn in enumerate(said) if is_learned(turn)]):
        has_replies = any(turn["role"] == "assistant" for turn in said)
        raise Skip("no reply that is to be learned" if has_replies else "no assistant turn")
    if said[replies[-1] + 1 :]:
        dataset.leave_out("last turns", "turns after a conversation's last reply, which leave nothing to learn")
    said = said[: replies[-1] + 1]
    asked = "\n".join(turn["content"] for turn in said if turn["role"] == "user")
    return Record(asked or said[-1]["content"], messages=tuple(said), tools=tools)
