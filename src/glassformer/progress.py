"""Showing on standard error how far long work has come: a bar on a terminal, and elsewhere a line now and then."""

import time
from typing import Self

import rich.progress
from rich.console import Console

from glassformer.text.printable import printable

_SECONDS_BETWEEN_LINES = 30


class Progress:
    def __init__(self, shown: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False)
        self._draws = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.description}"),
            console=self._console,
            transient=True,
            disable=not self._draws,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=1)
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if self._draws:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._draws:
            self._bar.stop()

    @property
    def has_been_quiet(self) -> bool:
        return time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES

    def say(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)
        self._last_line = time.monotonic()

    def advance(self, share: float, status: str) -> None:
        if self._draws:
            self._bar.update(self._task, completed=share, description=status)
        elif self.has_been_quiet:
            self.say(f"{share:4.0%}  {status}")
