"""The training loop: step, now and then validate and save, and stop in good order."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import monotonic, perf_counter

from glassformer.checkpoints import files
from glassformer.checkpoints.saving import save
from glassformer.data.records import Record
from glassformer.errors import GlassformerError, log
from glassformer.model import Model
from glassformer.training.display import Display
from glassformer.training.feeds import Feed
from glassformer.training.folder import RunFolder, State
from glassformer.training.hardware import keeping_freed_memory
from glassformer.training.objectives.objective import Objective, Scores
from glassformer.training.step import Outcome, Stepper
from glassformer.training.team import Team

SECONDS_BETWEEN_SAVES = 120
_MOST_CURVE_POINTS = 2000
_LEAST_DIVERGED_LOSS = 10  # a classifier that is sure and wrong reaches several nats, and recovers


@dataclass
class Loop:
    state: State
    stepper: Stepper
    feed: Feed
    objective: Objective
    valid: list[Record]
    folder: RunFolder
    team: Team
    display: Display
    save_every: int | None  # steps

    def __post_init__(self) -> None:
        self.tally, self.recipe = self.state.tally, self.state.recipe
        self.state.checkpoint = replace(self.state.checkpoint, weights=self.stepper.network.state_dict())
        for optimiser, saved in zip(self.stepper.optimisers, self.state.optimisers, strict=False):
            optimiser.load_state_dict(saved)
        self.state.optimisers = []
        self._most_steps = self.recipe.most_steps(self.feed.steps_per_epoch)
        self._saved_at = monotonic()

    def run(self) -> None:
        """Raises KeyboardInterrupt, after saving, if the user stops it."""
        tally, leads = self.tally, self.team.leads
        if leads and not tally.step:
            self._save_state()  # from now on the folder holds this run, whatever it held
        if leads and tally.best and tally.best["step"] == tally.step:
            self._save_model()  # the run may have been killed between saving its state and its model
        with _noting_interrupts() as interrupt, keeping_freed_memory(), self.display:
            while tally.progress < 1:
                before = tally.progress
                must_stop = self._step(interrupt)
                if leads:
                    self.display.show(tally)
                    if int(tally.progress * self.recipe.checks) > int(before * self.recipe.checks):
                        self._check()
                    elif must_stop or self._is_time_to_save():
                        self._save_state()
                if must_stop and tally.progress < 1:
                    self._stop()

    def _step(self, interrupt: threading.Event) -> bool:
        """Returns whether any process was asked to stop."""
        tally, start = self.tally, perf_counter()
        examples = self.feed.batch(tally.step, tally.progress)
        pace = self.recipe.pace(tally.step, tally.progress)
        outcome = self.stepper.update(examples, self.feed.usual_answers, tally.step, pace)
        own_seconds = (perf_counter() - start) * self.team.leads  # all go by the leader's clock
        loss, seconds, stops = self.team.add_up(outcome.loss, own_seconds, interrupt.is_set())

        tally.step += 1
        tally.seconds += seconds
        tally.tokens += sum(sum(one.lengths) for one in examples)
        tally.padded_tokens += outcome.padded_tokens
        self._note_loss(loss, outcome)
        by_steps = tally.step / self._most_steps if self._most_steps else 0.0
        by_clock = tally.seconds / self.recipe.seconds if self.recipe.seconds else 0.0
        out_of_time = by_clock * (1 + 1.5 / tally.step) > 1  # another step might run over
        tally.progress = 1.0 if out_of_time else min(max(by_steps, by_clock), 1.0)
        return stops > 0

    def _note_loss(self, loss: float, outcome: Outcome) -> None:
        tally = self.tally
        tally.first_loss = loss if tally.step == 1 else tally.first_loss
        tally.recent_loss += (loss - tally.recent_loss) / min(tally.step, 10)
        guessing = max(tally.first_loss, math.log(self.objective.spec.outputs))
        if not outcome.is_finite or not tally.recent_loss < max(2 * guessing, _LEAST_DIVERGED_LOSS):
            raise self._divergence(loss)
        if tally.step % (1 + tally.step // (_MOST_CURVE_POINTS // 10)) == 0:
            tally.losses.append((tally.step, round(tally.recent_loss, 4)))

    def _check(self) -> None:
        tally, model = self.tally, Model(self.state.checkpoint, str(self.folder.path), "fp32", self.team.device)
        scores = self.objective.scores(model, self.valid)
        if not math.isfinite(scores["loss"]):
            raise self._divergence(scores["loss"])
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
        name = self.objective.judged_by
        return (0 if name == "loss" else scores[name]), -scores["loss"]

    def _is_time_to_save(self) -> bool:
        if self.save_every:
            return self.tally.step % self.save_every == 0
        return monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES

    def _save_state(self) -> None:
        optimisers = [optimiser.state_dict() for optimiser in self.stepper.optimisers]
        self.folder.write_state(replace(self.state, optimisers=optimisers))
        self._saved_at = monotonic()

    def _save_model(self) -> None:
        save(self.state.checkpoint, self.folder.path)
        self.folder.forget_report()

    def _stop(self) -> None:
        if self.team.leads and self.tally.best is None:
            self._save_model()
        self.team.add_up(0)  # torchrun ends all processes once one has gone
        log.warning("Stopped and saved at step %d. To go on, repeat the command with --resume.", self.tally.step)
        raise KeyboardInterrupt

    def _divergence(self, loss: float) -> GlassformerError:
        if self.tally.best:
            kept = f"{self.folder.path} keeps the best model, of step {self.tally.best['step']}."
        else:
            kept = (
                f"{self.folder.path} keeps the model it had."
                if self.folder.has(files.CONFIG)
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
