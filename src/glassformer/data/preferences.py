"""A prompt with a better and a worse reply, in the layouts of LLaMA-Factory, trl, ms-swift and OpenAI.

The prompt may have a column of its own, or lie inside either side or both.
"""

import os
import re
from collections.abc import Iterator
from typing import Any

from glassformer.data.cells import Row, as_cell, is_nested, unpacked
from glassformer.data.columns import column_number
from glassformer.data.conversations import Prompts, conversation
from glassformer.data.layout import Wanted
from glassformer.data.names import NAMES, PREFERENCE_NAMES, TURN_NAMES, is_bookkeeping
from glassformer.data.pairs import joined
from glassformer.data.records import PIECES, WEIGHT, Dataset, Record, Skip
from glassformer.data.tables import Table
from glassformer.data.tool_turns import tool_columns, tools_in
from glassformer.data.turns import Turn, are_turns, as_turns, whole_turns
from glassformer.errors import GlassformerError

_WORDS_KEYS = ("value", "content")  # of a turn, whose keys JSON's reader has made into columns
_NAMES = {
    "second": PREFERENCE_NAMES["second"],
    "target": PREFERENCE_NAMES["target"],
    "source": [*TURN_NAMES, "input.messages", *" ".join(NAMES["source"]).split(), "提示"],
}
# ms-swift's rejected_response stands beside an ordinary reply, or beside a conversation that ends in one.
_UNMARKED_CHOSEN = [*" ".join(NAMES["target"]).split(), *TURN_NAMES]
_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")  # in a transcript, as Anthropic's hh-rlhf has them
_UNFINISHED_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]+$")


def from_table(table: Table, wanted: Wanted, dataset: Dataset) -> list[Record]:
    columns = _columns(table, wanted)
    sides = [_keys_of(table, columns[role]) for role in ("target", "second")]
    keys = [column for side in sides for column in side]

    def holds_prompt(row: Row) -> bool:
        """A prompt beside a whole conversation only repeats its beginning."""
        return any(_is_whole(_entries(table, row, side)) for side in sides)

    if all(map(holds_prompt, table.rows)):
        columns.pop("source", None)
    elif "source" not in columns and not any(map(holds_prompt, table.rows)):
        others = [name for at, name in enumerate(table.names) if at not in keys and not is_bookkeeping(name)]
        if others:  # any of them may be the prompt
            raise _no_columns(table)
    prompts = Prompts(table, columns, dataset, may_be_turns=True) if "source" in columns else None
    tools, systems = tool_columns(table), table.named(["system"])
    table.account(dataset, columns, [*(prompts.extras if prompts else systems), *tools, *keys])

    def record(pair: tuple[Row, list[Any], list[Any]]) -> Record:
        row, *given = pair
        chosen, rejected = ([turn for one in side for turn in as_turns(one, dataset)] for side in given)
        if holds_prompt(row):
            opening, chosen, rejected = _parted_turns(chosen, rejected)
            if opening[0]["role"] != "system":
                opening = [{"role": "system", "content": joined(table, row, systems)}, *opening]
        elif prompts:
            opening = _opening(prompts.turns(row), chosen, dataset)
        else:
            opening, chosen, rejected = _parted_texts(chosen, rejected)
        if not all(whole_turns(side) and side[-1]["role"] == "assistant" for side in (chosen, rejected)):
            raise Skip("no reply on one side")
        # DPO weighs each last reply whole, whatever its turn says.
        better, worse = (
            conversation([turn | {WEIGHT: 1, PIECES: []} for turn in opening + side], dataset, tools_in(row, tools))
            for side in (chosen, rejected)
        )
        if better.messages == worse.messages:
            raise Skip("the same reply on both sides")
        if len(better.messages) < 2 or better.messages[:-1] != worse.messages[:-1]:
            raise Skip("sides that are not one prompt and one reply each")
        return Record(better.text, messages=better.messages, rejected=worse.messages, tools=better.tools)

    return dataset.usable(_pairs(table, *sides), record)


def _columns(table: Table, wanted: Wanted) -> dict[str, int]:
    """Never by their place, since the two replies look alike. There may be no source."""
    found = {role: column_number(table, role, name) for role, name in wanted.items()}
    for role, names in [*_NAMES.items(), ("target", _UNMARKED_CHOSEN)]:
        named = table.named([name + key for name in names for key in ("", *(f".{key}" for key in _WORDS_KEYS))])
        # The conversation may be taken for the prompt first, and then turn out to hold the chosen reply too.
        free = [at for at in named if at not in (found.get("target"), found.get("second"))]
        if free and role not in found:
            found[role] = free[0]
    if not {"target", "second"} <= found.keys():
        raise _no_columns(table)
    if found["target"] == found["second"]:
        raise GlassformerError("One column cannot be both the chosen reply and the rejected one. Name two.")
    if found.get("source") == found["target"]:
        del found["source"]
    return {role: found[role] for role in ("source", "target", "second") if role in found}


