"""Which column plays which role: by the user's flag, by its name, or by what it holds. Never by a coin."""

import os
import re
from itertools import pairwise
from statistics import fmean

from glassformer.data.cells import is_nested
from glassformer.data.label_studio import ANNOTATED, GIVEN
from glassformer.data.layout import Wanted
from glassformer.data.names import NAMES, PAIR_NAMES, SECOND_NAMES, is_bookkeeping, plain_name
from glassformer.data.records import ROLES, Task
from glassformer.data.tables import Table, is_number
from glassformer.errors import GlassformerError

_MOST_NUMBERED_LABELS = 11
_SAMPLE = 1000  # values that show what a column holds
_CODE = re.compile(r"(?=.*\d)[\w-]{12,}|https?://\S+", re.ASCII)  # a hash, a UUID or an address
_COUNTER = re.compile(r"([A-Za-z_#.-]*)(\d{1,30})")
_WORDS = re.compile(r"[^\W\d] [^\W\d]")
_PHRASE = re.compile(r"[\u3400-\u9fff]{4}|[^\W\d],? [a-zа-я]")


class NoSuchColumn(GlassformerError):
    """A column was asked for that the file lacks."""


def choose_columns(table: Table, task: Task, wanted: Wanted) -> dict[str, int]:
    chosen = {role: column_number(table, role, name) for role, name in wanted.items()}
    if len(set(chosen.values())) < len(chosen):
        raise GlassformerError(f"One column cannot be both the {' and the '.join(chosen)}. Name two different ones.")

    def free(role: str) -> list[int]:
        return [column for column in candidates(table, role) if column not in chosen.values()]

    for role in ROLES[task]:
        if role not in chosen and (found := _named(table, role, free(role))):
            chosen[role] = only(table, role, found)
    for role, column in chosen.items():
        check_filled(table, role, column)
        if role in ("text", "source") and role not in wanted and _holds_records(table, column):
            raise GlassformerError(
                f"The {role} belongs in {table.title(column)}, which holds records of its own. Give each text a "
                f"record or, to learn that JSON as it is written, give --{role}-column {column}."
            )
    for role in ROLES[task]:
        if role not in chosen:
            columns = [column for column in free(role) if _may_be_guessed(table, column)]
            if role == "label":
                found = _label_columns(table, columns, has_text="text" in chosen or _is_annotated(table))
            elif role == "text":
                labels = table.named(NAMES["label"][0].split())
                found = text_columns(table, [column for column in columns if column not in labels])
            else:  # of two columns of text, the first is the source
                missing = 1 if _is_annotated(table) else sum(role not in chosen for role in ROLES[task])
                found = _prose_columns(table, columns, missing)
                found = found[:1] if len(found) == missing else found * (len(found) > 1)
            chosen[role] = only(table, role, found)
    return {role: chosen[role] for role in (*ROLES[task], *chosen)}


def with_pair(table: Table, wanted: Wanted, by_content: bool) -> Wanted:
    """The user's word, and the columns of a pair of texts if the table has one: by their names, or `by_content`."""
    if "second" in wanted and "text" in wanted:
        return wanted
    taken = {role: column_number(table, role, name) for role, name in wanted.items()}
    free = [column for column in candidates(table, "text") if column not in taken.values() and table.values(column)]
    missing = [role for role in ("text", "second") if role not in wanted]
    for names in PAIR_NAMES:
        found = [column for column in table.named(names) if column in free]
        if len(found) == len(missing) and len(table.named(names)) == 2:
            return {**wanted, **dict(zip(missing, found, strict=True))}
    if "second" in missing and (found := [column for column in table.named(SECOND_NAMES) if column in free]):
        return {**wanted, "second": found[0]}
    prose = [column for column in free if by_content and _may_be_guessed(table, column) and _is_prose(table, column)]
    found = _prose_columns(table, prose, len(missing))
    return {**wanted, **dict(zip(missing, found, strict=True))} if len(found) == len(missing) else wanted


def score_columns(table: Table, columns: list[int]) -> list[int]:
    """Numbers. With no header to say what they are, labels too: such pairs must not all be taken for alike."""
    columns = [column for column in columns if _may_be_guessed(table, column)]
    numbers = [column for column in columns if not _is_prose(table, column)]
    return numbers or ([] if any(table.names) else _label_columns(table, columns, has_text=True))


def candidates(table: Table, role: str) -> list[int]:
    """In an annotation tool's export, texts are among what was given, and answers among what was annotated."""
    prefix = (GIVEN if role in ("text", "source") else ANNOTATED) if _is_annotated(table) else ""
    return [column for column, name in enumerate(table.names) if name.startswith(prefix)]


def column_number(table: Table, role: str, name: str | int) -> int:
    if isinstance(name, str) and plain_name(name):
        found = [column for column, own in enumerate(table.names) if own == name]
        found = found or [column for column in table.named([plain_name(name)]) if column in candidates(table, role)]
        if len(found) == 1:
            return found[0]
    if str(name).isdecimal() and int(name) < len(table.names):
        return int(name)
    raise NoSuchColumn(
        f"--{role}-column {name} does not name one column. Counted from 0, there are: {table.listing()}."
    )


def check_filled(table: Table, role: str, column: int) -> None:
    if not table.values(column):
        raise GlassformerError(
            f"The {role} belongs in {table.title(column)}. Fill it in, or name another with --{role}-column."
        )


