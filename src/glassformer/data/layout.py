"""The user's word on how a file is laid out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from glassformer.data.records import LABEL_TASKS, OPTIONAL_ROLES, ROLES, Dataset, Task
from glassformer.data.text_files import check_encoding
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
    encoding: str | None = None
    offsets: str | None = None  # what the offsets of entities count
    label_map: Mapping[str, str] | None = None  # a label in the file -> the label that it stands for

    def check(self, task: Task) -> None:
        check_encoding(self.encoding)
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

    def ignore(self, dataset: Dataset, *options: str) -> None:
        """No error, for the same options serve the training file and the validation file."""
        given = [name for name in options if getattr(self, name) is not None]
        dataset.remarks += [f"--{name} does not apply to this file" for name in given]

    @property
    def is_unsaid(self) -> bool:
        """Whether nothing is said of rows and columns."""
        return replace(self, encoding=None) == Layout()

    @property
    def given_separator(self) -> str | None:
        separator = "\t" if self.separator in ("tab", r"\t") else self.separator
        if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
            raise GlassformerError(f"The separator must be one character, or the word tab, not {separator!r}.")
        return separator

    @property
    def wanted(self) -> Wanted:
        given = {role: getattr(self, f"{role}_column") for role in ("text", "second", "label", "source", "target")}
        return {role: column for role, column in given.items() if column is not None}
