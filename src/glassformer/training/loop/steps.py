"""The training loop: take a batch, update the weights, and keep count, until the steps or the time are used up."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from time import perf_counter

from glassformer.training.loop.balancing import Load
from glassformer.training.loop.samplers import Sampler
from glassformer.training.loop.update import Outcome, Stepper
from glassformer.training.recipe import Recipe

_MOST_CURVE_POINTS = 2000
_LEAST_DIVERGED_LOSS = 10  # a classifier that is sure and wrong reaches several nats, and recovers


@dataclass
class Tally:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0  # in training steps
    tokens: int = 0
    padded_tokens: int = 0
    progress: float = 0.0  # from 0 to 1
    first_loss: float = 0.0
    recent_loss: float = 0.0
    losses: list[tuple[int, float]] = field(default_factory=list)  # steps and their recent loss
    checks: list[dict[str, float]] = field(default_factory=list)  # "step" and the validation scores
    best: dict[str, float] | None = None
    load: Load = field(default_factory=dict)  # of the experts, in the last few steps


class Diverged(Exception):
    def __init__(self, loss: float) -> None:
        self.loss = loss


def take_steps(
    stepper: Stepper, sampler: Sampler, recipe: Recipe, tally: Tally, wants_stop: Callable[[], bool] = lambda: False
) -> Iterator[bool]:
    """After each step, yields whether any process wants to stop. The clock stands still meanwhile."""
    world, most_steps = stepper.world, recipe.most_steps(sampler.steps_per_epoch)
    stepper.balancer.load |= tally.load
    while tally.progress < 1:
        start = perf_counter()
        examples = sampler.batch(tally.step, tally.progress)
        outcome = stepper.update(
            examples, sampler.usual_answers, tally.step, recipe.schedule(tally.step, tally.progress)
        )
        own_seconds = (perf_counter() - start) * world.leads  # all go by the leader's clock
        loss, seconds, stops = world.add_up(outcome.loss, own_seconds, wants_stop())

        tally.step += 1
        tally.seconds += seconds
        tally.tokens += sum(sum(one.lengths) for one in examples)
        tally.padded_tokens += outcome.padded_tokens
        tally.load = dict(stepper.balancer.load)
        _note_loss(tally, loss, outcome, stepper.network.plan.head.outputs)
        by_steps = tally.step / most_steps if most_steps else 0.0
        by_clock = tally.seconds / recipe.seconds if recipe.seconds else 0.0
        out_of_time = by_clock * (1 + 1.5 / tally.step) > 1  # another step might run over
        tally.progress = 1.0 if out_of_time else min(max(by_steps, by_clock), 1.0)
        yield stops > 0


def _note_loss(tally: Tally, loss: float, outcome: Outcome, outputs: int) -> None:
    tally.first_loss = loss if tally.step == 1 else tally.first_loss
    tally.recent_loss += (loss - tally.recent_loss) / min(tally.step, 10)
    guessing = max(tally.first_loss, math.log(outputs or 1))
    if not outcome.is_finite or not tally.recent_loss < max(2 * guessing, _LEAST_DIVERGED_LOSS):
        raise Diverged(loss)
    if tally.step % (1 + tally.step // (_MOST_CURVE_POINTS // 10)) == 0:
        tally.losses.append((tally.step, round(tally.recent_loss, 4)))