def only(table: Table, role: str, found: list[int]) -> int:
    if len(found) == 1:
        return found[0]
    if found:
        raise GlassformerError(
            f"The {role} could be {' or '.join(map(table.title, found[:6]))}. Choose with --{role}-column."
        )
    if len(table.names) == 1 and role != "text":
        example = next((f", such as --separator {mark}" for mark in "，," if mark in table.rows[0].cells[0]), "")
        raise GlassformerError(
            f"The file has one column, {table.title(0)}, but this task needs two. Part them by a tab, or give "
            f"--separator{example}." + " For two files, line by line, give --target-file." * (role != "label")
        )
    raise GlassformerError(
        f"No column looks like the {role}. Name it with --{role}-column. There are: {table.listing()}."
    )


def text_columns(table: Table, columns: list[int]) -> list[int]:
    prose = [column for column in columns if _may_be_guessed(table, column) and _is_prose(table, column)]
    varied = _prose_columns(table, prose, 1)
    # Texts that all begin alike still go before labels.
    return _longest(table, prose if all(_are_few(table.values(column)) for column in varied) else varied)


def _named(table: Table, role: str, columns: list[int]) -> list[int]:
    """The columns with the role's surest name that the table has, be they empty."""
    sure, likely = (set(names.split()) for names in NAMES[role])
    if role == "source" and not table.named(["target", "tgt", "trg"]):  # it may only say where a record is from
        sure, likely = sure - {"source"}, likely | {"source"}
    if table.named(["input"]) and not any(map(table.values, table.named(["instruction"]))):  # the two are joined
        sure -= {"instruction"}
    names = {column: plain_name(table.names[column]) for column in columns}
    found = (
        [column for column in columns if names[column] in sure]
        or [column for column in columns if names[column].partition(".")[0] in sure]  # {"label": {"name": ...}}
        or [column for column in columns if names[column].removesuffix(".text") in likely]
    )
    return [column for column in found if table.values(column)] or found[:1]


def _is_annotated(table: Table) -> bool:
    return all(any(name.startswith(prefix) for name in table.names) for prefix in (GIVEN, ANNOTATED))


def _holds_records(table: Table, column: int) -> bool:
    return any(is_nested(value) for row in table.rows[:_SAMPLE] for value in row.values[column:][:1])


def _may_be_guessed(table: Table, column: int) -> bool:
    values = table.values(column)[:_SAMPLE]
    if not values or _holds_records(table, column):
        return False
    if is_bookkeeping(table.names[column]):  # "id" and "no" name languages too
        return fmean(_WORDS.search(value) is not None for value in values) > 0.5
    return not _are_ids(values)


def _are_ids(values: list[str]) -> bool:
    """They never repeat, and are codes, or count upwards, or are one word with a number after it."""
    if len(set(values)) < len(values):
        return False
    if fmean(_CODE.fullmatch(value) is not None for value in values) >= 0.9:
        return True
    parts = [match for value in values if (match := _COUNTER.fullmatch(value))]
    if len(parts) < max(len(values), 5) or len({part[1] for part in parts}) > 1:
        return False
    return bool(parts[0][1]) or all(int(one[2]) < int(next_one[2]) for one, next_one in pairwise(parts))


def _label_columns(table: Table, columns: list[int], has_text: bool) -> list[int]:
    """Labels repeat, and are shorter than the texts."""
    if not has_text and columns:
        longest = max(columns, key=lambda column: (_is_prose(table, column), _mean_length(table, column)))
        columns = [column for column in columns if column != longest]
    kinds = {column: len(set(table.values(column))) for column in columns}
    if len(table.rows) < 10 and len(columns) == 1:  # too few rows to show repeats
        return columns
    repeating = [column for column in columns if kinds[column] <= max(2, len(table.rows) / 2)]
    varied = [column for column in repeating if kinds[column] > 1] or repeating
    return [column for column in varied if _is_prose(table, column) or _is_scale(table.values(column))] or varied


def _is_scale(values: list[str]) -> bool:
    """Such as -1 and 1, or 1 to 5. Numbers that are many, or have gaps, are more likely counts."""
    distinct = set(values)
    if len(distinct) <= 3 or not all(map(str.isdecimal, distinct)):
        return len(distinct) <= _MOST_NUMBERED_LABELS
    return len(distinct) == max(map(int, distinct)) - min(map(int, distinct)) + 1 <= _MOST_NUMBERED_LABELS


def _prose_columns(table: Table, columns: list[int], needed: int) -> list[int]:
    """Where there are too many, leave out numbers, then labels and notes that all begin alike."""
    if len(columns) > needed:
        columns = [column for column in columns if _is_prose(table, column)]
    if len(columns) > needed:
        varied = [column for column in columns if not _is_boilerplate(table.values(column))]
        columns = varied if len(varied) >= needed else columns
    return columns


def _is_boilerplate(values: list[str]) -> bool:
    opening = os.path.commonprefix(values)
    is_task_prefix = ": " in opening and not any(mark in opening for mark in "/#©")  # "summarize: "
    return len(set(values)) <= len(values) / 10 or (len(opening) >= 8 and not is_task_prefix)


def _longest(table: Table, columns: list[int]) -> list[int]:
    """A much shorter column drops out, unless it holds sentences: a comment may be shorter than the reply to it."""
    lengths = {column: _mean_length(table, column) for column in columns}
    longest = max(lengths.values(), default=0)
    return [column for column in columns if 3 * lengths[column] > longest or _holds_phrases(table.values(column))]


def _holds_phrases(values: list[str]) -> bool:
    """And no names, or labels, which repeat."""
    return not _are_few(values) and fmean(_PHRASE.search(value) is not None for value in values[:_SAMPLE]) > 0.3


def _are_few(values: list[str]) -> bool:
    return len(set(values)) <= min(_MOST_NUMBERED_LABELS, 0.75 * len(values))


def _is_prose(table: Table, column: int) -> bool:
    return fmean(map(is_number, table.values(column)[:_SAMPLE])) < 0.9


def _mean_length(table: Table, column: int) -> float:
    return fmean(map(len, table.values(column)))
