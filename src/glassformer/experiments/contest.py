"""A fair comparison: the same batches and optimiser for all, a rate tuned for each side, and several seeds."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import torch

from glassformer.errors import GlassformerError
from glassformer.experiments.bench import Bench
from glassformer.experiments.small import count_weights, mean_loss, new_stepper
from glassformer.nn.kernels import using
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.examples import Example
from glassformer.training.loop.samplers import Sampler
from glassformer.training.loop.steps import Diverged, Tally, take_steps
from glassformer.training.loop.update import Stepper
from glassformer.training.recipe import Recipe

Score = TypeVar("Score")

RATE_FACTORS = (1 / 3, 1, 3)
_TRIAL_STEPS = 6  # that are timed, after as many that are not


@dataclass(frozen=True)
class Side:
    name: str
    build: Callable[[], Transformer]
    rate: float  # the middle one of those tried


@dataclass(frozen=True)
class Course(Generic[Score]):
    """What every side learns, and how it is judged."""

    recipe: Recipe  # with `seconds` for equal time, or the `steps` that the usual time should give
    sampler: Callable[[int], Sampler]  # for a seed
    valid: Sequence[Example]  # these choose the rate
    score: Callable[[Transformer], Score]  # on data that chose nothing
    dtype: torch.dtype = torch.float32


@dataclass(frozen=True)
class Standing(Generic[Score]):
    facts: dict[str, Any]  # the side's size, and how it was trained
    scores: list[Score]  # one for each seed


def runs_a_side(bench: Bench) -> int:
    return len(RATE_FACTORS) + bench.seeds - 1


def compare(bench: Bench, sides: Sequence[Side], course: Course[Score]) -> dict[str, Standing[Score]]:
    """Seed 0 tries each rate. The best on validation data stands, and the other seeds take its rate."""
    if course.recipe.seconds is None:
        course = replace(course, recipe=replace(course.recipe, steps=bench.steps or _steps(bench, sides, course)))
    runs, done = len(sides) * runs_a_side(bench), 0

    def train(side: Side, rate: float, seed: int) -> tuple[Transformer, Tally]:
        nonlocal done
        stepper, recipe = _begin(bench, side, course, learning_rate=rate, seed=seed)
        tally = Tally()
        with suppress(Diverged):  # it is judged as it then stands
            for _ in take_steps(stepper, course.sampler(seed), recipe, tally):
                status = f"{side.name}, rate {rate:g}, seed {seed}: step {tally.step}, loss {tally.recent_loss:.3f}"
                bench.display.advance((done + tally.progress) / runs, status)
        done += 1
        return stepper.network.eval(), tally

    standings = {}
    for side in sides:
        tried = {rate: train(side, rate, 0) for rate in (float(f"{side.rate * by:.2g}") for by in RATE_FACTORS)}
        with using(bench.readable):
            losses = {rate: mean_loss(network, course.valid) for rate, (network, _) in tried.items()}
        if not (losses := {rate: loss for rate, loss in losses.items() if math.isfinite(loss)}):
            raise GlassformerError(f"{side.name} diverged at every rate. Try other data, or more --steps.")
        best = min(losses, key=losses.__getitem__)
        trained = [tried[best], *(train(side, best, seed) for seed in range(1, bench.seeds))]
        facts = {
            "parameters": count_weights(trained[0][0]),
            "learning_rate": best,
            "validation_losses": {f"{rate:g}": round(loss, 5) for rate, loss in losses.items()},
            "steps": [tally.step for _, tally in trained],
            "seconds": [round(tally.seconds, 1) for _, tally in trained],
        }
        with torch.no_grad(), using(bench.readable):
            standings[side.name] = Standing(facts, [course.score(network) for network, _ in trained])
    return standings


def _begin(bench: Bench, side: Side, course: Course[Any], **changes: Any) -> tuple[Stepper, Recipe]:
    recipe = replace(course.recipe, **changes)
    return new_stepper(side.build, recipe, bench.device, course.dtype, bench.readable), recipe


def _steps(bench: Bench, sides: Sequence[Side], course: Course[Any]) -> int:
    """The same for all sides: those that the course asks for, or fewer if this machine is too slow."""
    seconds_a_step = 0.0
    for side in sides:
        stepper, recipe = _begin(bench, side, course, learning_rate=side.rate / 3, steps=2 * _TRIAL_STEPS)
        tally = Tally()
        clock = [tally.seconds for _ in take_steps(stepper, course.sampler(0), recipe, tally)]
        seconds_a_step += (clock[-1] - clock[_TRIAL_STEPS - 1]) / _TRIAL_STEPS * runs_a_side(bench)
    return max(int(min((course.recipe.steps or 0) * bench.generosity, bench.seconds_to_train() / seconds_a_step)), 1)
