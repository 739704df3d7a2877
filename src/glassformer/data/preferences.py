"""A prompt with a better and a worse reply, in the layouts of LLaMA-Factory and trl."""

from itertools import takewhile
from typing import Any

from glassformer.data.cells import Row, unpacked
from glassformer.data.columns import column_number
from glassformer.data.conversations import Prompts, Turn, are_turns, as_turns, conversation
from glassformer.data.layout import Wanted
from glassformer.data.names import NAMES, PREFERENCE_NAMES, TURN_NAMES
from glassformer.data.records import Dataset, Record, Skip
from glassformer.data.tables import Table
from glassformer.data.tool_turns import tool_columns, tools_in
from glassformer.errors import GlassformerError
from glassformer.text.tools import CALLS

_WORDS_KEYS = ("value", "content")  # of a turn, whose keys JSON's reader has made into columns


def from_table(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    columns = {role: _column(table, role, wanted) for role in ("target", "second")}
    if len({*columns.values()}) < 2:
        raise GlassformerError("One column cannot be both the chosen reply and the rejected one. Name two.")
    replies = [_keys_of(table, column) for column in columns.values()]

    def is_whole(row: Row) -> bool:
        """Where each reply comes as a whole conversation, a prompt beside them only repeats its beginning."""
        sides = (unpacked(row.values[columns[role]]) for role in ("target", "second"))
        return all(are_turns(side) and len(side) > 1 for side in sides)

    prompts = None
    if not all(map(is_whole, table.rows)):
        columns = {"source": _column(table, "source", wanted), **columns}
        prompts = Prompts(table, columns, dataset, may_be_turns=True)
    tools, keys = tool_columns(table), [at for own in replies for at in own]
    table.account(dataset, columns, [*(prompts.extras if prompts else ()), *tools, *keys])

    def record(row: Row) -> Record:
        opening = prompts.turns(row) if prompts and not is_whole(row) else []
        chosen, rejected = (conversation(opening + _reply(table, row, keys, dataset), dataset) for keys in replies)
        pairs = zip(chosen.messages, rejected.messages, strict=False)
        shared = len([*takewhile(lambda turns: turns[0] == turns[1], pairs)])
        if chosen.messages == rejected.messages:
            raise Skip("the same reply on both sides")
        if not shared or {len(chosen.messages), len(rejected.messages)} != {shared + 1}:
            raise Skip("sides that are not one prompt and one reply each")
        return Record(chosen.text, messages=chosen.messages, rejected=rejected.messages, tools=tools_in(row, tools))

    return dataset.usable(((row.place, row) for row in table.rows), record)


def _column(table: Table, role: str, wanted: Wanted) -> int:
    """Never by its place, since the two replies look alike."""
    if role in wanted:
        return column_number(table, role, wanted[role])
    names = PREFERENCE_NAMES.get(role) or [*TURN_NAMES, *" ".join(NAMES["source"]).split(), "提示"]
    if found := table.named([name + key for name in names for key in ("", *(f".{key}" for key in _WORDS_KEYS))]):
        return found[0]
    raise GlassformerError(
        "prefer needs the columns prompt, chosen and rejected. If they have other names, give those with "
        f"--source-column, --target-column and --second-column. There are: {table.listing()}."
    )


def _keys_of(table: Table, column: int) -> dict[int, str]:
    """The columns of one reply, each with its key in the turn. That is "" where one column has it all."""
    name, _, key = table.names[column].rpartition(".")
    if key not in _WORDS_KEYS or not name:
        return {column: ""}
    return {at: own.removeprefix(f"{name}.") for at, own in enumerate(table.names) if own.startswith(f"{name}.")}


def _reply(table: Table, row: Row, keys: dict[int, str], dataset: Dataset) -> list[Turn]:
    if "" not in keys.values():
        given: Any = [{key: row.values[at] for at, key in keys.items()}]
        given[0] |= {} if are_turns(given) else {"role": "assistant"}
    elif not are_turns(given := unpacked(row.values[column := min(keys)])):
        given = [{"role": "assistant", "content": table.cell(row, column)}]
    turns = [turn for one in given for turn in as_turns(one, dataset)]
    if turns[-1]["role"] != "assistant" or not (str(turns[-1]["content"] or "").strip() or turns[-1][CALLS]):
        raise Skip("no reply on one side")
    return turns
