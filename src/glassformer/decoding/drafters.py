"""Drafters for speculative decoding: guessing a text's next token, and how likely that guess is to be right."""

from dataclasses import dataclass
from typing import Protocol

from glassformer.decoding.rules import Job
from glassformer.engines.interface import Engine
from glassformer.plan import Plan

# The length of a text's ending that has occurred before -> how often the same token follows it, until we know better.
_CHANCES = {8: 0.8, 4: 0.55, 3: 0.4, 2: 0.25, 1: 0.1}
_LONGEST = max(_CHANCES)


class Drafter(Protocol):
    """For one text, of which it keeps a copy."""

    def add(self, token: int) -> None:
        """The model has chosen this."""

    def chance(self, guesses: list[int]) -> float:
        """That it would be right about the token after these."""

    def guess(self, guesses: list[int]) -> int: ...


@dataclass
class _Chance:
    """A running mean, in which the latest guesses count most."""

    value: float

    def note(self, was_right: float, weight: float = 0.15) -> None:
        self.value += weight * (was_right - self.value)


class FromText:
    """Whatever followed when the text last ended as it does now. A correction or a summary copies much."""

    def __init__(self, job: Job, vocabulary: int) -> None:
        self._text: list[int] = []
        self._followers: dict[tuple[int, ...], int] = {}
        self._chances = {length: _Chance(value) for length, value in _CHANCES.items()}
        for token in (*(job.source or ()), *job.prompt):
            if token < vocabulary:  # a source may have tokens that the decoder lacks
                self._remember(token)

    def add(self, token: int) -> None:
        if ending := self._known_ending([]):  # so it learns, even while its guesses are not worth trying
            self._chances[len(ending)].note(self._followers[ending] == token)
        self._remember(token)

    def chance(self, guesses: list[int]) -> float:
        ending = self._known_ending(guesses)
        return self._chances[len(ending)].value if ending else 0

    def guess(self, guesses: list[int]) -> int:
        return self._followers[self._known_ending(guesses)]

    def _remember(self, token: int) -> None:
        self._followers |= dict.fromkeys(self._endings([]), token)
        self._text.append(token)

    def _known_ending(self, guesses: list[int]) -> tuple[int, ...]:
        return next((ending for ending in self._endings(guesses) if ending in self._followers), ())

    def _endings(self, guesses: list[int]) -> list[tuple[int, ...]]:
        """The longest first."""
        text = (*self._text[-_LONGEST:], *guesses)
        return [text[-length:] for length in _CHANCES if length <= len(text)]


class FromDraft:
    """What a smaller model would write."""

    _HOPE = 0.8

    def __init__(self, engine: Engine, plan: Plan, job: Job, vocabulary: int) -> None:
        self._engine, self._text, self._vocabulary = engine, list(job.prompt), vocabulary
        source = job.source or ()
        # Models of one family may differ in their context, and in how many unused tokens they end with.
        self._known, self._context = plan.last_stack.tokens.rows, plan.context
        knows_source = max(source, default=0) < plan.first_stack.tokens.rows and len(source) <= plan.context
        self._can_read = knows_source and max(job.prompt) < self._known
        self._handle = engine.start([source])[0] if self._can_read else None
        self._guesses: list[int] = []  # that the model has not yet judged
        self._chance = _Chance(self._HOPE)

    def add(self, token: int) -> None:
        if not self._guesses:
            self._chance.note(self._HOPE, weight=0.01)  # so that it gets another try in time
        elif self._guesses.pop(0) == token:
            self._chance.note(True, weight=0.1)
        else:
            assert self._handle
            self._chance.note(False, weight=0.1)
            self._handle.take_back(self._handle.length - len(self._text))
            self._guesses.clear()
        self._text.append(token)
        self._can_read &= token < self._known

    def chance(self, guesses: list[int]) -> float:
        return self._chance.value if self._can_read and len(self._text) + len(guesses) <= self._context else 0

    def guess(self, guesses: list[int]) -> int:
        assert self._handle
        if self._guesses and not guesses:  # they were never judged
            self._handle.take_back(self._handle.length - (len(self._text) - 1))
            self._guesses.clear()
        unread = guesses[-1:] or self._text[self._handle.length :]
        self._guesses.append(int(self._engine.step([self._handle], [unread])[0, : self._vocabulary].argmax()))
        return self._guesses[-1]
