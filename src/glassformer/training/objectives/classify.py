"""One label for a whole text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from glassformer.data.records import Record, label_key
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.tasks.inputs import Split
from glassformer.tasks.labels import Label
from glassformer.tasks.teacher_forcing import echo, echoes
from glassformer.tasks.windows import cut
from glassformer.text.pairs import PAIR_BREAK, paired
from glassformer.training.loop.examples import Example, numbers
from glassformer.training.objectives.objective import (
    LossMeter,
    Objective,
    Scores,
    Verdict,
    chunks,
    example_of,
    predictions,
)

MOST_LABELS = 10_000


class Classify(Objective):
    head = "sentence-label"
    kinds = ("encoder", "decoder", "encoder-decoder")
    judged_by: ClassVar[tuple[str, ...]] = ("accuracy",)

    @staticmethod
    def labels(records: Iterable[Record]) -> tuple[str, ...]:
        found = {label_key(label): label for record in reversed(list(records)) for label in record.all_labels}
        if not 2 <= len(found) <= MOST_LABELS:
            raise GlassformerError(
                f"A classifier needs from 2 to {MOST_LABELS:,} different labels, and the data has {len(found):,}. "
                "Check the data, or name the right column with --label-column."
            )
        return tuple(sorted(found.values(), key=lambda label: (len(label) * label.isdecimal(), label)))

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        for chunk in chunks(records):
            for record, ids in zip(chunk, self.tokens(self.tokenizer, [one.text for one in chunk]), strict=True):
                one = (
                    example_of(self._cut_pair(record), [0])
                    if record.second
                    else Example(self.framed(ids), numbers([0]))
                )
                if echoes(self.checkpoint):
                    one = Example(numbers(echo(self.checkpoint, one.ids.tolist())), one.answers, source=one.ids)
                yield self.answered(one, record)

    def answered(self, example: Example, record: Record) -> Example:
        """With what the record wants of the head."""
        return replace(example, answers=numbers([self.number(record.answer)]))

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """The `baseline` is the accuracy of always giving the commonest label."""
        meter, verdicts, names, records = LossMeter(), [], self.plan.head.labels, list(records)
        for record, (example, logits) in zip(records, predictions(model, self.examples(records)), strict=True):
            meter.add(example, logits)
            sureness = float(np.exp(logits.max() - np.logaddexp.reduce(logits[0])))
            verdicts.append(Verdict(record, names[example.answers[0]], names[logits.argmax()], sureness))
        right = sum(one.expected == one.given for one in verdicts)
        commonest = max(Counter(one.expected for one in verdicts).values(), default=0)
        shares = {"accuracy": right, "baseline": commonest}
        return {"loss": meter.mean} | {name: 100 * count / meter.count for name, count in shares.items()}, verdicts

    def sample(self, model: Model, record: Record) -> str:
        text = paired(*(self.opening(one, min(40, self.length)) for one in (record.text, record.second)))
        return f"{text} ▸ {self.shown(model.classify(text, long='cut'))}".replace(PAIR_BREAK, " / ")

    def shown(self, ranked: list[Label]) -> str:
        return f"{ranked[0].label} {ranked[0].score:.2f}"

    def _cut_pair(self, record: Record) -> Split:
        if len((split := self.pair(record)).ids) <= self.length:
            return split
        self.notes[f"pairs cut to {self.length} tokens"] += 1
        return cut(split, self.length)

    def number(self, label: str) -> int:
        if label_key(label) not in self._numbers:
            raise GlassformerError(
                f"The data has the label {label[:30]!r}, but the model has {', '.join(self.plan.head.labels[:12])}. "
                "Say which is which with --label-map, or name the right column with --label-column."
            )
        return self._numbers[label_key(label)]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {label_key(label): number for number, label in enumerate(self.plan.head.labels)}
