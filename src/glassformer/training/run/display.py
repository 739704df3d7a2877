"""What the user sees while a model trains, on standard error."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from glassformer.progress import Progress
from glassformer.training.loop.examples import Numbers
from glassformer.training.loop.steps import Tally
from glassformer.training.objectives.objective import Scores
from glassformer.training.objectives.regression import short_number


class Display(Progress):
    def counting(self, stream: Iterable[Numbers]) -> Iterator[Numbers]:
        """Pass a corpus's tokens on, with a sign of life while that takes long."""
        tokens = 0
        for stretch in stream:
            tokens += len(stretch)
            if self.has_been_quiet:
                self.say(f"Tokenising: {tokens:,} tokens so far")
            yield stretch

    def show(self, tally: Tally) -> None:
        self.advance(tally.progress, _status(tally))

    def report(self, tally: Tally, scores: Scores, is_best: bool, sample: str) -> None:
        self.say(f"{tally.progress:4.0%}  {_status(tally)}")
        self.say(f"      validation {format_scores(scores)}{'  (best, saved)' * is_best}")
        if loads := [one for load in tally.load.values() for one in load]:
            self.say(f"      the experts take from {min(loads):.2f} to {max(loads):.2f} times an even share")
        self.say(f"      {sample}")


def format_scores(scores: Scores) -> str:
    shown = {name: f"{value:.{3 if name == 'loss' else 1}f}" for name, value in scores.items()}
    if "mae" in scores:  # these are in the units of the user's file
        shown |= {name: short_number(scores[name]) for name in ("mae", "rmse", "baseline")}
    return "  ".join(f"{name} {value}" for name, value in shown.items())


def _status(tally: Tally) -> str:
    left = timedelta(seconds=round(tally.seconds * (1 - tally.progress) / tally.progress))
    return f"step {tally.step}  loss {tally.recent_loss:.3f}  {tally.tokens / tally.seconds:,.0f} tokens/s  {left} left"
