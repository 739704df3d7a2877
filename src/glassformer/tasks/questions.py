"""Answering a question with a stretch of a passage: the head scores each token as its start, and as its end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import WINDOW_TOKENS
from glassformer.decoding.scores import best, check_finite
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import check_count
from glassformer.tasks.inputs import check_text, require_head
from glassformer.tasks.teacher_forcing import logits_of
from glassformer.tasks.windows import Splits, Windowed, slide
from glassformer.text.pairs import PAIR_BREAK, Pair
from glassformer.text.tokenizer import Span
from glassformer.text.words import group_words

USUAL_WINDOW = 384  # tokens. Published models were tuned on so many, though they have more positions
_MOST_WORDS = 50  # in an answer. A Chinese character counts as one


@dataclass(frozen=True)
class Answer:
    text: str
    start: int  # in the passage
    end: int
    score: float  # the probability of this start, times that of this end


class Marked(NamedTuple):
    """A question and a passage, with the model's scores."""

    text: str
    offsets: Sequence[Span]
    logits: Floats  # [tokens, 2]. The first token's stand for "the answer is not here"

    @property
    def passage_start(self) -> int:
        return self.text.find(PAIR_BREAK) + 1


def answer(checkpoint: Checkpoint, engine: Engine, pairs: Sequence[Pair], top: int) -> list[list[Answer]]:
    check_count("top", top)
    return [[found for _, found in best_answers([one], top)] for one in mark_all(checkpoint, engine, pairs)]


def window_of(checkpoint: Checkpoint) -> int:
    check_count(f"{WINDOW_TOKENS} in config.json", size := checkpoint.config.get(WINDOW_TOKENS, USUAL_WINDOW), least=4)
    return min(size, checkpoint.plan.context)


def mark_all(checkpoint: Checkpoint, engine: Engine, pairs: Sequence[Pair]) -> Iterator[Marked]:
    require_head(checkpoint.plan, "span")
    for pair in pairs:
        check_text(pair.first, "The question")
        check_text(pair.second, "The passage")
    splits = Splits(checkpoint, pairs)
    return (mark(checkpoint, engine, slide(split, window_of(checkpoint), split.parts[1])) for split in splits)


def mark(checkpoint: Checkpoint, engine: Engine, text: Windowed) -> Marked:
    rows = list(logits_of(checkpoint, engine, text.windows))
    logits = text.stitched(rows)
    logits[0] = min((x[0] for x in rows), key=sum)  # it is nowhere only if every window says so
    return Marked(text.whole.text, text.whole.offsets, logits)


def best_answers(passages: Sequence[Marked], top: int) -> list[tuple[int, Answer]]:
    """Of all these passages together, each with its passage's number. An answer is made of whole words."""
    found, scored = [], [min((one.logits[0] for one in passages), key=sum)[None]]
    for number, one in enumerate(passages):
        check_finite(one.logits, "logits")
        words = [word for word in group_words(one.text, one.offsets) if word.start >= one.passage_start]
        if not words:
            continue
        scored.append(np.array([one.logits[word.tokens].max(axis=0) for word in words]))  # [words, 2]
        starts, ends = scored[-1].T
        later_ends = sliding_window_view(np.pad(ends, (0, _MOST_WORDS - 1), constant_values=-np.inf), _MOST_WORDS)
        sums = (starts[:, None] + later_ends).ravel()  # [words · lengths]
        for at in best(sums, top).tolist():
            if (last := sum(divmod(at, _MOST_WORDS))) < len(words):
                found.append((float(sums[at]), number, words[at // _MOST_WORDS].start, words[last].end))
    total = np.logaddexp.reduce(np.concatenate(scored), dtype=np.float64).sum()  # both softmaxes' denominators
    answers = []
    for logit, number, start, end in sorted(found, key=lambda one: -one[0])[:top]:
        text, shift = passages[number].text, passages[number].passage_start
        answers.append((number, Answer(text[start:end], start - shift, end - shift, float(np.exp(logit - total)))))
    return answers
