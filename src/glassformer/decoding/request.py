"""A text that the scheduler is generating."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from glassformer.decoding.drafters import Drafter
from glassformer.decoding.rules import Job
from glassformer.decoding.sampling import choose
from glassformer.decoding.scores import best, log_softmax
from glassformer.engines.interface import Floats, Handle


class Logprobs(NamedTuple):
    """Log-probabilities at one step, as the model gave them: before any rule, and with no temperature."""

    chosen: float
    top: list[tuple[int, float]]


@dataclass(eq=False)
class Request:
    """A job, and how far it has come."""

    job: Job
    top_logprobs: int | None = None  # how many of the likeliest tokens to note at each step; None notes no logprobs
    client: Hashable = None  # places are shared among clients, and prefixes only within one
    make_drafter: Callable[[Job], Drafter | None] = lambda _: None

    new: list[int] = field(default_factory=list, init=False)
    logprobs: list[Logprobs] = field(default_factory=list, init=False)
    cached_tokens: int = field(default=0, init=False)  # of the prompt, which had been read already
    is_done: bool = field(default=False, init=False)
    error: Exception | None = field(default=None, init=False)
    handle: Handle | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        # Each request has its own generator, so what it draws does not depend on its batch.
        self._generator = np.random.default_rng(self.job.settings.seed)

    @property
    def tokens(self) -> list[int]:
        return [*self.job.prompt, *self.new]

    @property
    def length(self) -> int:
        return len(self.job.prompt) + len(self.new)

    @property
    def unread(self) -> int:
        """The number of tokens that are not in its KV cache. While it is decoding, that is the last one."""
        return self.length - (self.handle.length if self.handle else 0)

    def next_tokens(self, most: int) -> list[int]:
        return self.new[-1:] if self.new and self.unread == 1 else self.tokens[-self.unread :][:most]

    def advance(self, logits: Floats) -> bool:
        """Choose a token by the logits [vocabulary], which this writes over. Returns whether it is the last."""
        logprobs = None if self.top_logprobs is None else log_softmax(logits)
        self.job.restrict(logits, self.new)
        token = choose(logits, self.job.settings, self._generator)
        if logprobs is not None:
            top = best(logprobs, self.top_logprobs).tolist() if self.top_logprobs else []
            self.logprobs.append(Logprobs(float(logprobs[token]), [(one, float(logprobs[one])) for one in top]))
        self.new.append(token)
        return self.job.ends(self.new)
