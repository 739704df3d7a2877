"""Watching over the loop: now and then validate and save, and stop in good order."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import monotonic

from glassformer.checkpoints import files
from glassformer.checkpoints.saving import save, save_adapter
from glassformer.data.records import Record
from glassformer.errors import GlassformerError, log
from glassformer.model import Model
from glassformer.training.loop.distributed import World
from glassformer.training.loop.hardware import keeping_freed_memory
from glassformer.training.loop.samplers import Sampler
from glassformer.training.loop.steps import Diverged, take_steps
from glassformer.training.loop.update import Stepper
from glassformer.training.objectives.objective import Objective, Scores
from glassformer.training.run.current import following, model_now
from glassformer.training.run.display import Display
from glassformer.training.run.folder import RunFolder, State

SECONDS_BETWEEN_SAVES = 120


@dataclass
class Supervisor:
    state: State
    stepper: Stepper
    sampler: Sampler
    objective: Objective
    valid: list[Record]
    folder: RunFolder
    world: World
    display: Display
    save_every: int | None  # steps

    def __post_init__(self) -> None:
        self.tally, self.recipe = self.state.tally, self.state.recipe
        self.state.checkpoint = following(self.state.checkpoint, self.stepper.network)
        for optimiser, saved in zip(self.stepper.optimisers, self.state.optimisers, strict=False):
            optimiser.load_state_dict(saved)
        self.state.optimisers = []
        self._saved_at = monotonic()

    def run(self) -> None:
        """Raises KeyboardInterrupt, after saving, if the user stops it."""
        tally, leads = self.tally, self.world.leads
        if leads and not tally.step:
            self._save_state()  # from now on the folder holds this run, whatever it held
        if leads and tally.best and tally.best["step"] == tally.step:
            self._save_model()  # the run may have been killed between saving its state and its model
        with _noting_interrupts() as interrupt, keeping_freed_memory(), self.display:
            try:
                self._watch(take_steps(self.stepper, self.sampler, self.recipe, tally, interrupt.is_set))
            except Diverged as error:
                raise self._divergence(error.loss) from None

    def _watch(self, steps: Iterator[bool]) -> None:
        tally, before = self.tally, self.tally.progress
        for must_stop in steps:
            if self.world.leads:
                self.display.show(tally)
                if int(tally.progress * self.recipe.checks) > int(before * self.recipe.checks):
                    self._check()
                elif must_stop or self._is_time_to_save():
                    self._save_state()
            if must_stop and tally.progress < 1:
                self._stop()
            before = tally.progress

    def _check(self) -> None:
        tally, model = self.tally, model_now(str(self.folder.path), self.state.checkpoint, self.stepper)
        scores = self.objective.scores(model, self.valid)
        if not math.isfinite(scores["loss"]):
            raise Diverged(scores["loss"])
        is_best = tally.best is None or self._merit(scores) >= self._merit(tally.best)
        tally.checks.append({"step": tally.step, **scores})
        tally.best = tally.checks[-1] if is_best else tally.best
        self._save_state()
        if is_best:
            self._save_model()
        self.display.report(tally, scores, is_best, self._sample(model))

    def _sample(self, model: Model) -> str:
        try:
            return self.objective.sample(model, self.valid[len(self.valid) // 2])
        except GlassformerError as error:  # an odd text is no reason to end a run
            return f"no sample: {error}"

    def _merit(self, scores: Scores) -> tuple[float, float]:
        return next((scores[name] for name in self.objective.judged_by if name in scores), 0), -scores["loss"]

    def _is_time_to_save(self) -> bool:
        if self.save_every:
            return self.tally.step % self.save_every == 0
        return monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES

    def _save_state(self) -> None:
        optimisers = [optimiser.state_dict() for optimiser in self.stepper.optimisers]
        self.folder.write_state(replace(self.state, optimisers=optimisers))
        self._saved_at = monotonic()

    def _save_model(self) -> None:
        (save_adapter if self.recipe.lora else save)(self.objective.as_saved(self.state.checkpoint), self.folder.path)
        self.folder.forget_report()

    def _stop(self) -> None:
        if self.world.leads and self.tally.best is None:
            self._save_model()
        self.world.add_up(0)  # torchrun ends all processes once one has gone
        log.warning("Stopped and saved at step %d. To go on, repeat the command with --resume.", self.tally.step)
        raise KeyboardInterrupt

    def _divergence(self, loss: float) -> GlassformerError:
        if self.tally.best:
            kept = f"{self.folder.path} keeps the best model, of step {self.tally.best['step']}."
        else:
            kept = (
                f"{self.folder.path} keeps the model it had."
                if files.holds_model(self.folder.path)
                else "No model was saved."
            )
        return GlassformerError(
            f"The loss diverged at step {self.tally.step}: it is {loss:.3g}, from {self.tally.first_loss:.3g}. {kept}\n"
            f"Train again with a --learning-rate below {self.recipe.learning_rate:g}, and a new --out or --overwrite."
        )


@contextmanager
def _noting_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, waits for the end of the step. A second Ctrl-C does not."""
    interrupt, first_at = threading.Event(), [0.0]

    def note(number: int, frame: object) -> None:
        if not interrupt.is_set():
            interrupt.set()
            first_at[0] = monotonic()
        elif number == signal.SIGINT and monotonic() - first_at[0] > 1:  # torchrun repeats the first at once
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, note) for number in numbers}
    try:
        yield interrupt
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
