"""What the six objectives have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import ClassVar, TypeVar

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.data.records import Record
from glassformer.engines.interface import Floats
from glassformer.errors import GlassformerError, log
from glassformer.model import Model
from glassformer.nn.spec import HeadKind
from glassformer.plan import Kind
from glassformer.text.tokenizer import Tokenizer
from glassformer.training.loop.examples import NO_ANSWER, Example, Numbers, numbers

Scores = dict[str, float]
Item = TypeVar("Item")

SAMPLE_TOKENS = 48
_CHUNK = 256  # records tokenised, or examples scored, at a time


class Objective(ABC):
    head: ClassVar[HeadKind]
    kinds: ClassVar[tuple[Kind, ...]]  # that can learn it; from scratch, the first
    judged_by: ClassVar[str] = "loss"  # the score that picks the best model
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

    @abstractmethod
    def examples(self, records: Iterable[Record]) -> Iterator[Example]: ...

    @abstractmethod
    def sample(self, model: Model, record: Record) -> str:
        """What the model makes of one record, for a person to read."""

    def scores(self, model: Model, records: Iterable[Record]) -> Scores:
        meter = LossMeter()
        for example, logits in predictions(model, self.examples(records)):
            meter.add(example, logits)
        return {"loss": meter.mean}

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


def predictions(model: Model, examples: Iterable[Example]) -> Iterator[tuple[Example, Floats]]:
    """Each example with its logits where an answer is wanted, [answers, outputs]."""
    for chunk in chunks(examples):
        ids = [one.ids.tolist() for one in chunk]
        sources = [one.source.tolist() for one in chunk if one.source is not None]
        at = [np.flatnonzero(one.answers != NO_ANSWER).tolist() for one in chunk]
        logits = model.engine().logits(sources, ids, at) if sources else model.engine().logits(ids, at=at)
        yield from zip(chunk, logits, strict=True)


def chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while chunk := list(islice(rest, _CHUNK)):
        yield chunk
