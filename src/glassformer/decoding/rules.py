"""A text being written, and the rules that narrow its next token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from glassformer.decoding.loops import is_looping
from glassformer.decoding.settings import Settings
from glassformer.engines.interface import Floats, Ids

if TYPE_CHECKING:
    from glassformer.decoding.guide import Guide


@dataclass(frozen=True)
class Job:
    """One text to write."""

    prompt: Ids  # what the decoder reads first
    source: Ids | None  # what the encoder reads
    max_tokens: int
    min_tokens: int
    settings: Settings
    has_stop_string: Callable[[Ids], bool]
    guide: "Guide | None" = None
    ends_loops: bool = False

    def samples(self, count: int) -> list["Job"]:
        """The same job so many times. Each has a seed of its own, and a copy of the compiled grammar."""
        jobs = [self]
        for number in range(1, count):
            settings = (
                self.settings
                if self.settings.seed is None
                else replace(self.settings, seed=self.settings.seed + number)
            )
            jobs.append(replace(self, settings=settings, guide=self.guide.copy() if self.guide else None))
        return jobs

    def ends(self, new: Ids) -> bool:
        """Whether the text is complete with these new tokens."""
        return self.ends_itself(new) or len(new) >= self.max_tokens or self.loops(new)

    def ends_itself(self, new: Ids) -> bool:
        is_stopped = new[-1] in self.settings.end_tokens or self.has_stop_string(new)
        return is_stopped or bool(self.guide and self.guide.is_complete(new))

    def loops(self, new: Ids) -> bool:
        return self.ends_loops and len(new) >= self.min_tokens and is_looping(new) and not self.ends_itself(new)

    def was_cut(self, new: Ids) -> bool:
        """Whether the text was ended for it, at its limit or in a loop."""
        is_at_limit = len(new) == self.max_tokens and (bool(self.settings.forced_last) or not self.ends_itself(new))
        return is_at_limit or self.loops(new)

    def restrict(self, scores: Floats, new: Ids) -> None:
        """Change the scores [vocabulary] for the token after `new`, in place."""
        settings = self.settings
        looks_back = settings.repetition_penalty != 1 or settings.no_repeat or settings.no_copy or settings.banned
        text = [*self.prompt, *new] if looks_back else []  # else a step would cost more as the text grows
        if settings.repetition_penalty != 1:
            seen = scores[text]
            scores[text] = np.where(seen < 0, seen * settings.repetition_penalty, seen / settings.repetition_penalty)

        banned = _completions(text, text, settings.no_repeat) + _completions(text, self.source or (), settings.no_copy)
        banned += [run[-1] for run in settings.banned if _completions(text, run, len(run))]
        if len(new) < self.min_tokens:
            banned += settings.end_tokens
        _forbid(scores, banned)
        if self.guide:
            self.guide.restrict(scores, new)

        for forced, due in (
            (settings.forced_first, len(self.prompt) + len(new) == 1),
            (settings.forced_last, len(new) == self.max_tokens - 1),
        ):
            if forced and due:
                scores[:] = -np.inf
                scores[list(forced)] = 0

        _forbid(scores, settings.suppressed)
        first_free_choice = int(len(self.prompt) == 1 and bool(settings.forced_first))
        if len(new) == first_free_choice:
            _forbid(scores, settings.suppressed_first)


def _forbid(scores: Floats, tokens: Sequence[int]) -> None:
    for token in tokens:  # for so few, quicker than indexing by a list
        scores[token] = -np.inf


def _completions(text: list[int], other: Sequence[int], size: int) -> list[int]:
    """The tokens that would make `text` end in a run of `size` tokens which occurs in `other`."""
    if not size or len(text) < size - 1:
        return []
    ending, other = text[len(text) - size + 1 :], list(other)
    return [other[at + size - 1] for at in range(len(other) - size + 1) if other[at : at + size - 1] == ending]
