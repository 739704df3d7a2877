"""Recall of an earlier token, against its distance."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Course, Side, compare
from glassformer.experiments.recurrent import CELLS, new_recurrent, of_equal_size
from glassformer.experiments.results import Measure, Result, Spread, facts_of
from glassformer.experiments.small import accuracy, new_transformer, plain_recipe, small_spec
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.examples import NO_ANSWER, Example

DISTANCES = (10, 20, 50, 100, 200, 500)
# The vocabulary: a fact for each person and colour, a question for each person, and fillers.
PEOPLE, COLOURS, FILLERS = 6, 8, 16
QUESTIONS = PEOPLE * COLOURS
_FILLERS = QUESTIONS + PEOPLE
BETWEEN = {"filler": False, "other facts": True}

_OPENING = 4  # tokens, of which one is the fact, so that it cannot be found by its place
# Without the short ones, a recurrent network's first gradients fade before they reach the fact, and it learns nothing.
_TRAINED = (2, 5, 10, 20, 50, 500, 2, 5, 10, 20, 100, 200)
_BATCH_ROWS, _BATCH_TOKENS = 96, 4000
_RATES = {"RNN": 0.01, "LSTM": 0.02, "GRU": 0.03}


def run(bench: Bench) -> Result:
    spec = small_spec(
        vocabulary=_FILLERS + FILLERS, width=48, heads=2, decoder_layers=1, context=DISTANCES[-1] + _OPENING
    )
    sides = [Side("Transformer", partial(new_transformer, spec), rate=0.01)]
    sides += [Side(cell, partial(new_recurrent, of_equal_size(spec, cell), cell), _RATES[cell]) for cell in CELLS]
    random = np.random.default_rng([0, 0, 7])

    def drawn(rows: int) -> dict[str, list[list[Example]]]:
        return {name: [texts(random, far, rows, crowded) for far in DISTANCES] for name, crowded in BETWEEN.items()}

    valid, tests = [text for sets in drawn(24).values() for some in sets for text in some], drawn(150)

    def mark(network: Transformer) -> dict[str, list[float]]:
        return {name: [accuracy(network, test) for test in sets] for name, sets in tests.items()}

    standings = compare(bench, sides, Course(plain_recipe(steps=600), _Feed, valid, mark))

    def recall(between: str) -> Measure:
        curves = {
            side: [Spread.of(runs) for runs in zip(*(score[between] for score in one.scores), strict=True)]
            for side, one in standings.items()
        }
        name = f"Recalled across {between} (%)"
        return Measure(name, curves, ".0f", "distance in tokens", DISTANCES, chance=100 / COLOURS)

    return Result(
        "How far back can a model recall a token?",
        f"A token says that one of {PEOPLE} people wears one of {COLOURS} colours, and later the model is asked for "
        "that person's colour. Between them is either filler, or facts about the other people, so that the model "
        "cannot know what will be asked. Every side has one layer, and trains on both kinds for the same steps.",
        facts_of(standings),
        [recall(between) for between in BETWEEN],
    )


def texts(random: np.random.Generator, distance: int, rows: int, crowded: bool, exact: bool = True) -> list[Example]:
    """The fact stands `distance` before the question or, if not `exact`, a few tokens farther."""
    shape = (rows, _OPENING + distance)
    person, colour = random.integers(PEOPLE, size=rows), random.integers(COLOURS, size=rows)
    if crowded:
        others = (person[:, None] + random.integers(1, PEOPLE, shape)) % PEOPLE
        ids = (others * COLOURS + random.integers(COLOURS, size=shape)).astype(np.int32)
    else:
        ids = _FILLERS + random.integers(FILLERS, size=shape, dtype=np.int32)
    ids[np.arange(rows), _OPENING - 1 if exact else random.integers(_OPENING, size=rows)] = person * COLOURS + colour
    ids[:, -1] = QUESTIONS + person
    answers = np.full_like(ids, NO_ANSWER)
    answers[:, -1] = colour
    return list(map(Example, ids, answers))


@dataclass
class _Feed:
    """New texts at every step, and the distances in turn."""

    seed: int
    steps_per_epoch: int = len(_TRAINED)
    usual_answers: float | None = None

    def batch(self, step: int, progress: float) -> list[Example]:
        random, distance = np.random.default_rng([self.seed, step]), _TRAINED[step % len(_TRAINED)]
        rows = min(_BATCH_ROWS, _BATCH_TOKENS // distance) // len(BETWEEN)
        return [text for crowded in BETWEEN.values() for text in texts(random, distance, rows, crowded, exact=False)]
