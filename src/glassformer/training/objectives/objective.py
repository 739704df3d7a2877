"""What the objectives have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.data.records import Record
from glassformer.engines.interface import Floats
from glassformer.errors import GlassformerError, log
from glassformer.model import Model
from glassformer.nn.spec import HeadKind
from glassformer.plan import Kind
from glassformer.tasks.inputs import Split, split_pair
from glassformer.text.pairs import Pair
from glassformer.text.tokenizer import Tokenizer
from glassformer.training.loop.examples import NO_ANSWER, Example, Loss, Numbers, numbers

Scores = dict[str, float]
Item = TypeVar("Item")

SAMPLE_TOKENS = 48
_CHUNK = 256  # records tokenised, or examples scored, at a time


class Verdict(NamedTuple):
    """One answer of the model's beside the right one. Either is "" where there is none."""

    record: Record
    expected: str | float
    given: str | float
    score: float  # how sure the model is or, where the answers are numbers, how far off
    span: tuple[int, int] | None = None  # of an entity


class Objective(ABC):
    head: ClassVar[HeadKind]
    kinds: ClassVar[tuple[Kind, ...]]  # that can learn it; from scratch, the first
    judged_by: ClassVar[tuple[str, ...]] = ()  # the score that picks the best model, before its loss does
    label_smoothing: ClassVar[float] = 0.0

    def __init__(self, checkpoint: Checkpoint, length: int, each_line: bool = False) -> None:
        """`length` is the most tokens that a stack reads. `each_line`: a corpus's lines are texts of their own."""
        self.checkpoint, self.length, self.each_line = checkpoint, length, each_line
        self.plan, self.tokenizer = checkpoint.plan, checkpoint.tokenizers.source
        self.notes: Counter[str] = Counter()  # what befell how many records, such as being cut

    @staticmethod
    def labels(records: Iterable[Record]) -> tuple[str, ...]:
        """The outputs that a new head needs."""
        return ()

    @staticmethod
    def usual_length(checkpoint: Checkpoint) -> int:
        """The most tokens that a trained model reads at once."""
        return checkpoint.plan.context

    def own_loss(self) -> Loss | None:
        """In place of cross-entropy."""
        return None

    def as_saved(self, checkpoint: Checkpoint) -> Checkpoint:
        """The model that is learning, as its users get it."""
        return checkpoint

    @abstractmethod
    def examples(self, records: Iterable[Record]) -> Iterator[Example]: ...

    @abstractmethod
    def sample(self, model: Model, record: Record) -> str:
        """What the model makes of one record, for a person to read."""

    def scores(self, model: Model, records: Iterable[Record]) -> Scores:
        return self.judge(model, records)[0]

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """With verdicts, where an answer is simply right or wrong."""
        meter = LossMeter()
        for example, logits in predictions(model, self.examples(records)):
            meter.add(example, logits)
        return {"loss": meter.mean}, []

    def slow_scores(self, model: Model, records: Iterable[Record], beams: int | None = None) -> Scores:
        """Those that need the model to write. Training takes them only at its end."""
        return {}

    def log_notes(self) -> None:
        for note, count in self.notes.items():
            log.warning("%s%s: %s.", note[0].upper(), note[1:], f"{count:,}")

    def tokens(self, tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
        rows = tokenizer.bare_ids(texts)
        self.check_known(max((max(ids, default=0) for ids in rows), default=0))
        return rows

    def check_known(self, token: int) -> None:
        if token >= max(stack.tokens.rows for stack in self.plan.stacks.values()):
            raise GlassformerError(
                f"The data holds token {token}, for which the model has no vector. "
                "Check that the tokenizer belongs to this model."
            )

    def framed(self, ids: Sequence[int]) -> Numbers:
        """A text as the first stack expects it, cut if need be."""
        before, after = self.tokenizer.frame
        if len(ids) > self.room:
            self.notes[f"texts cut to {self.length} tokens"] += 1
        return numbers([*before, *ids[: self.room], *after])

    def pair(self, record: Record) -> Split:
        """Of any length."""
        split = split_pair(self.checkpoint, Pair(record.text, record.second), f"The text at {record.place}")
        self.check_known(max(split.ids))
        return split

    @property
    def room(self) -> int:
        return self.length - sum(map(len, self.tokenizer.frame))

    def opening(self, text: str, tokens: int) -> str:
        """So much of a text as surely fits in so many tokens."""
        text = text.strip()[: 8 * tokens]
        while len(text) > 1 and len(self.tokenizer.ids(text)) > tokens:
            text = text[: len(text) * 3 // 4]
        return text


class LossMeter:
    """Cross-entropy in nats for each answer."""

    def __init__(self) -> None:
        self.total, self.count = 0.0, 0

    def add(self, example: Example, logits: Floats) -> None:
        answers = example.answers[example.answers != NO_ANSWER]
        shifted = logits - logits.max(axis=1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(answers)), answers]
        self.total += float(losses.sum(dtype=np.float64))
        self.count += len(answers)

    @property
    def mean(self) -> float:
        if not self.count:
            raise GlassformerError("The data leaves nothing to score: no token is to be predicted. Give more text.")
        return self.total / self.count


def example_of(split: Split, answers: Sequence[int]) -> Example:
    return Example(numbers(split.ids), numbers(answers), segments=numbers(split.segments) if split.segments else None)


def predictions(model: Model, examples: Iterable[Example]) -> Iterator[tuple[Example, Floats]]:
    """Each example with its logits where an answer is wanted, [answers, outputs]."""
    for chunk in chunks(examples):
        ids = [one.ids.tolist() for one in chunk]
        sources = [one.source.tolist() for one in chunk if one.source is not None]
        at = [np.flatnonzero(one.answers != NO_ANSWER).tolist() for one in chunk]
        segments = [one.segments.tolist() for one in chunk if one.segments is not None] or None
        logits = model.engine().logits(sources, ids, at) if sources else model.engine().logits(ids, None, at, segments)
        yield from zip(chunk, logits, strict=True)


def chunks(items: Iterable[Item], size: int = _CHUNK) -> Iterator[list[Item]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk
