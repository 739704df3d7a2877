"""Which examples each step gets. That follows from the seed and the step alone, so a run can resume anywhere."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from glassformer.training.loop.examples import Example, Numbers, numbers

Cutter = Callable[[Numbers, np.random.Generator], Example]


class Sampler(Protocol):
    steps_per_epoch: int
    # What a batch's summed loss is divided by. None: by its own number of answers.
    usual_answers: float | None

    def batch(self, step: int, progress: float) -> list[Example]: ...


class SortedSampler:
    """Examples of like length go together, so next to nothing is padding. A batch holds about `tokens`."""

    def __init__(self, examples: Sequence[Example], tokens: int, seed: int) -> None:
        self._examples, self._seed = examples, seed
        lengths = np.array([one.lengths for one in examples])  # [examples, 2]
        # Sources lengthen and shorten by turns, so that neighbours stay alike where the target's length changes.
        turn = np.unique(lengths[:, 0], return_inverse=True)[1] % 2
        self._keys = (np.where(turn, -lengths[:, 1], lengths[:, 1]), lengths[:, 0])
        self._starts = _batch_starts(lengths[np.lexsort(self._keys)].tolist(), tokens)
        self.steps_per_epoch = len(self._starts) + 1
        # The same for all batches, or a label would count for more in a batch of a few long texts.
        self.usual_answers: float | None = sum(one.asked for one in examples) / self.steps_per_epoch
        self._epoch = -1
        self._batches: list[NDArray[np.intp]] = []

    def batch(self, step: int, progress: float) -> list[Example]:
        epoch, index = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([self._seed, epoch])
            batches = np.split(np.lexsort((random.random(len(self._examples)), *self._keys)), self._starts)
            self._epoch, self._batches = epoch, [batches[at] for at in random.permutation(len(batches))]
        return [self._examples[at] for at in self._batches[index]]


class LineSampler(SortedSampler):
    """Whole lines of a corpus. Each becomes an example when it is drawn, so other tokens are hidden each time."""

    def __init__(self, lines: Sequence[Numbers], tokens: int, seed: int, cut: Cutter) -> None:
        super().__init__([Example(line, line) for line in lines], tokens, seed)
        self.usual_answers, self._cut = None, cut

    def batch(self, step: int, progress: float) -> list[Example]:
        random = np.random.default_rng([self._seed, step, 1])
        return [self._cut(line.ids, random) for line in super().batch(step, progress)]


class WindowSampler:
    """Windows on one long run of tokens, which may be mapped from disk."""

    usual_answers: float | None = None

    def __init__(
        self,
        stream: NDArray[np.integer],
        tokens: int,
        seed: int,
        block: int,  # the largest window
        size: Callable[[int, float], int],  # of the windows that blocks are cut into, at a step and its progress
        overlap: int,  # further tokens that a window needs
        cut: Cutter,
    ) -> None:
        self._stream, self._seed, self._usable = stream, seed, len(stream) - overlap
        self._size, self._overlap, self._cut = size, overlap, cut
        self._block = min(block, self._usable)
        self._blocks, self._rows = self._usable // self._block, max(round(tokens / self._block), 1)
        self.steps_per_epoch = math.ceil(self._blocks / self._rows)

    def batch(self, step: int, progress: float) -> list[Example]:
        usable, block, count, rows = self._usable, self._block, self._blocks, self._rows
        size = min(self._size(step, progress), block)
        # Striding by a number that shares no factor with `count` visits each block once, with no table to keep.
        stride = next(n for n in range(int(count * 0.618) + 1, 2 * count + 2) if math.gcd(n, count) == 1)
        random, examples = np.random.default_rng([self._seed, step, 1]), []
        shifts: dict[int, int] = {}
        for drawn in range(step * rows, (step + 1) * rows):
            lap, index = divmod(drawn, count)
            if lap not in shifts:  # each lap cuts the text at other places
                shifts[lap] = int(np.random.default_rng([self._seed, lap]).integers(usable))
            start = min((shifts[lap] + index * stride % count * block) % usable, usable - block)
            for first in range(start, start + block - size + 1, size):
                examples.append(self._cut(numbers(self._stream[first : first + size + self._overlap]), random))
        return examples


def plain_windows(stream: Numbers, tokens: int, seed: int, size: int) -> WindowSampler:
    """Windows of one size, in which each token's answer is the next."""
    return WindowSampler(
        stream, tokens, seed, size, lambda *_: size, 1, lambda window, _: Example.of_next_tokens(window)
    )


def _batch_starts(lengths: list[list[int]], tokens: int) -> list[int]:
    """Where each batch but the first begins, so that none holds more than `tokens` with its padding."""
    starts, start, longest = [], 0, [0, 0]
    for at, pair in enumerate(lengths):
        longest = [max(longest[0], pair[0]), max(longest[1], pair[1])]
        if at > start and sum(longest) * (at + 1 - start) > tokens:
            starts.append(at)
            start, longest = at, pair
    return starts
