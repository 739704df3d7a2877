"""What an experiment has to work with."""

from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

import torch

from glassformer.data.layout import Layout
from glassformer.errors import check_choice, check_count
from glassformer.experiments import USUAL_MINUTES, USUAL_SEEDS
from glassformer.nn.kernels import ENGINES
from glassformer.training.options import check_duration
from glassformer.training.run.display import Display

_TRAINING_SHARE = 0.75  # of the time; the rest is for scoring, and for a machine that slows down


@dataclass(frozen=True, kw_only=True)
class Bench:
    device: torch.device
    engine: str = "auto"
    minutes: float | None = None
    steps: int | None = None  # of each run, instead of the clock
    seeds: int = USUAL_SEEDS
    file: Path | None = None
    targets: Path | None = None  # the other half of a parallel text
    layout: Layout = field(default_factory=Layout)
    display: Display = field(default_factory=lambda: Display(shown=False))
    began: float = field(default_factory=monotonic)

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, ENGINES)
        check_duration(self.minutes, self.steps)
        check_count("seeds", self.seeds, most=100)

    @property
    def readable(self) -> bool:
        return self.engine == "readable"

    @property
    def generosity(self) -> float:
        """How many times the usual time there is."""
        return (self.minutes or USUAL_MINUTES) / USUAL_MINUTES

    def seconds_to_train(self) -> float:
        """In all the runs still to come."""
        return max(60 * (self.minutes or USUAL_MINUTES) - (monotonic() - self.began), 0.1) * _TRAINING_SHARE
