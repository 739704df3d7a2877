"""Learning from running text: the next token, or hidden tokens."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np

from glassformer.data.records import Record
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.text.pipeline import MASK
from glassformer.text.words import group_words
from glassformer.training.loop.examples import NO_ANSWER, Example, Numbers, numbers
from glassformer.training.objectives.objective import SAMPLE_TOKENS, Objective, chunks

HIDDEN_SHARE = 0.15


class TextObjective(Objective):
    overlap: ClassVar[int] = 0  # tokens that a window shares with the next

    @abstractmethod
    def example(self, window: Numbers, random: np.random.Generator) -> Example: ...

    @abstractmethod
    def early_size(self, step: int, progress: float) -> int:
        """The size of a step's windows in a run from scratch. A new model learns faster from short ones."""

    def stream(self, records: Iterable[Record]) -> Iterator[Numbers]:
        """All the tokens, a stretch at a time. The end token follows each document."""
        for chunk in chunks(records):
            rows = self.tokens(self.tokenizer, [record.text for record in chunk])
            ended = (ids + self._end * record.ends_document for ids, record in zip(rows, chunk, strict=True))
            yield np.concatenate([numbers(ids) for ids in ended])

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        """The same tokens are hidden each time."""
        random = np.random.default_rng(0)
        return (self.example(window, random) for window in self.windows(records))

    def windows(self, records: Iterable[Record]) -> Iterator[Numbers]:
        """One after another, so that each token is scored once."""
        if not self.each_line:
            yield from self._windows_on(self.stream(records))
            return
        lines = (line.strip() for record in records for line in record.text.split("\n"))
        for chunk in chunks(filter(None, lines)):
            for ids in self.tokens(self.tokenizer, chunk):  # a decoder learns to end; an encoder's frame has the end
                yield from self._windows_on([numbers(ids + self._end * (self.head == "next-token"))])

    def _windows_on(self, stream: Iterable[Numbers]) -> Iterator[Numbers]:
        waiting, size = numbers([]), self.room
        for stretch in stream:
            waiting = np.concatenate([waiting, stretch])
            while len(waiting) >= size + self.overlap:
                yield waiting[: size + self.overlap]
                waiting = waiting[size:]
        if len(waiting) > self.overlap:
            yield waiting

    @property
    def _end(self) -> list[int]:
        return self.tokenizer.frame[1][:1] or ([] if self.tokenizer.end_id is None else [self.tokenizer.end_id])


class NextToken(TextObjective):
    head = "next-token"
    kinds = ("decoder",)
    overlap = 1

    def example(self, window: Numbers, random: np.random.Generator) -> Example:
        if not (before := self.tokenizer.frame[0]):
            return Example.of_next_tokens(window)
        return Example(numbers([*before, *window[:-1]]), numbers([*[NO_ANSWER] * len(before), *window[1:]]))

    def early_size(self, step: int, progress: float) -> int:
        return self.room if progress >= 0.7 else min(self.room, max(self.room // 4, 32))

    def sample(self, model: Model, record: Record) -> str:
        prompt = self.opening(record.text, min(8, self.length // 2))
        new = min(SAMPLE_TOKENS, self.length // 2)
        return f"{prompt} ▸{model.generate(prompt, max_tokens=new, temperature=0.8, seed=0)}"


class MaskedTokens(TextObjective):
    """As BERT was trained: of the chosen tokens, 80% become [MASK], 10% another token and 10% stay."""

    head = "masked-token"
    kinds = ("encoder",)

    def example(self, window: Numbers, random: np.random.Generator) -> Example:
        if self.tokenizer.mask_id is None:
            raise GlassformerError("This model's tokenizer has no mask token, so it cannot do mlm. Use a BERT.")
        ids = self.framed(window.tolist())
        ordinary = np.flatnonzero(self._is_ordinary[ids])
        count = max(int(len(ordinary) * HIDDEN_SHARE + random.random()), 1)
        chosen = random.permutation(ordinary)[:count]
        answers = np.full_like(ids, NO_ANSWER)
        answers[chosen] = ids[chosen]
        fate, others = random.random(len(chosen)), random.choice(self._ordinary, len(chosen))
        ids[chosen] = np.where(fate < 0.8, self.tokenizer.mask_id, np.where(fate < 0.9, others, ids[chosen]))
        return Example(ids, answers)

    def early_size(self, step: int, progress: float) -> int:
        """Users' texts come in all lengths, so the model meets them all."""
        return min(self.room, max(self.room >> (3, 2, 3, 1, 3, 0)[step % 6], 8))

    def sample(self, model: Model, record: Record) -> str:
        text = self.opening(record.text, min(24, self.length // 2))
        if not (words := group_words(text, self.tokenizer.split(text)[1])):
            return ""
        word = words[len(words) // 2]
        asked = text[: word.start] + MASK + text[word.end :]
        guesses = ", ".join(f"{one.token} {one.probability:.2f}" for one in model.fill(asked, top=3)[0])
        return f"{asked} ▸ {guesses}"

    @cached_property
    def _is_ordinary(self) -> np.ndarray:
        return ~np.isin(np.arange(self.plan.first_stack.tokens.rows), list(self.tokenizer.special_ids))

    @cached_property
    def _ordinary(self) -> np.ndarray:
        return np.flatnonzero(self._is_ordinary)
