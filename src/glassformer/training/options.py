"""What a user may say about a run. Whatever is None follows from the data and the time."""

import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from glassformer.data.datasets import read_alike, read_dataset
from glassformer.data.layout import Layout
from glassformer.data.problems import settled
from glassformer.data.records import CHAT_TASKS, CORPUS_TASKS, PROBLEMS, Dataset, Problem, Task
from glassformer.data.text_files import read_text
from glassformer.errors import GlassformerError, check_choice, check_count, check_number, check_positive, log
from glassformer.nn.kernels import ENGINES

File = str | os.PathLike[str]

# These change how a run is carried out and not what it learns, so a resumed run may set them anew.
_FREE_TO_CHANGE = ("resume", "overwrite", "engine", "device", "precision", "micro_tokens", "save_every", "progress")
_MOST_RANK = 1024
_FILES = ("valid", "target_file", "valid_target_file", "config")


@dataclass(frozen=True, kw_only=True)
class Options(Layout):
    from_model: File | None = None
    valid: File | None = None
    target_file: File | None = None
    valid_target_file: File | None = None
    valid_sheet: str | int | None = None
    minutes: float | None = None
    steps: int | None = None
    epochs: float | None = None
    seed: int | None = None

    preset: str | None = None
    spec: Mapping[str, Any] | None = None
    config: File | None = None  # a TOML file of Spec fields, which `spec` overrides
    tokenizer: str | None = None

    problem: Problem | None = None
    each_line: bool | None = None
    thinking: bool | None = None
    length: int | None = None
    batch_tokens: int | None = None
    freeze: int | None = None
    lora: int | None = None  # the rank
    beta: float | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    optimiser: str | None = None
    balance: float | None = None

    resume: bool = False
    overwrite: bool = False
    engine: str = "auto"
    device: str = "auto"
    precision: str = "auto"
    micro_tokens: int | None = None
    save_every: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        check_duration(self.minutes, self.steps, self.epochs)
        if self.learning_rate is not None:
            check_positive("learning_rate", self.learning_rate)
        if self.weight_decay is not None:
            check_number("weight_decay", self.weight_decay, least=0, most=10)
        if self.balance is not None:
            check_number("balance", self.balance, least=0, most=100)
        if self.beta is not None:
            check_positive("beta", self.beta)
        if self.lora is not None:
            check_count("lora", self.lora, most=_MOST_RANK)
            if self.from_model is None or self.freeze is not None or self.optimiser == "muon":
                raise GlassformerError("--lora needs --from, and goes with neither --freeze nor Muon.")
        counts = {"seed": 0, "length": 4, "batch_tokens": 1, "micro_tokens": 1, "save_every": 1}
        for name, least in counts.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least, most=2**31 - 1)
        choices = {
            "preset": ("original", "deepseek"),
            "problem": PROBLEMS,
            "tokenizer": ("characters", "bpe"),
            "optimiser": ("muon", "adamw"),
        }
        for name, allowed in (choices | {"precision": ("auto", "fp32", "bf16"), "engine": ENGINES}).items():
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), allowed)
        if self.valid is None and (self.valid_target_file, self.valid_sheet) != (None, None):
            raise GlassformerError("--valid-target-file and --valid-sheet describe a validation file. Give --valid.")
        if self.spec is not None and not isinstance(self.spec, Mapping):
            raise GlassformerError('spec must map fields to values, as in {"width": 128}.')
        if not isinstance(self.from_model, str | os.PathLike | None):
            raise GlassformerError("from_model is a name or a folder. To train a loaded model further, save it first.")
        if self.from_model is not None:
            fixed = self.spec_fields().keys() - {"dropout"}
            fixed |= {name for name in ("preset", "tokenizer") if getattr(self, name)}
            if fixed:
                raise GlassformerError(f"A checkpoint's {min(fixed)} cannot change. Leave it out, or leave out --from.")

    @property
    def layout(self) -> Layout:
        return Layout(**{field.name: getattr(self, field.name) for field in fields(Layout)})

    def read(
        self, task: Task, file: Path, layout: Layout, labels: Collection[str] = ()
    ) -> tuple[Dataset, Dataset | None]:
        """The training data and, if there is a file of it, the validation data. A resumed run has its `labels`."""
        if self.problem is not None and task != "classify":
            raise GlassformerError(f"--problem is for classify, and this is {task}. Leave it out.")
        dataset = read_dataset(task, file, layout, as_path(self.target_file))
        dataset = settled(dataset, self.problem, labels) if task == "classify" else dataset
        log.info("%s", dataset.describe())
        if (valid_file := as_path(self.valid)) is None:
            return dataset, None
        layout = layout if self.valid_sheet is None else replace(layout, sheet=self.valid_sheet)
        facts = dataset.facts(task)
        valid = read_alike(task, valid_file, layout, facts, as_path(self.valid_target_file))
        valid = settled(valid, dataset.problem, labels or facts["labels"]) if task == "classify" else valid
        log.info("%s", valid.describe())
        return dataset, valid

    def spec_fields(self) -> dict[str, Any]:
        written: dict[str, Any] = {}
        if self.config is not None:
            try:
                written = tomllib.loads(read_text(Path(self.config).expanduser()))
            except tomllib.TOMLDecodeError as error:
                raise GlassformerError(f"{self.config} is not valid TOML: {error}. Mend that line.") from error
        if isinstance(written.get("spec"), dict):
            written |= written.pop("spec")
        given = (*written.items(), *(self.spec or {}).items())
        return {str(name).lower().replace("-", "_"): value for name, value in given}

    def decisive(self) -> dict[str, Any]:
        """The options given that decide what is learned. Files are compared by content, elsewhere."""
        names = {field.name for field in fields(self)} - {*_FREE_TO_CHANGE, *_FILES, "spec"}
        given = {name: getattr(self, name) for name in sorted(names)} | self.spec_fields()
        return {name: str(value) for name, value in given.items() if value is not None}


def as_path(file: File | None) -> Path | None:
    return None if file is None else Path(file).expanduser()


def check_duration(minutes: float | None, steps: int | None, epochs: float | None = None) -> None:
    limits = {"minutes": minutes, "steps": steps, "epochs": epochs}
    if len(given := [name for name in limits if limits[name] is not None]) > 1:
        raise GlassformerError(f"Give one of {' and '.join(given)}, not more.")
    if steps is not None:
        check_count("steps", steps, most=2**31 - 1)
    elif given:
        check_positive(given[0], limits[given[0]])


def check_task_options(task: Task, each_line: bool | None, thinking: bool | None) -> None:
    check_choice("thinking", thinking, (True, False, None))
    if thinking is not None and task not in CHAT_TASKS:
        raise GlassformerError(
            f"--thinking and --no-thinking are for chat and prefer, and this is {task}. Leave them out."
        )
    if each_line and task not in CORPUS_TASKS:
        raise GlassformerError(f"--each-line is for lm and mlm; {task} always reads record by record. Leave it out.")
