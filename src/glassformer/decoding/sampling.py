"""Writing one token after another: the likeliest, or one drawn by chance."""

from collections.abc import Iterator, Sequence

import numpy as np

from glassformer.decoding.rules import Job
from glassformer.decoding.scores import best, highest
from glassformer.decoding.settings import Settings
from glassformer.engines.interface import Engine, Floats, Handle


def write_stepwise(engine: Engine, jobs: Sequence[Job], handles: list[Handle]) -> Iterator[list[list[int]]]:
    """Yields every job's new tokens after each step. A text that ends leaves `handles`, which frees its cache."""
    written: list[list[int]] = [[] for _ in jobs]
    # Each text has its own generator, so what it draws does not depend on its batch.
    generators = [np.random.default_rng(job.settings.seed) for job in jobs]
    active = list(range(len(jobs)))  # the job of each handle
    while active:
        unread = [written[index][-1:] or jobs[index].prompt[handles[row].length :] for row, index in enumerate(active)]
        for index, scores in zip(active, engine.step(handles, unread), strict=True):
            jobs[index].restrict(scores, written[index])
            written[index].append(choose(scores, jobs[index].settings, generators[index]))
        yield written
        rows = [row for row, index in enumerate(active) if not jobs[index].ends(written[index])]
        active, handles[:] = [active[row] for row in rows], [handles[row] for row in rows]


def choose(scores: Floats, settings: Settings, generator: np.random.Generator) -> int:
    (top,) = highest(scores)
    if not settings.temperature or np.isinf(top):
        return int(scores.argmax())
    tokens = best(scores, settings.top_k) if settings.top_k else np.arange(len(scores))
    with np.errstate(over="ignore"):  # a tiny temperature sends the others to -inf, as it should
        odds = np.exp((scores[tokens] - top).astype(np.float64) / settings.temperature)
    if settings.top_p < 1:
        ranked = np.sort(odds)[::-1].cumsum()
        needed = int(np.searchsorted(ranked, settings.top_p * ranked[-1])) + 1
        kept = best(odds, needed)
        tokens, odds = tokens[kept], odds[kept]
    odds[odds < settings.min_p] = 0  # the likeliest token's odds are 1
    cumulative = odds.cumsum()
    return int(tokens[np.searchsorted(cumulative, generator.random() * cumulative[-1], side="right")])
