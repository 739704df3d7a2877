"""Beam search: follow the few likeliest texts at once, and keep the best that ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glassformer.decoding.rules import Job
from glassformer.decoding.scores import best, log_softmax
from glassformer.engines.interface import Floats, Session


@dataclass(frozen=True)
class _Beam:
    tokens: list[int]
    score: float  # the log of its probability
    parent: int  # the row of the session that it continues


class _Search:
    """The beams of one job."""

    def __init__(self, job: Job) -> None:
        self.job, self.settings = job, job.settings
        self.alive = [_Beam([], 0.0, 0)]
        self.ended: list[_Beam] = []  # best first

    def advance(self, logits: Floats, first_row: int) -> None:
        """Extend the living beams, whose logits are the session's rows from `first_row` on."""
        settings, width = self.settings, self.settings.beams
        scores = log_softmax(logits)  # [beams, vocabulary]
        for beam, row in zip(self.alive, scores, strict=True):
            self.job.restrict(row, beam.tokens)
            if settings.renormalize:
                row[:] = log_softmax(row)
            row += beam.score

        # Enough candidates that `width` are left even if every beam's best are end tokens.
        flat, alive = scores.ravel(), []
        for rank, index in enumerate(best(flat, max(2, 1 + len(settings.end_tokens)) * width).tolist()):
            parent, token = divmod(index, scores.shape[1])
            beam = _Beam([*self.alive[parent].tokens, token], float(flat[index]), first_row + parent)
            if not np.isfinite(beam.score):
                break
            if not self.job.ends(beam.tokens):
                alive.append(beam)
            elif rank < width:
                self.ended.append(beam)
        self.ended = sorted(self.ended or ([] if alive else self.alive), key=self._merit, reverse=True)[:width]
        self.alive = alive[:width] if alive and self._may_improve(alive[0]) else []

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


def search_beams(session: Session, jobs: Sequence[Job], logits: Floats) -> list[list[int]]:
    """Every job's new tokens. `logits` [jobs, vocabulary] follow the prompts."""
    searches = [_Search(job) for job in jobs]
    while True:
        row = 0
        for search in searches:
            if count := len(search.alive):
                search.advance(logits[row : row + count], row)
                row += count
        alive = [beam for search in searches for beam in search.alive]
        if not alive:
            return [search.ended[0].tokens for search in searches]
        session.select([beam.parent for beam in alive])
        logits = session.feed([beam.tokens[-1:] for beam in alive])
