"""Beam search: follow the few likeliest texts at once, and keep the best that ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glassformer.decoding.prefix_cache import Prefix, PrefixCache
from glassformer.decoding.rules import Job
from glassformer.decoding.scores import best, highest, log_softmax
from glassformer.engines.interface import Engine, Floats, Handle, shared_length


@dataclass(frozen=True)
class _Beam:
    tokens: list[int]
    score: float  # the log of its probability
    parent: int  # the beam of the step before that it continues


class _Search:
    """The beams of one job."""

    def __init__(self, job: Job, handle: Handle) -> None:
        self.job, self.settings = job, job.settings
        self.alive, self.handles = [_Beam([], 0.0, 0)], [handle]  # a handle for each living beam
        self.ended: list[_Beam] = []  # best first

    def advance(self, scores: Floats) -> None:
        """Extend the living beams, given their log-probabilities [beams, vocabulary]."""
        settings, width = self.settings, self.settings.beams
        highest(scores[:, :1])  # one NaN among the logits has spread over its row
        for beam, row in zip(self.alive, scores, strict=True):
            self.job.restrict(row, beam.tokens)
            if settings.renormalize:
                row[:] = log_softmax(row)
        scores = scores + np.array([[beam.score] for beam in self.alive], np.float32)

        # Enough candidates that `width` are left even if every beam's best are end tokens.
        flat, alive = scores.ravel(), []
        for rank, index in enumerate(best(flat, max(2, 1 + len(settings.end_tokens)) * width).tolist()):
            parent, token = divmod(index, scores.shape[1])
            beam = _Beam([*self.alive[parent].tokens, token], float(flat[index]), parent)
            if not np.isfinite(beam.score):
                break
            if not self.job.ends(beam.tokens):
                alive.append(beam)
            elif rank < width:
                self.ended.append(beam)
        self.ended = sorted(self.ended or ([] if alive else self.alive), key=self._merit, reverse=True)[:width]
        self.alive = alive[:width] if alive and self._may_improve(alive[0]) else []
        self.handles = [self.handles[beam.parent] for beam in self.alive]  # first, so that forks reuse what this frees
        for at, handle in enumerate(self.handles):  # a beam's first heir takes its handle as it is
            if any(handle is other for other in self.handles[:at]):
                self.handles[at] = handle.fork(handle.length)

    def _merit(self, beam: _Beam, length: int | None = None) -> float:
        """Every token lowers a score, so texts are compared per new token, to the power of the penalty."""
        return float(beam.score / (length or len(beam.tokens) or 1) ** self.settings.length_penalty)

    def _may_improve(self, leader: _Beam) -> bool:
        settings = self.settings
        if len(self.ended) < settings.beams:
            return True
        if settings.early_stopping is True:
            return False
        hopes_for_length = settings.early_stopping == "never" and settings.length_penalty > 0
        return self._merit(leader, self.job.max_tokens if hopes_for_length else None) > self._merit(self.ended[-1])


def search_beams(engine: Engine, jobs: Sequence[Job], handles: list[Handle]) -> list[list[int]]:
    """Every job's new tokens. The searches take the handles out of `handles`, and drop those that lead nowhere."""
    unread = [job.prompt[handle.length :] for job, handle in zip(jobs, handles, strict=True)]
    searches = [_Search(job, handles.pop(0)) for job in jobs]
    while unread:
        scores = engine.step([handle for search in searches for handle in search.handles], unread, normalised=True)
        for search in searches:
            if count := len(search.alive):
                search.advance(scores[:count])
                scores = scores[count:]
        unread = [beam.tokens[-1:] for search in searches for beam in search.alive]
    return [search.ended[0].tokens for search in searches]


def search_beams_from(prefixes: PrefixCache, engine: Engine, job: Job) -> list[int]:
    """The same for a decoder's one job, whose prompt may begin as an earlier one did. Beams share only the prompt."""
    offers = [(shared_length(one.tokens, job.prompt[:-1]), one.handle) for one in prefixes.of(engine, None)]
    length, parent = max(offers, key=lambda offer: offer[0], default=(0, None))
    handle = parent.fork(length) if parent else engine.start([()])[0]
    (new,) = search_beams(engine, [job], [handle])
    prefixes.keep(Prefix(engine, None, job.prompt, handle.fork(len(job.prompt))))
    return new
