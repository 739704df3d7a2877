"""Steps that wait for one another, and what they cost in training."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import torch

from glassformer.experiments.bench import Bench
from glassformer.experiments.recurrent import CELLS, new_recurrent, of_equal_size
from glassformer.experiments.results import Measure, Result, Spread
from glassformer.experiments.small import count_weights, new_stepper, new_transformer, plain_recipe, small_spec
from glassformer.nn.spec import Spec
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.examples import Example, numbers
from glassformer.training.loop.hardware import matmul_type
from glassformer.training.loop.samplers import SortedSampler
from glassformer.training.loop.steps import Tally, take_steps
from glassformer.training.loop.update import Stepper

LENGTHS = (10, 30, 100, 300, 1000)
SPEC = small_spec(vocabulary=256, width=256, heads=4, decoder_layers=2, context=LENGTHS[-1])
_BATCH_TOKENS = {"cpu": 3000, "cuda": 60_000}
_LONGEST_TIMING = 1.5  # seconds
_RECIPE = replace(plain_recipe(steps=1), optimiser="adamw", learning_rate=1e-4)

Builder = Callable[[torch.dtype], Transformer]


def run(bench: Bench) -> Result:
    builders = _builders(SPEC)
    waits = {side: [Spread.of([1 if side == "Transformer" else length]) for length in LENGTHS] for side in builders}
    measures = [Measure("Dependent steps in a layer", waits, ",.0f", "tokens in a text", LENGTHS, logarithmic=True)]
    devices = list(dict.fromkeys([torch.device("cpu"), bench.device]))
    for turn, device in enumerate(devices):
        speeds = _speeds(bench, builders, device, turn, len(devices))
        name = f"Tokens trained a second, {'CPU' if device.type == 'cpu' else 'GPU'}"
        measures.append(Measure(name, speeds, ",.0f", "tokens in a text", LENGTHS))
    return Result(
        "Does a Transformer train faster, since it takes all tokens at once?",
        "A recurrent layer needs each token's state before the next; attention needs none. Whole training steps are "
        "timed on random tokens, with as many tokens in a step at every length. Each side takes the faster of fp32 "
        "and bf16.",
        {side: {"parameters": count_weights(build(torch.float32))} for side, build in builders.items()},
        measures,
    )


def _builders(spec: Spec) -> dict[str, Builder]:
    recurrent: dict[str, Builder] = {cell: partial(new_recurrent, of_equal_size(spec, cell), cell) for cell in CELLS}
    return {"Transformer": lambda dtype: new_transformer(spec), **recurrent}


def _speeds(
    bench: Bench, builders: dict[str, Builder], device: torch.device, turn: int, turns: int
) -> dict[str, list[Spread]]:
    """The sides take turns, so that a machine that slows down slows them all."""
    dtypes = dict.fromkeys([torch.float32, matmul_type("auto", device, bench.readable)])
    steppers = {
        side: [new_stepper(partial(build, dtype), _RECIPE, device, dtype, bench.readable) for dtype in dtypes]
        for side, build in builders.items()
    }
    timings = list(product(range(bench.seeds), LENGTHS, builders))
    seconds = min(bench.seconds_to_train() / (turns - turn) / len(timings) / 2, _LONGEST_TIMING * bench.generosity)
    fastest: dict[tuple[str, int], Stepper] = {}
    speeds: dict[tuple[str, int], list[float]] = defaultdict(list)
    for done, (seed, length, side) in enumerate(timings):
        bench.display.advance((turn + done / len(timings)) / turns, f"{side}, {length} tokens, on the {device.type}")
        sampler = _random_texts(length, _BATCH_TOKENS.get(device.type, _BATCH_TOKENS["cpu"]), seed)
        if seed == 0:
            for stepper in steppers[side]:  # the first step of a new shape compiles its kernels
                _speed(stepper, sampler, steps=1)
            fastest[side, length] = max(steppers[side], key=partial(_speed, sampler=sampler, steps=1))
        speeds[side, length].append(
            _speed(fastest[side, length], sampler, bench.steps, None if bench.steps else seconds)
        )
    return {side: [Spread.of(speeds[side, length]) for length in LENGTHS] for side in builders}


def _random_texts(length: int, tokens: int, seed: int) -> SortedSampler:
    rows = np.random.default_rng(seed).integers(SPEC.vocabulary, size=(tokens // length, length + 1))
    return SortedSampler([Example.of_next_tokens(numbers(row)) for row in rows], tokens, seed)


def _speed(stepper: Stepper, sampler: SortedSampler, steps: int | None, seconds: float | None = None) -> float:
    """Tokens a second."""
    tally = Tally()
    for _ in take_steps(stepper, sampler, replace(_RECIPE, steps=steps, seconds=seconds), tally):
        pass
    return tally.tokens / tally.seconds
