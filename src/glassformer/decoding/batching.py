"""One running batch, which texts join and leave between any two steps.

A step gives every text its next token, and reads a stretch of one new prompt with them. Whatever another text of the
same client has read already, running or lately finished, is forked and not read again. Between clients nothing is, for
the time saved would let one read another's prompt a token at a time.
"""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from glassformer.decoding.rules import Job
from glassformer.decoding.sampling import choose
from glassformer.decoding.scores import best, log_softmax
from glassformer.engines.interface import Engine, Floats, Handle, Ids, shared_length

MOST_RUNNING = 16
MOST_KEPT = 32  # finished texts
STRETCH = 192  # tokens of a prompt in one step. The running texts wait that long for their next token


class Chance(NamedTuple):
    """Log-probabilities at one step, as the model gave them: before any rule, and with no temperature."""

    chosen: float
    likeliest: list[tuple[int, float]]


@dataclass(eq=False)
class Writing:
    """A job, and how far it has come."""

    job: Job
    rivals: int | None = None  # how many of the likeliest tokens to note at each step; None notes no chances
    client: Hashable = None
    new: list[int] = field(default_factory=list)
    chances: list[Chance] = field(default_factory=list)
    reused: int = 0  # tokens of the prompt that had been read already
    is_done: bool = False
    was_cut: bool = False
    error: Exception | None = None
    handle: Handle | None = None

    def __post_init__(self) -> None:
        self._generator = np.random.default_rng(self.job.settings.seed)

    @property
    def tokens(self) -> list[int]:
        return [*self.job.prompt, *self.new]

    @property
    def unread(self) -> int:
        return len(self.job.prompt) + len(self.new) - (self.handle.length if self.handle else 0)

    def advance(self, scores: Floats) -> bool:
        """Choose a token by the logits [vocabulary]. Returns whether it is the last."""
        chances = None if self.rivals is None else log_softmax(scores)
        self.job.restrict(scores, self.new)
        token = choose(scores, self.job.settings, self._generator)
        if chances is not None:
            likeliest = best(chances, self.rivals).tolist() if self.rivals else []
            self.chances.append(Chance(float(chances[token]), [(one, float(chances[one])) for one in likeliest]))
        self.new.append(token)
        self.was_cut = self.job.was_cut(self.new)
        return self.job.ends(self.new)


class _Kept(NamedTuple):
    """A KV cache that a later prompt may begin with."""

    client: Hashable
    read: Ids
    handle: Handle


class RunningBatch:
    def __init__(self, engine: Engine, cache_tokens: int) -> None:
        """The caches of all texts together hold `cache_tokens`, unless one alone needs more."""
        self._engine, self._cache_tokens = engine, cache_tokens
        self.texts: tuple[Writing, ...] = ()  # in order of arrival
        # In PyTorch a handle keeps the cache of its whole batch alive.
        self._kept: deque[_Kept] = deque(maxlen=MOST_KEPT if engine.is_same_in_any_batch else 1)
        self._empty: Handle | None = None  # all are forks of it, and so pass their freed pages on

    def join(self, texts: Sequence[Writing]) -> None:
        self.texts = (*self.texts, *texts)

    def leave(self, texts: Sequence[Writing]) -> None:
        self.texts = tuple(text for text in self.texts if text not in texts)
        for text in texts:
            text.handle = None

    def step(self) -> None:
        running = self._make_room()
        stepping = [text for text in running if text.handle and text.unread == 1]
        # One prompt at a time, so that the next can fork from it.
        stepping += [text for text in running if text not in stepping][:1]
        if not stepping:
            return
        try:
            handles = [text.handle or self._open(text, running) for text in stepping]
            logits = self._engine.step(handles, [text.tokens[-text.unread :][:STRETCH] for text in stepping])
        except Exception as error:  # such as no memory. These caches are spoilt, but later texts can be served
            for text in stepping:
                self._end(text, error)
            return
        for text, scores in zip(stepping, logits, strict=True):
            try:
                if not text.unread and text.advance(scores):
                    self._end(text)
            except Exception as error:  # one text's fault, which must not hold up the others
                self._end(text, error)

    def _make_room(self) -> list[Writing]:
        """The earliest texts that fit. A later one gives its cache up, and reads its tokens again in its turn."""
        running, room = list[Writing](), self._cache_tokens
        waiting = deque(text for text in self.texts if not text.is_done)
        while waiting and len(running) < MOST_RUNNING and (not running or _size(waiting[0]) <= room):
            room -= _size(waiting[0])
            running.append(waiting.popleft())
        for text in waiting:
            text.handle = None
        while self._kept and sum(len(kept.read) for kept in self._kept) > room + self._inherited(running):
            self._kept.popleft()
        return running

    @staticmethod
    def _inherited(running: list[Writing]) -> int:
        """The room of a text that has not begun is still free, and what is kept may be its beginning."""
        return sum(_size(text) for text in running if not text.handle)

    def _open(self, text: Writing, running: list[Writing]) -> Handle:
        """A sequence that has read what it can of the text. One token is left over, to give logits."""
        if text.job.source:
            (text.handle,) = self._engine.start([text.job.source])
            return text.handle
        self._empty = self._empty or self._engine.start([()])[0]
        others = [_Kept(one.client, one.tokens[: one.handle.length], one.handle) for one in running if one.handle]
        own = [kept for kept in (*others, *self._kept) if kept.client == text.client]
        wanted = text.tokens[:-1]
        offers = [(0, self._empty), *((shared_length(kept.read, wanted), kept.handle) for kept in own)]
        length, parent = max(offers, key=lambda offer: offer[0])
        text.handle, text.reused = parent.fork(length), text.reused if text.new else length
        return text.handle

    def _end(self, text: Writing, error: Exception | None = None) -> None:
        if text.handle and not error and not text.job.source:
            read = text.tokens[:-1]
            for old in list(self._kept):
                if old.client == text.client and shared_length(old.read, read) == len(old.read):
                    self._kept.remove(old)
            self._kept.append(_Kept(text.client, read, text.handle))
        text.handle, text.error, text.is_done = None, error, True


def _size(text: Writing) -> int:
    return len(text.job.source or ()) + len(text.job.prompt) + len(text.new)
