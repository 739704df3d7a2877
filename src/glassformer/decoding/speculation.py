"""Speculative decoding: a step reads the last token and some guessed ones, for little more than the cost of one.

The model still chooses every token, in order and with the same random numbers. A right guess only means that the
logits after it are at hand already. So the text is the same as without guessing.
"""

from collections import deque
from collections.abc import Iterator
from statistics import median
from time import perf_counter

import numpy as np

from glassformer.decoding.guessers import Guesser
from glassformer.decoding.rules import Job
from glassformer.decoding.sampling import choose
from glassformer.engines.interface import Engine, Handle

MOST_GUESSES = 11


class _Price:
    """What a guess adds to the time of a plain step, as a share of that. It is measured along the way."""

    def __init__(self) -> None:
        self.share = 0.25
        self._plain: deque[float] = deque(maxlen=5)  # seconds
        self._shares = deque([self.share] * 2, maxlen=9)

    def note(self, guesses: int, seconds: float) -> None:
        if not guesses:
            self._plain.append(seconds)
        elif self._plain:
            self._shares.append((seconds / min(self._plain) - 1) / guesses)
            self.share = max(median(self._shares), 0.05)


def write_with_guesses(engine: Engine, job: Job, handle: Handle, guesser: Guesser) -> Iterator[list[list[int]]]:
    """Like write_stepwise, for one text."""
    written: list[int] = []
    guesses: list[int] = []
    generator, price = np.random.default_rng(job.settings.seed), _Price()
    logits = engine.step([handle], [job.prompt[handle.length :]])
    while True:
        for scores, guess in zip(logits, [*guesses, None], strict=True):
            job.restrict(scores, written)
            written.append(token := choose(scores, job.settings, generator))
            guesser.add(token)
            if (ends := job.ends(written)) or token != guess:
                break
        handle.take_back(handle.length - (len(job.prompt) + len(written) - 1))
        yield [written]
        if ends:
            return
        start = perf_counter()
        most = min(MOST_GUESSES, job.max_tokens - len(written) - 1) if len(written) > 1 else 0  # first time a plain one
        guesses = _worth_trying(guesser, price.share, most)
        logits = engine.step([handle], [[token, *guesses]], each=True)
        if guesses and np.isnan(logits[:, 0]).any():  # in a guess's values, it spreads to the tokens before
            handle.take_back(1 + len(guesses))
            guesses, logits = [], engine.step([handle], [[token]])
        price.note(len(guesses), perf_counter() - start)


def _worth_trying(guesser: Guesser, share: float, most: int) -> list[int]:
    """Guesses, for as long as one more raises the tokens to be expected for the step's time."""
    guesses: list[int] = []
    all_right = expected = 1.0
    while len(guesses) < most:
        all_right *= guesser.chance(guesses)
        if all_right / share <= expected / (1 + share * len(guesses)):
            break
        guesses.append(guesser.guess(guesses))
        expected += all_right
    return guesses
