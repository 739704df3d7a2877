"""Which column plays which role: by the user's flag, by its name, or by what it holds. Never by a coin."""

import os
from collections.abc import Mapping
from statistics import fmean

from glassformer.data.records import Task
from glassformer.data.tables import Table, is_number, plain_name
from glassformer.errors import GlassformerError

Wanted = Mapping[str, str | int]  # role -> a column's name or number

ROLES: dict[Task, tuple[str, ...]] = {
    "lm": ("text",),
    "mlm": ("text",),
    "classify": ("label", "text"),
    "translate": ("source", "target"),
    "chat": ("source", "target"),
    "entities": ("label", "text"),
}

# For each role, the surest names and then the likely ones.
_NAMES = {
    "text": (
        "text texta 文本",
        "sentence review reviewtext content comment body message tweet document 内容 评论 评论内容 评价内容 句子 正文",
    ),
    "label": ("label labels 标签", "class category sentiment polarity target tag intent topic 类别 分类 情感"),
    "source": ("source src instruction 原文 源文 指令", "input question prompt query user text article 问题 输入"),
    "target": (
        "target tgt trg output 译文",
        "answer response completion reply assistant translation summary 回答 答案 输出 摘要",
    ),
}
# These show that a row is a header, but not what a column is for.
_OTHER_NAMES = (
    "id index no title date rating score stars system 序号 编号 标题 日期 评分 en zh de fr es ja ko ru cn "
    "english chinese german french spanish japanese korean russian 中文 英文 英语 汉语 德语 法语 日语"
)
KNOWN_NAMES = frozenset(" ".join([_OTHER_NAMES, *(names for tiers in _NAMES.values() for names in tiers)]).split())

_MOST_NUMBERED_LABELS = 11


def choose_columns(table: Table, task: Task, wanted: Wanted) -> dict[str, int]:
    chosen = {role: column_number(table, role, name) for role, name in wanted.items()}
    if len(set(chosen.values())) < len(chosen):
        raise GlassformerError(f"One column cannot be both the {' and the '.join(chosen)}. Name two different ones.")

    def free() -> list[int]:
        return [column for column in range(len(table.names)) if column not in chosen.values() and table.values(column)]

    for role in ROLES[task]:
        for names in _NAMES[role]:
            found = [column for column in free() if plain_name(table.names[column]) in names.split()]
            if found and role not in chosen:
                chosen[role] = _only(table, role, found)
    for role in ROLES[task]:
        if role in chosen:
            continue
        if role == "label":
            chosen[role] = _only(table, role, _label_columns(table, free(), has_text="text" in chosen))
        elif role == "text":
            chosen[role] = _only(table, role, _longest(table, _prose_columns(table, free(), 1)))
        else:  # of two columns of text, the first is the source
            missing = sum(role not in chosen for role in ROLES[task])
            found = _prose_columns(table, free(), missing)
            chosen[role] = _only(table, role, found[:1] if len(found) == missing else found * (len(found) > 1))
    return {role: chosen[role] for role in ROLES[task]}


def column_number(table: Table, role: str, name: str | int) -> int:
    found = [column for column, own in enumerate(table.names) if own and plain_name(own) == plain_name(str(name))]
    if len(found) == 1 and isinstance(name, str):
        return found[0]
    if str(name).isdecimal() and int(name) < len(table.names):
        return int(name)
    listing = "; ".join(map(table.title, range(min(len(table.names), 8))))
    raise GlassformerError(f"--{role}-column {name} does not name one column. Counted from 0, there are: {listing}.")


def _only(table: Table, role: str, found: list[int]) -> int:
    if len(found) == 1:
        return found[0]
    if found:
        raise GlassformerError(
            f"The {role} could be {' or '.join(map(table.title, found[:6]))}. Choose with --{role}-column."
        )
    if len(table.names) == 1:
        raise GlassformerError(
            "The file has one column, but this task needs two. Part them by a tab or a comma, or give --separator."
        )
    listing = "; ".join(map(table.title, range(min(len(table.names), 8))))
    raise GlassformerError(f"No column looks like the {role}. Name it with --{role}-column. There are: {listing}.")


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
    lengths = {column: _mean_length(table, column) for column in columns}
    return [column for column in columns if 3 * lengths[column] > max(lengths.values())]


def _is_prose(table: Table, column: int) -> bool:
    return fmean(map(is_number, table.values(column)[:1000])) < 0.9


def _mean_length(table: Table, column: int) -> float:
    return fmean(map(len, table.values(column)))
