"""What an experiment finds."""

import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from time import monotonic
from typing import Any

import torch

from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Score, Standing

RESULT_FORMAT = 1


@dataclass(frozen=True)
class Spread:
    mean: float
    low: float
    high: float
    runs: list[float]

    @classmethod
    def of(cls, runs: Sequence[float]) -> "Spread":
        return cls(fmean(runs), min(runs), max(runs), list(runs))

    def text(self, style: str) -> str:
        mean, low, high = (format(value, style) for value in (self.mean, self.low, self.high))
        return mean if low == high else f"{mean} ({low} to {high})"


@dataclass(frozen=True)
class Measure:
    name: str
    sides: dict[str, list[Spread]]  # one for each of the points, or just one
    style: str  # how a value is written, such as ".1f"
    against: str = ""  # what the points are
    points: Sequence[int] = ()
    chance: float | None = None  # what guessing gets
    logarithmic: bool = False


def measure(
    name: str, standings: Mapping[str, Standing[Score]], pick: Callable[[Score], float], style: str, **more: Any
) -> Measure:
    """One number from each seed's score."""
    sides = {side: [Spread.of([pick(score) for score in one.scores])] for side, one in standings.items()}
    return Measure(name, sides, style, **more)


@dataclass(frozen=True)
class Result:
    question: str
    method: str
    sides: dict[str, dict[str, Any]]  # each one's size, and how it was trained
    measures: list[Measure]
    samples: dict[str, str] = field(default_factory=dict)  # what a side wrote

    def plain(self, name: str, bench: Bench) -> dict[str, Any]:
        machine = {"device": bench.device.type, "processor": platform.machine(), "threads": torch.get_num_threads()}
        run = {"seeds": bench.seeds, "seconds": round(monotonic() - bench.began), "machine": machine}
        return {"format_version": RESULT_FORMAT, "experiment": name, **run, **asdict(self)}


def facts_of(standings: Mapping[str, Standing[Any]]) -> dict[str, dict[str, Any]]:
    return {side: one.facts for side, one in standings.items()}
