"""Recall of an earlier token, against its distance."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Course, Side, accuracy, compare, new_transformer, plain_recipe, small_spec
from glassformer.experiments.recurrent import CELLS, new_recurrent, of_equal_size
from glassformer.experiments.results import Measure, Result, Spread, facts_of
from glassformer.training.examples import NO_ANSWER, Example
from glassformer.training.step import Network

DISTANCES = (10, 20, 50, 100, 200, 500)
NAMES, FILLERS = 16, 48  # tokens; the question comes after them in the vocabulary
_QUESTION = NAMES + FILLERS
_OPENING = 10  # tokens, of which one is the name, so that it cannot be found by its place
_RATES = {"RNN": 0.01, "LSTM": 0.03, "GRU": 0.03}


def run(bench: Bench) -> Result:
    spec = small_spec(vocabulary=_QUESTION + 1, width=48, heads=2, decoder_layers=1, context=DISTANCES[-1] + _OPENING)
    sides = [Side("Transformer", partial(new_transformer, spec), rate=0.03)]
    sides += [Side(cell, partial(new_recurrent, of_equal_size(spec, cell), cell), _RATES[cell]) for cell in CELLS]
    random = np.random.default_rng([0, 0, 7])
    valid = [text for distance in DISTANCES for text in texts(random, distance, rows=48, exact=True)]
    tests = [texts(random, distance, rows=200, exact=True) for distance in DISTANCES]

    def mark(network: Network) -> list[float]:
        return [accuracy(network, test) for test in tests]

    standings = compare(bench, sides, Course(plain_recipe(steps=600), _Feed, valid, mark))
    curves = {side: [Spread.of(runs) for runs in zip(*one.scores, strict=True)] for side, one in standings.items()}
    return Result(
        "How far back can a model recall a token?",
        f"One of {NAMES} names is followed by random filler, and then the model is asked for the name. Every side has "
        "one layer and trains on all the distances, for the same number of steps.",
        facts_of(standings),
        [Measure("Names recalled (%)", curves, ".0f", "distance in tokens", DISTANCES, chance=100 / NAMES)],
    )


def texts(random: np.random.Generator, distance: int, rows: int, exact: bool) -> list[Example]:
    """The name stands `distance` before the question or, if not `exact`, a few tokens farther."""
    ids = random.integers(NAMES, _QUESTION, (rows, _OPENING + distance), dtype=np.int32)
    names = random.integers(NAMES, size=rows)
    ids[np.arange(rows), _OPENING - 1 if exact else random.integers(_OPENING, size=rows)] = names
    ids[:, -1] = _QUESTION
    answers = np.full_like(ids, NO_ANSWER)
    answers[:, -1] = names
    return list(map(Example, ids, answers))


@dataclass
class _Feed:
    """New texts at every step, and the distances in turn."""

    seed: int
    steps_per_epoch: int = len(DISTANCES)
    usual_answers: float | None = None

    def batch(self, step: int, progress: float) -> list[Example]:
        distance = DISTANCES[step % len(DISTANCES)]
        return texts(np.random.default_rng([self.seed, step]), distance, min(64, 8000 // distance), exact=False)
