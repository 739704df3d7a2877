"""`train`: from the user's file to a folder with a model in it."""

import hashlib
import math
from contextlib import nullcontext
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glassformer.checkpoints import files
from glassformer.checkpoints.networks import make_lora_network, make_network
from glassformer.checkpoints.peft_layout import read_any
from glassformer.checkpoints.saving import check_spares_base
from glassformer.data.layout import Layout
from glassformer.data.records import TASKS, Dataset, Record, Task
from glassformer.data.splitting import Split, evenly, for_validation, split_off
from glassformer.data.text_files import accessing
from glassformer.engines.runtime import Runtime
from glassformer.errors import GlassformerError, check_choice, check_names, log
from glassformer.model import Model, load
from glassformer.nn.transformer import Transformer
from glassformer.training.analysis import warn_if_no_better
from glassformer.training.loop.distributed import World, join_world
from glassformer.training.loop.hardware import matmul_type
from glassformer.training.loop.samplers import LineSampler, Sampler, SortedSampler, WindowSampler
from glassformer.training.loop.update import Stepper
from glassformer.training.objectives import objective_for
from glassformer.training.objectives.objective import Objective
from glassformer.training.objectives.prefer import Prefer, load_reference
from glassformer.training.objectives.regression import Regression
from glassformer.training.objectives.text import TextObjective
from glassformer.training.options import File, Options, as_path, check_task_options
from glassformer.training.run.current import model_now
from glassformer.training.run.display import Display, format_scores
from glassformer.training.run.folder import STATE, RunFolder, State, fingerprint, packed, unpacked
from glassformer.training.run.report import write_report
from glassformer.training.run.supervisor import Supervisor
from glassformer.training.setup.planning import plan_run

_SLOWLY_SCORED_CHARACTERS = 20_000
_SAME_IN_ALL_PROCESSES = ("resume", "overwrite", "micro_tokens")  # beside the run's identity


def train(task: Task, file: File, out: File, **options: Any) -> Model:
    """Train a model on `file`, and keep the best in the folder `out`. Returns that model.

    `task` is "lm", "mlm", "translate", "classify", "entities", "chat", "embed", "answer" or "prefer". The usual options
    are `from_model`, `lora`, `valid`, one of `minutes`, `steps` and `epochs`, `seed`, `resume` and `overwrite`.
    docs/training.md has all.
    """
    check_choice("The task", task, TASKS)
    check_names(options, [field.name for field in fields(Options)])
    chosen, folder = Options(**options), RunFolder(Path(out).expanduser())
    check_task_options(task, chosen.each_line, chosen.thinking)
    with join_world(chosen.device) as world, folder.claimed() if world.leads else nullcontext():
        run = _Run(task, Path(file).expanduser(), folder, chosen, world)
        run.check_all_agree()
        if chosen.resume and not chosen.overwrite and world.decide(lambda: folder.has_finished(run.identity)):
            log.warning("The run in %s has finished. To train its model further, name it with --from.", folder.path)
        else:
            run.carry_out()
        return run.kept_model()


