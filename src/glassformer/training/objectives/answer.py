"""A question on a passage: where its answer starts, and where it ends."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from zlib import crc32

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.data.records import Record
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.tasks.questions import best_answers, mark, window_of
from glassformer.tasks.windows import Windowed, slide
from glassformer.text.pairs import PAIR_BREAK
from glassformer.text.script import HAN
from glassformer.text.tokenizer import Span
from glassformer.training.loop.examples import Example
from glassformer.training.objectives.objective import Objective, Scores, Verdict, example_of

_NOWHERE = [0, 0]  # the first token stands for "the answer is not here"
_EMPTY_WINDOWS = 3  # one in so many that lack the answer is learned from: they teach less, and take as long
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}，。、；：？！“”‘’（）《》「」『』—…·～－]")
_WORDS = re.compile(f"[{HAN}]|[^\\s{HAN}]+")


class Answer(Objective):
    head = "span"
    kinds = ("encoder",)
    judged_by = ("f1",)

    @staticmethod
    def usual_length(checkpoint: Checkpoint) -> int:
        return window_of(checkpoint)

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        for record in records:
            if (text := self._windowed(record)) is None:
                continue
            windows, whole = text.windows, _covering(record, text.whole.offsets)
            found = [_covering(record, one.offsets) for one in windows]
            if not whole or len(whole) not in map(len, found):
                self.notes["answers that no window holds, and cannot be learned"] += 1
                continue
            for number, (window, own) in enumerate(zip(windows, found, strict=True)):
                if len(own) == len(whole):
                    yield example_of(window, [own[0], own[-1]])
                elif not own and (crc32(record.text.encode()) + number) % _EMPTY_WINDOWS == 0:
                    yield example_of(window, _NOWHERE)

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """SQuAD's measures, against the nearest of a question's answers. A Chinese character counts as a word."""
        losses, overlaps, verdicts = [], [], []
        for record in records:
            given, sureness = "", 0.0
            if text := self._windowed(record):
                marked = mark(self.checkpoint, model.engine(), text)
                if own := _covering(record, marked.offsets):
                    losses.append(
                        np.mean(np.logaddexp.reduce(marked.logits) - marked.logits[[own[0], own[-1]], [0, 1]])
                    )
                given, sureness = next(((one.text, one.score) for _, one in best_answers([marked], 1)), ("", 0.0))
            overlaps.append(max(overlap(given, right) for right in record.references))
            is_exact = _words(given) in map(_words, record.references)
            verdicts.append(Verdict(record, given if is_exact else record.answer, given, sureness))
        exact = fmean(one.expected == one.given for one in verdicts)
        return {"loss": float(np.mean(losses)), "f1": 100 * fmean(overlaps), "exact": 100 * exact}, verdicts

    def sample(self, model: Model, record: Record) -> str:
        return f"{record.text[:60]} ▸ {model.answer(record.text, record.second)[0].text[:60]}"

    def _windowed(self, record: Record) -> Windowed | None:
        split = self.pair(record)
        try:
            return slide(split, self.length, split.parts[1])
        except GlassformerError:
            self.notes[f"questions too long for a window of {self.length} tokens"] += 1
            return None


def overlap(given: str, right: str) -> float:
    """F1 over words."""
    ours, theirs = Counter(_words(given)), Counter(_words(right))
    return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)


def _words(text: str) -> list[str]:
    return [word for word in _WORDS.findall(_PUNCTUATION.sub("", text.lower())) if word not in ("a", "an", "the")]


def _covering(record: Record, offsets: Sequence[Span]) -> list[int]:
    """The positions of the answer's tokens."""
    start, end = (at + len(record.text + PAIR_BREAK) for at in record.spans[0][:2])
    return [at for at, span in enumerate(offsets) if max(span[0], start) < min(span[1], end)]
