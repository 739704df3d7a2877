"""Speculative decoding: a step reads the last token and some guessed ones, for little more than the cost of one.

The model still chooses every token, in order and with the same random numbers. A right guess only means that the
logits after it are at hand already. So the text is the same as without guessing.
"""

from collections import deque
from statistics import median
from time import perf_counter

import numpy as np

from glassformer.decoding.drafters import Drafter
from glassformer.decoding.request import Request
from glassformer.engines.interface import Engine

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


class Speculation:
    """For one request."""

    def __init__(self, engine: Engine, drafter: Drafter) -> None:
        self._engine = engine
        self._drafter = drafter
        self._price = _Price()
        self._told = 0  # new tokens that the drafter knows of. Others may have come in steps with other requests

    def step(self, request: Request) -> bool:
        """Gives the request one token or more. Returns whether it has ended."""
        handle, last = request.handle, request.new[-1]
        assert handle
        most = min(MOST_GUESSES, request.job.max_tokens - len(request.new) - 1) if self._told else 0  # time a plain one
        for token in request.new[self._told :]:
            self._drafter.add(token)
        self._told = len(request.new)

        start = perf_counter()
        guesses = _worth_trying(self._drafter, self._price.share, most)
        logits = self._engine.step([handle], [[last, *guesses]], each=True)
        if guesses and np.isnan(logits[:, 0]).any():  # in a guess's values, it spreads to the tokens before
            handle.take_back(1 + len(guesses))
            guesses, logits = [], self._engine.step([handle], [[last]])
        self._price.note(len(guesses), perf_counter() - start)

        for row, guess in zip(logits, [*guesses, None], strict=True):
            if (has_ended := request.advance(row)) or request.new[-1] != guess:
                break
        handle.take_back(handle.length - (request.length - 1))
        return has_ended


def _worth_trying(drafter: Drafter, share: float, most: int) -> list[int]:
    """Guesses, for as long as one more raises the tokens to be expected for the step's time."""
    guesses: list[int] = []
    all_right = expected = 1.0
    while len(guesses) < most:
        all_right *= drafter.chance(guesses)
        if all_right / share <= expected / (1 + share * len(guesses)):
            break
        guesses.append(drafter.guess(guesses))
        expected += all_right
    return guesses
