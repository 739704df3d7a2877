"""Names in a text: a tag for the first token of each word."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from glassformer.data.records import NamedSpan, Record
from glassformer.engines.interface import Floats
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.tasks.labels import choose_tags
from glassformer.tasks.windows import sliding
from glassformer.text.tags import OUTSIDE, tag_runs
from glassformer.text.words import Word, group_words
from glassformer.training.loop.examples import NO_ANSWER, Example, numbers
from glassformer.training.objectives.objective import LossMeter, Objective, Scores, Verdict, chunks, predictions


class Entities(Objective):
    head = "token-label"
    kinds = ("encoder", "decoder")
    judged_by = ("f1",)

    @staticmethod
    def labels(records: Iterable[Record]) -> tuple[str, ...]:
        kinds = {kind.casefold(): kind for record in reversed(list(records)) for *_, kind in record.spans}
        if not kinds:
            raise GlassformerError("The data has no entities. Check it, or name the tags' column with --label-column.")
        return (OUTSIDE, *(f"{place}-{kind}" for kind in sorted(kinds.values()) for place in "BI"))

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        for record in records:
            yield from self._read(record)[1]

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """An entity is right if its start, end and kind all are."""
        meter, verdicts = LossMeter(), list[Verdict]()
        for chunk in chunks(records):
            read = [self._read(record) for record in chunk]
            results = predictions(model, (window for _, windows in read for window in windows))
            for record, (words, windows) in zip(chunk, read, strict=True):
                rows = [np.empty((0, self.plan.head.outputs), np.float32)]
                for _ in windows:
                    example, logits = next(results)
                    meter.add(example, logits)
                    rows.append(logits)
                verdicts += self._verdicts(record, words, np.concatenate(rows))
        right = sum(one.expected == one.given for one in verdicts)
        found, wanted = sum(bool(one.given) for one in verdicts), sum(bool(one.expected) for one in verdicts)
        return {
            "loss": meter.mean,
            "f1": 200 * right / max(found + wanted, 1),
            "precision": 100 * right / max(found, 1),
            "recall": 100 * right / max(wanted, 1),
        }, verdicts

    def sample(self, model: Model, record: Record) -> str:
        text = self.opening(record.text, min(60, self.length))
        return f"{text} ▸ {', '.join(f'{one.text} {one.label}' for one in model.entities(text)) or 'no entities'}"

    def _verdicts(self, record: Record, words: Sequence[Word], logits: Floats) -> Iterator[Verdict]:
        """One for each entity that the file or the model has. `logits` are [words, tags]."""
        tags, names = choose_tags(self.checkpoint, logits), self.plan.head.labels
        chances = np.exp(logits[range(len(tags)), tags] - np.logaddexp.reduce(logits, axis=1))
        given = {(words[run[0]].start, words[run[-1]].end): kind for kind, run in tag_runs(names[tag] for tag in tags)}
        spelled = {kind.casefold(): kind for name in names for kind, _ in tag_runs([name])}
        expected = [((start, end), spelled.get(kind.casefold(), kind)) for start, end, kind in record.spans]
        expected.sort(key=lambda one: given.get(one[0]) != one[1])  # of two kinds for one span, the model's comes first
        spans = [(span, kind, given.pop(span, "")) for span, kind in expected]
        starts, ends = np.array([word.start for word in words]), np.array([word.end for word in words])
        for (start, end), kind, ours in [*spans, *((span, "", kind) for span, kind in given.items())]:
            own = chances[ends.searchsorted(start, "right") : starts.searchsorted(end)]
            yield Verdict(record, kind, ours, float(own.mean()) if len(own) else 0.0, (start, end))

    def _read(self, record: Record) -> tuple[list[Word], list[Example]]:
        """The words, and windows that between them ask for each word's tag once."""
        listed, offsets = self.tokenizer.split(record.text)
        self.check_known(max(listed, default=0))
        words, (before, after) = group_words(record.text, offsets), self.tokenizer.frame
        answers = np.full(len(listed), NO_ANSWER, np.int32)
        answers[[word.tokens[0] for word in words]] = self._tags(words, record.spans)
        inner = slice(len(before), len(listed) - len(after))
        ids, answers = listed[inner], answers[inner]
        if len(ids) > self.room:
            self.notes[f"texts read in windows of {self.length} tokens"] += 1
        windows = []
        for seen, asked in sliding(len(ids), self.room):
            own = np.full(len(before) + seen.stop - seen.start + len(after), NO_ANSWER, np.int32)
            own[len(before) + asked.start - seen.start :][: asked.stop - asked.start] = answers[asked]
            windows.append(Example(numbers([*before, *ids[seen], *after]), own))
        return words, [window for window in windows if window.asked]

    def _tags(self, words: Sequence[Word], spans: Sequence[NamedSpan]) -> list[int]:
        outside = self._numbers.get(OUTSIDE.casefold(), 0)
        tags, is_taken = [outside] * len(words), [False] * len(words)
        starts, ends = np.array([word.start for word in words]), np.array([word.end for word in words])
        for start, end, kind in sorted(spans, key=lambda span: span[0] - span[1]):  # the longest first
            members = range(ends.searchsorted(start, "right"), starts.searchsorted(end))
            if any(is_taken[at] for at in members):
                self.notes["entities that overlap a longer one, and cannot be learned"] += 1
                continue
            if f"b-{kind.casefold()}" not in self._numbers:
                self.notes[f"entities of the kind {kind}, which the model lacks"] += 1
            for at in members:
                tags[at] = self._numbers.get(f"{'i' if at > members[0] else 'b'}-{kind.casefold()}", outside)
                is_taken[at] = True
        return tags

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {label.casefold(): number for number, label in enumerate(self.plan.head.labels)}
