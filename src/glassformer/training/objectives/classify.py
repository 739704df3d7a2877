"""One label for a whole text."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from glassformer.data.records import Record, label_key
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.training.loop.examples import Example, numbers
from glassformer.training.objectives.objective import LossMeter, Objective, Scores, chunks, predictions

MOST_LABELS = 10_000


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
        meter, right = LossMeter(), 0
        for example, logits in predictions(model, self.examples(records)):
            meter.add(example, logits)
            right += int(logits.argmax() == example.answers[0])
        return {"loss": meter.mean, "accuracy": 100 * right / meter.count}

    def sample(self, model: Model, record: Record) -> str:
        text = self.opening(record.text, min(40, self.length))
        best = model.classify(text)[0]
        return f"{text} ▸ {best.label} {best.score:.2f}"

    def _number(self, label: str) -> int:
        if label_key(label) not in self._numbers:
            raise GlassformerError(
                f"The data has the label {label[:30]!r}, but the model has {', '.join(self.plan.head.labels[:12])}. "
                "Use those, or name the right column with --label-column."
            )
        number = self._numbers[label_key(label)]
        if label_key(name := self.plan.head.labels[number]) != label_key(label):
            self.notes[f"labels {number} taken to mean {name}"] += 1
        return number

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """A file may give a label by its number, unless the labels are numbers themselves."""
        named = {label_key(label): number for number, label in enumerate(self.plan.head.labels)}
        return named if any(map(str.isdecimal, named)) else named | {str(number): number for number in named.values()}