def _no_columns(table: Table) -> GlassformerError:
    return GlassformerError(
        "prefer needs the columns prompt, chosen and rejected. If they have other names, give those with "
        f"--source-column, --target-column and --second-column. There are: {table.listing()}."
    )


def _keys_of(table: Table, column: int) -> dict[int, str]:
    """The columns of one reply, each with its key in the turn. That is "" where one column has it all."""
    name, _, key = table.names[column].rpartition(".")
    if key not in _WORDS_KEYS or not name:
        return {column: ""}
    return {at: own.removeprefix(f"{name}.") for at, own in enumerate(table.names) if own.startswith(f"{name}.")}


def _pairs(
    table: Table, chosen: dict[int, str], rejected: dict[int, str]
) -> Iterator[tuple[str, tuple[Row, list[Any], list[Any]]]]:
    """Each row with the entries of its two sides. One with a list of rejected replies comes once with each."""
    for row in table.rows:
        listed = row.values[min(rejected)]
        beside = row.values[min(chosen)]
        are_lines = isinstance(beside, list) and not is_nested(beside)  # of one text on each side
        if isinstance(listed, list) and listed and not is_nested(listed) and not are_lines:
            worse = [[{"role": "assistant", "content": as_cell(one)}] for one in listed]
        else:
            worse = [_entries(table, row, rejected)]
        yield from ((row.place, (row, _entries(table, row, chosen), one)) for one in worse)


def _entries(table: Table, row: Row, keys: dict[int, str]) -> list[Any]:
    if "" not in keys.values():
        entry = {key: row.values[at] for at, key in keys.items()}
        return [entry if are_turns([entry]) else entry | {"role": "assistant"}]
    given, text = unpacked(row.values[min(keys)]), table.cell(row, min(keys))
    return given if are_turns(given) else _transcript(text) or [{"role": "assistant", "content": text}]


def _transcript(text: str) -> list[Turn]:
    if not text.startswith("Human:"):
        return []
    parts = _SPEAKER.split(text)[1:]
    return [{"role": role, "content": words} for role, words in zip(parts[::2], parts[1::2], strict=True)]


def _is_whole(entries: list[Any]) -> bool:
    speakers = (str(entry.get("role") or entry.get("from")).strip().lower() for entry in entries)
    return any(speaker in ("user", "human") for speaker in speakers)


def _opening(prompt: list[Turn], chosen: list[Turn], dataset: Dataset) -> list[Turn]:
    """A prompt may be a transcript, or a conversation that ends with the chosen reply itself."""
    if prompt[-1]["role"] == "user" and (entries := _transcript(str(prompt[-1]["content"]))):
        return prompt[:-1] + [turn for one in entries for turn in as_turns(one, dataset)]
    return prompt[: -len(chosen)] if prompt[-len(chosen) :] == chosen else prompt


def _parted_turns(chosen: list[Turn], rejected: list[Turn]) -> tuple[list[Turn], list[Turn], list[Turn]]:
    """The prompt and the two last replies, where one side or both are whole conversations."""
    prompts, replies = [], []
    for side in (chosen, rejected):
        end = max((at + 1 for at, turn in enumerate(side) if turn["role"] != "assistant"), default=0)
        prompts += [side[:end]] if end else []
        replies.append(side[end:])
    if whole_turns(prompts[0]) != whole_turns(prompts[-1]):
        raise Skip("sides that are not one prompt and one reply each")
    return prompts[0], replies[0], replies[1]


def _parted_texts(chosen: list[Turn], rejected: list[Turn]) -> tuple[list[Turn], list[Turn], list[Turn]]:
    """The same for two plain texts. As in trl, the prompt is what they begin with alike."""
    texts = [as_cell(side[0]["content"]) for side in (chosen, rejected)]
    prompt = _UNFINISHED_WORD.sub("", os.path.commonprefix(texts))
    if not prompt.strip():
        raise Skip("no prompt")
    better, worse = (
        [side[0] | {"content": text[len(prompt) :]}, *side[1:]]
        for side, text in zip((chosen, rejected), texts, strict=True)
    )
    return [{"role": "user", "content": prompt}], better, worse
