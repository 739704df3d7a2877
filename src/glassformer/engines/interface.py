"""What every engine offers."""

import operator
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Ids = Sequence[int]
Segments = Sequence[Ids] | None  # for each input, each token's: 1 in the second text of a pair
Floats = NDArray[np.float32]


class Handle(Protocol):
    """A sequence that a decoder is reading, with its key-value cache. Dropping the handle frees that."""

    @property
    def length(self) -> int:
        """The tokens read so far."""

    def fork(self, length: int) -> "Handle":
        """Another sequence, which begins with so many of this one's tokens and may go on differently."""

    def take_back(self, tokens: int) -> None:
        """Forget so many of the last step's tokens. No fork may have been made since that step."""


class Engine(Protocol):
    is_same_in_any_batch: bool  # to the bit, and however a text is cut into steps

    def vectors(self, inputs: Sequence[Ids], segments: Segments = None) -> Iterator[Floats]:
        """The first stack's output for each input, [tokens, width]."""

    def logits(
        self,
        inputs: Sequence[Ids],
        targets: Sequence[Ids] | None = None,
        at: Sequence[Ids] | None = None,
        segments: Segments = None,
    ) -> Iterator[Floats]:
        """Logits for each input, [tokens, outputs], or only for the positions `at`."""

    def start(self, sources: Sequence[Ids]) -> list[Handle]:
        """An empty sequence for each source. A decoder alone has empty sources."""

    def step(
        self, handles: Sequence[Any], tokens: Sequence[Ids], *, each: bool = False, normalised: bool = False
    ) -> Floats:
        """Add one token or more to each of these sequences, whichever they were with before.

        Returns the logits after each one's last token, [handles, vocabulary], or after `each` token, in order.
        If `normalised`, they are log-probabilities.
        """


def shared_length(one: Ids, other: Ids) -> int:
    """For how many tokens two texts begin alike."""
    return sum(takewhile(bool, map(operator.eq, one, other)))


def batches(lengths: Sequence[int], tokens: int, *, padded: bool = False) -> Iterator[slice]:
    """Runs of neighbouring inputs that hold at most `tokens` together. A longer input goes alone."""
    start = total = longest = 0
    for index, length in enumerate(lengths):
        total, longest = total + length, max(longest, length)
        if index > start and (longest * (index + 1 - start) if padded else total) > tokens:
            yield slice(start, index)
            start, total, longest = index, length, length
    if lengths:
        yield slice(start, len(lengths))
