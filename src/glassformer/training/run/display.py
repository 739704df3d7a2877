"""What the user sees while a model trains, on standard error."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from glassformer.text.printable import printable
from glassformer.training.loop.examples import Numbers
from glassformer.training.loop.steps import Tally
from glassformer.training.objectives.objective import Scores

_SECONDS_BETWEEN_LINES = 30  # where there is no terminal to draw a bar on


class Display:
    def __init__(self, shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False)
        self._draws = shown and (self._console.is_terminal or self._console.is_jupyter)
        columns = (BarColumn(bar_width=20), TaskProgressColumn(), TextColumn("{task.description}"))
        self._bar = Progress(
            *columns, console=self._console, transient=True, disable=not self._draws, refresh_per_second=2
        )
        self._task = self._bar.add_task("", total=1)
        self._last_line = time.monotonic()

    def __enter__(self) -> None:
        if self._draws:
            self._bar.start()

    def __exit__(self, *error: object) -> None:
        if self._draws:
            self._bar.stop()

    def say(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)
        self._last_line = time.monotonic()

    def counting(self, stream: Iterable[Numbers]) -> Iterator[Numbers]:
        """Pass a corpus's tokens on, with a sign of life while that takes long."""
        tokens = 0
        for stretch in stream:
            tokens += len(stretch)
            if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
                self.say(f"Tokenising: {tokens:,} tokens so far")
            yield stretch

    def advance(self, progress: float, status: str) -> None:
        if self._draws:
            self._bar.update(self._task, completed=progress, description=status)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self.say(f"{progress:4.0%}  {status}")

    def show(self, tally: Tally) -> None:
        self.advance(tally.progress, _status(tally))

    def report(self, tally: Tally, scores: Scores, is_best: bool, sample: str) -> None:
        self.say(f"{tally.progress:4.0%}  {_status(tally)}")
        self.say(f"      validation {format_scores(scores)}{'  (best, saved)' * is_best}")
        if loads := [one for load in tally.load.values() for one in load]:
            self.say(f"      the experts take from {min(loads):.2f} to {max(loads):.2f} times an even share")
        self.say(f"      {sample}")


def format_scores(scores: Scores) -> str:
    return "  ".join(f"{name} {value:.{3 if name == 'loss' else 1}f}" for name, value in scores.items())


def _status(tally: Tally) -> str:
    left = timedelta(seconds=round(tally.seconds * (1 - tally.progress) / tally.progress))
    return f"step {tally.step}  loss {tally.recent_loss:.3f}  {tally.tokens / tally.seconds:,.0f} tokens/s  {left} left"
