"""The user's word on how a file is laid out."""

from collections.abc import Mapping
from dataclasses import dataclass

from glassformer.data.records import LABEL_TASKS, OPTIONAL_ROLES, ROLES, Task
from glassformer.errors import GlassformerError, check_choice

Wanted = Mapping[str, str | int]  # role -> a column's name or number

COUNTINGS = ("characters", "utf-16")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What is None is worked out."""

    text_column: str | int | None = None
    second_column: str | int | None = None
    label_column: str | int | None = None
    source_column: str | int | None = None
    target_column: str | int | None = None
    header: bool | None = None
    separator: str | None = None
    sheet: str | int | None = None
    offsets: str | None = None  # what the offsets of entities count
    label_map: Mapping[str, str] | None = None  # a label in the file -> the label that it stands for

    def check(self, task: Task) -> None:
        roles = ROLES[task] + OPTIONAL_ROLES.get(task, ())
        if unused := self.wanted.keys() - roles:
            flags = " and ".join(f"--{role}-column" for role in roles)
            raise GlassformerError(f"The task {task} has no {min(unused)} column. It takes {flags}.")
        if self.offsets is not None:
            check_choice("offsets", self.offsets, COUNTINGS)
            if task != "entities":
                raise GlassformerError(f"The task {task} has no offsets. Leave out --offsets.")
        if self.label_map is not None:
            if not isinstance(self.label_map, Mapping):
                raise GlassformerError('label_map must map labels to labels, as in {"1": "good", "0": "bad"}.')
            if task not in (*LABEL_TASKS, "embed"):
                raise GlassformerError(f"The task {task} has no labels. Leave out --label-map.")

    @property
    def wanted(self) -> Wanted:
        given = {role: getattr(self, f"{role}_column") for role in ("text", "second", "label", "source", "target")}
        return {role: column for role, column in given.items() if column is not None}
