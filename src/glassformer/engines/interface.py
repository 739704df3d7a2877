"""What runs a model. Tasks and decoding are written once against this, for both paths."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Ids = Sequence[int]
Floats = NDArray[np.float32]


class Session(Protocol):
    """A batch of texts being written, with their key-value cache."""

    def feed(self, tokens: Sequence[Ids]) -> Floats:
        """Add one token or more to each row. Returns the logits of what follows, [rows, vocabulary]."""

    def select(self, rows: Sequence[int]) -> None:
        """Go on with these rows, in this order. A row may be repeated or left out."""

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens of a decoder's only row."""


class Engine(Protocol):
    def vectors(self, inputs: Sequence[Ids]) -> Iterator[Floats]:
        """The first stack's output for each input, [tokens, width]."""

    def logits(
        self, inputs: Sequence[Ids], targets: Sequence[Ids] | None = None, at: Sequence[Ids] | None = None
    ) -> Iterator[Floats]:
        """Logits for each input, [tokens, outputs], or only for the positions `at`."""

    def session(self, rows: int, sources: Sequence[Ids] | None = None) -> Session:
        """Start with empty rows. An encoder-decoder takes one source for each."""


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