class _Run:
    def __init__(self, task: Task, file: Path, folder: RunFolder, options: Options, world: World) -> None:
        self.task, self.file, self.folder, self.options, self.world = task, file, folder, options, world
        self.valid_file = as_path(options.valid)
        self.readable = options.engine == "readable"
        self.dtype = matmul_type(options.precision, world.device, self.readable)
        self.display = Display(options.progress and world.leads)
        digests = {
            "file": _digest(file) + _digest(as_path(options.target_file)),
            "valid": _digest(self.valid_file) + _digest(as_path(options.valid_target_file)) or "none",
        }
        self.identity: dict[str, str] = {"task": task, **digests, **options.decisive()}

    def check_all_agree(self) -> None:
        """Each process cuts its share out of its own copy of a batch, and nothing later would show that they differ."""
        own = self.identity | {name: str(getattr(self.options, name)) for name in _SAME_IN_ALL_PROCESSES}
        own.pop("from_model", None)  # the leader's is the one that is used
        first, *others = self.world.gather(own)
        for rank, other in enumerate(others, 1):
            for name in first | other:
                if (ours := first.get(name, "left out")) != (theirs := other.get(name, "left out")):
                    difference = "has other content" if name in ("file", "valid") else f"is {theirs}, not {ours}"
                    raise GlassformerError(
                        f"Process {rank} differs from the first: its {'validation file' if name == 'valid' else name} "
                        f"{difference}. Give every machine the same command and the same data."
                    )

    def carry_out(self) -> None:
        world = self.world
        saved = world.decide(self._saved_state)
        resumed = State.of(saved, self.folder.path) if saved else None
        del saved  # its weights are about to be copied
        dataset, held = self._read(resumed)
        split = (
            split_off(self.task, dataset) if held is None else Split(dataset.records, for_validation(self.task, held))
        )

        def begin() -> dict[str, Any]:
            checkpoint, recipe = plan_run(self.task, self.options, dataset, split, world, self.dtype)
            check_spares_base(checkpoint, self.folder.path)
            # The folder's weights may be the mapped ones, which Windows would not delete.
            if files.holds_model(self.folder.path) and not checkpoint.adapter:
                checkpoint = replace(checkpoint, stored={name: x.clone() for name, x in checkpoint.weights.items()})
            self.folder.prepare()
            return State(self.identity, asdict(self.options.layout), recipe, checkpoint).plain()

        state = resumed or State.of(world.decide(begin), self.folder.path)
        kind = objective_for(self.task, state.recipe.problem)
        objective = kind(state.checkpoint, state.recipe.length, state.recipe.each_line)
        valid = evenly(split.valid, state.recipe.valid_characters)
        stepper = self._stepper(state, objective)
        if isinstance(objective, Prefer):
            split = replace(split, train=self._take_reference(state, objective, stepper, [*split.train], valid))
        sampler, notes = self._sampler(objective, split, state), dict(objective.notes)
        if not any(example.asked for example in objective.examples(valid)):
            raise GlassformerError(
                "The validation data leaves no token to predict. Give a greater --length, or more data."
            )
        self._announce(state, stepper.network)
        if (rows := len(sampler.batch(0, 1.0))) < world.size:
            log.warning(
                "A batch has %d texts for %d processes. Raise --batch-tokens to use them all.", rows, world.size
            )
        save_every = self.options.save_every
        Supervisor(state, stepper, sampler, objective, valid, self.folder, world, self.display, save_every).run()

        del sampler, stepper
        if world.leads:
            validation: dict[str, Any] = {"file": self.valid_file and self.valid_file.name, "unseen": split.unseen}
            validation |= {"texts": len(valid), "characters": sum(record.characters for record in valid)}
            data = {"file": self.file.name, **dataset.facts(self.task), "notes": notes, "validation": validation}
            self._finish(state, objective, split, data)
        world.add_up(0)
        if world.leads:
            self.folder.forget_run()
        elif world.leads_machine:
            self.folder.forget_tokens()

    def kept_model(self) -> Model:
        """It is sent to a machine with a disk of its own, where the same path holds no model or some other."""
        world, path = self.world, self.folder.path
        reports = world.gather(fingerprint(self.folder.metrics()) if files.holds_model(path) else None)
        if len(set(reports)) > 1:
            sent = world.decide(lambda: packed(read_any(path)))
            if reports[world.rank] != reports[0]:
                return Model(str(path), Runtime(unpacked(sent, path), str(world.device), readable=self.readable))
        return load(path, engine=self.options.engine, device=world.device)

    def _read(self, resumed: State | None) -> tuple[Dataset, Dataset | None]:
        """A resumed run reads its files as it did at first."""
        if resumed is None:
            return self.options.read(self.task, self.file, self.options.layout)
        problem = resumed.recipe.problem if self.task == "classify" else None
        options = replace(self.options, valid_sheet=resumed.identity.get("valid_sheet"), problem=problem)
        return options.read(self.task, self.file, Layout(**resumed.layout), resumed.checkpoint.plan.head.labels)

    def _saved_state(self) -> dict[str, Any] | None:
        if not (self.options.resume and self.folder.has(STATE)):
            self.folder.check_free(self.options.overwrite)
            if self.options.resume:
                log.warning("%s holds no saved run, so this one starts from the beginning.", self.folder.path)
            return None
        saved = self.folder.read_state()
        for name, value in self.identity.items():
            if (earlier := saved["identity"].get(name, "0" if name == "seed" else "left out")) != value:
                difference = (
                    "is not the one it began with" if name in ("file", "valid") else f"was {earlier}, not {value}"
                )
                raise GlassformerError(
                    f"The run in {self.folder.path} cannot go on so: its {name.replace('valid', 'validation file')} "
                    f"{difference}. Repeat its command, or begin a new run in another folder."
                )
        self.folder.prepare()
        return saved

    def _stepper(self, state: State, objective: Objective) -> Stepper:
        device, checkpoint = self.world.device, state.checkpoint
        if checkpoint.adapter:
            network = make_lora_network(checkpoint, device, narrow=not self.readable)
        else:
            network = make_network(checkpoint, device)
        if isinstance(objective, Prefer):
            objective.beta = state.recipe.beta
        if isinstance(objective, Regression):
            objective.is_learning = True
        micro_tokens = self.options.micro_tokens or _micro_tokens(state, device)
        return Stepper(network, state.recipe, self.world, self.dtype, micro_tokens, self.readable, objective.own_loss())

    def _take_reference(
        self, state: State, objective: Prefer, stepper: Stepper, records: list[Record], valid: list[Record]
    ) -> list[Record]:
        """Returns the records to train on. Those for which there is no time would only delay the start."""
        trial, most = Prefer(state.checkpoint, state.recipe.length), state.recipe.train_tokens  # its notes do not count
        share = most / max(sum(sum(pair.lengths) for pair in trial.examples(records)), 1) if most else 1
        kept = evenly(records, math.ceil(share * sum(record.characters for record in records)))
        if len(kept) < len(records):
            objective.notes["pairs left out, for a run of this length would not reach them"] = len(records) - len(kept)
        trial.reference = state.reference
        # A resumed run has them all, unless it was begun by a version that read some pairs otherwise.
        if lacking := [one for one in kept + valid if any(pair.score is None for pair in trial.examples([one]))]:

            def margins() -> dict[str, float]:
                if state.tally.step:
                    model = load_reference(state.recipe.reference, state.recipe.reference_fingerprint)
                else:
                    model = model_now(str(self.folder.path), state.checkpoint, stepper)
                return trial.margins(model, lacking, self.options.progress)

            state.reference |= self.world.decide(margins)
        objective.reference = state.reference
        return kept

    def _sampler(self, objective: Objective, split: Split, state: State) -> Sampler:
        recipe = state.recipe
        if not isinstance(objective, TextObjective):
            examples = list(objective.examples(split.train))
            objective.log_notes()
            if not examples:
                raise GlassformerError(
                    "No record leaves a token to learn from. Give a greater --length, or other data."
                )
            return SortedSampler(examples, recipe.batch_tokens, recipe.seed)
        if recipe.each_line:
            if not (lines := list(objective.windows(split.train))):
                raise GlassformerError(f"No line of {self.file} has a token to learn from. Give more text.")
            return LineSampler(lines, recipe.batch_tokens, recipe.seed, objective.example)

        dtype: np.dtype[np.integer] = np.dtype("<u2" if objective.plan.first_stack.tokens.rows <= 1 << 16 else "<u4")
        companions = sorted(state.checkpoint.companions.items())
        key = fingerprint([self.identity["file"], self.identity["valid"], state.layout, companions, dtype])
        if self.world.leads_machine:
            self.folder.write_tokens(key, dtype, self.display.counting(objective.stream(split.train)))
        self.world.add_up(0)
        stream = self.folder.map_tokens(key, dtype)
        if len(stream) < 2:
            raise GlassformerError(f"{self.file} has fewer than two tokens. Give more text.")
        size = (lambda step, progress: objective.room) if recipe.fine_tuning else objective.early_size
        windows = (objective.room, size, objective.overlap, objective.example)
        return WindowSampler(stream, recipe.batch_tokens, recipe.seed, *windows)

    def _announce(self, state: State, network: Transformer) -> None:
        plan, recipe = state.checkpoint.plan, state.recipe
        layers = " + ".join(str(len(stack.blocks)) for stack in plan.stacks.values())
        learning = sum(tensor.numel() for tensor in network.parameters() if tensor.requires_grad)
        self.display.say(
            f"{plan.kind.capitalize()}: {plan.parameters:,} parameters, {layers} layers of width {plan.width}, "
            f"{plan.first_stack.tokens.rows:,} tokens in the vocabulary"
            + f". LoRA of rank {recipe.lora} trains {learning:,}"
            * (recipe.lora > 0)
        )
        self.display.say(
            f"{recipe.optimiser} at {recipe.learning_rate:g}, {recipe.batch_tokens:,} tokens a step, "
            + f"the lowest {recipe.frozen_layers} layers frozen, " * (recipe.frozen_layers > 0)
            + ", ".join(f"{name} {value}" for name, value in self._machine().items())
            + (f"; resuming at step {state.tally.step}" if state.tally.step else "")
        )

    def _machine(self) -> dict[str, Any]:
        precision = "bf16" if self.dtype == torch.bfloat16 else "fp32"
        threads, device = torch.get_num_threads(), self.world.device.type
        facts = {"device": device, "precision": precision, "processes": self.world.size, "threads": threads}
        return facts | {"engine": self.options.engine}

    def _finish(self, state: State, objective: Objective, split: Split, data: dict[str, Any]) -> None:
        assert state.tally.best is not None
        best = load(self.folder.path, engine=self.options.engine, device=self.world.device)
        scores = {name: value for name, value in state.tally.best.items() if name != "step"}
        sample = evenly(split.valid, _SLOWLY_SCORED_CHARACTERS)
        if written := objective.slow_scores(best, sample):
            scores |= written
            data["validation"]["texts_written"] = len(sample)
        write_report(self.folder, state, data, self._machine(), scores)
        self.display.say(f"Kept the model of step {state.tally.best['step']}: {format_scores(scores)}")
        warn_if_no_better(scores)


def _micro_tokens(state: State, device: torch.device) -> int:
    """The most in one forward pass, so that what the backward pass needs stays within a few gigabytes."""
    plan = state.checkpoint.plan
    numbers_a_token = 24 * plan.width * plan.layers + 3 * plan.head.outputs
    return max((1 << 29 if device.type == "cpu" else 1 << 31) // numbers_a_token, 1)


def _digest(path: Path | None) -> str:
    if path is None:
        return ""
    with accessing(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
