"""One label for a whole text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from glassformer.data.records import Record, label_key
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.training.loop.examples import Example, numbers
from glassformer.training.objectives.objective import LossMeter, Objective, Scores, chunks, predictions

MOST_LABELS = 10_000

Confusion = Counter[tuple[int, int]]  # (the label, the model's answer) -> how often


class Classify(Objective):
    head = "sentence-label"
    kinds = ("encoder", "decoder")
    judged_by = "accuracy"

    @staticmethod
    def labels(records: Iterable[Record]) -> tuple[str, ...]:
        found = {label_key(record.answer): record.answer for record in reversed(list(records))}
        if not 2 <= len(found) <= MOST_LABELS:
            raise GlassformerError(
                f"A classifier needs from 2 to {MOST_LABELS:,} different labels, and the data has {len(found):,}. "
                "Check the data, or name the right column with --label-column."
            )
        return tuple(sorted(found.values(), key=lambda label: (len(label) * label.isdecimal(), label)))

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        for chunk in chunks(records):
            for record, ids in zip(chunk, self.tokens(self.tokenizer, [one.text for one in chunk]), strict=True):
                yield Example(self.framed(ids), numbers([self._number(record.answer)]))

    def scores(self, model: Model, records: Iterable[Record]) -> Scores:
        return self.scores_and_confusion(model, records)[0]

    def scores_and_confusion(self, model: Model, records: Iterable[Record]) -> tuple[Scores, Confusion]:
        meter, confusion = LossMeter(), Confusion()
        for example, logits in predictions(model, self.examples(records)):
            meter.add(example, logits)
            confusion[int(example.answers[0]), int(logits.argmax())] += 1
        right = sum(count for (label, answer), count in confusion.items() if label == answer)
        return {"loss": meter.mean, "accuracy": 100 * right / meter.count}, confusion

    def sample(self, model: Model, record: Record) -> str:
        text = self.opening(record.text, min(40, self.length))
        best = model.classify(text)[0]
        return f"{text} ▸ {best.label} {best.score:.2f}"

    def _number(self, label: str) -> int:
        if label_key(label) not in self._numbers:
            raise GlassformerError(
                f"The data has the label {label[:30]!r}, but the model has {', '.join(self.plan.head.labels[:12])}. "
                "Say which is which with --label-map, or name the right column with --label-column."
            )
        return self._numbers[label_key(label)]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {label_key(label): number for number, label in enumerate(self.plan.head.labels)}
