"""Which words decided the answer: each word's Shapley value, in log-odds.

Start from no words, and add them in some order. A word's value is how much it raises the log-odds of the model's
answer as it joins, averaged over orders. Leaving one word out would miss two that back each other up, and a
probability near 1 hardly moves.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise, permutations
from typing import NamedTuple

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.scores import check_finite
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError
from glassformer.explain.answers import answer_positions
from glassformer.explain.cost import cost_of_run
from glassformer.tasks.inputs import segments_of
from glassformer.tasks.teacher_forcing import Reading, echoes, keeping
from glassformer.text.words import Word, whole_words

FEWEST_ORDERS, _MOST_ORDERS = 4, 32
_AFFORDABLE = 3e11  # multiplications: a few seconds on a laptop
_MOST_WORDS_FOR_ALL_ORDERS = 6

Present = frozenset[int]  # words, by their numbers


@dataclass(frozen=True)
class Attribution:
    text: str
    start: int
    end: int
    value: float  # above 0, the word speaks for the answer


class Shares(NamedTuple):
    words: list[Attribution]  # the greatest first
    unprompted: float | None  # the answer's probability given no words. None for a regression


def attribute(
    checkpoint: Checkpoint, engine: Engine, reading: Reading, check: Callable[[], None] = lambda: None
) -> Shares:
    """`check` is called between runs of the model, and may raise to end them."""
    answer, text = _Answer(checkpoint, engine, reading), next(iter(reading[0].values()))
    words = answer.words
    cost = len(words) * cost_of_run(checkpoint.plan, sum(len(one.ids) for one in reading[1].values())) / 2
    orders = list(_orders(len(words), int(np.clip(_AFFORDABLE / max(cost, 1), FEWEST_ORDERS, _MOST_ORDERS))))
    known: dict[Present, float] = {}
    values = np.zeros(len(words))
    for order in orders:
        growing = list(accumulate(order, lambda present, word: present | {word}, initial=Present()))
        new = [present for present in growing if present not in known]
        for present, log_odds in zip(new, answer.log_odds(new), strict=True):
            check()
            known[present] = log_odds
        values[order] += [known[after] - known[before] for before, after in pairwise(growing)]
    found = (
        Attribution(text[word.start : word.end], word.start, word.end, value)
        for word, value in zip(words, (values / len(orders)).tolist(), strict=True)
    )
    is_regression = checkpoint.config.get("problem_type") == "regression"
    unprompted = None if is_regression else float(np.exp(-np.logaddexp(0, -known[Present()])))
    return Shares(sorted(found, key=lambda one: -one.value), unprompted)


def _has_one_answer(checkpoint: Checkpoint, reading: Reading) -> bool:
    last = list(reading[1].values())[-1].ids
    return checkpoint.plan.head.kind not in ("token-label", "span") and bool(answer_positions(checkpoint, last))


def _orders(words: int, count: int) -> Iterator[list[int]]:
    """Each comes with its reverse, so that of any two words each is first equally often."""
    if words <= _MOST_WORDS_FOR_ALL_ORDERS:
        yield from map(list, permutations(range(words)))
        return
    chance = random.Random(0)
    for _ in range(count // 2):
        yield (order := chance.sample(range(words), words))
        yield order[::-1]


class _Answer:
    """What the model answers to the whole text: a label, a next token, a token for each blank, or its output."""

    def __init__(self, checkpoint: Checkpoint, engine: Engine, reading: Reading) -> None:
        if not _has_one_answer(checkpoint, reading):
            raise GlassformerError(
                "attribute needs one answer: a label, a next token, a translation, or a [MASK] to fill. "
                "For entities, a span or vectors, use word_effects."
            )
        self._checkpoint, self._engine = checkpoint, engine
        (text, *_), (tokens, *written) = reading[0].values(), reading[1].values()
        self._tokens, self._ids = reading[1], tokens.ids
        mask = checkpoint.tokenizers.source.mask_id if checkpoint.plan.head.kind == "masked-token" else None
        self.words: list[Word] = [one for one in whole_words(text, tokens.offsets) if self._ids[one.tokens[0]] != mask]
        self._word_of = {token: number for number, word in enumerate(self.words) for token in word.tokens}
        (logits,) = self._logits([Present(range(len(self.words)))])
        self._chosen = logits.argmax(axis=1)  # [positions]
        if written and not echoes(checkpoint):  # beams need not have written the likeliest
            self._chosen[:-1] = written[0].ids[1:]

    def log_odds(self, texts: list[Present]) -> Iterator[float]:
        """log(p / (1 - p)), where p is the answer's probability given only these words."""
        stands_alone = self._checkpoint.config.get("problem_type") in ("regression", "multi_label_classification")
        for logits in self._logits(texts):
            check_finite(logits, "logits")
            others, chosen = logits.astype(np.float64), (np.arange(len(logits)), self._chosen)
            each = others[chosen]  # [positions]. A score that has a sigmoid is log-odds already
            if not stands_alone and logits.shape[1] > 1:
                others[chosen] = -np.inf
                top = others.max(axis=1)
                each -= top + np.log(np.exp(others - top[:, None]).sum(axis=1))
            log_p = -np.logaddexp(0, -each).sum()  # that every position is right
            yield float(each[0] if len(each) == 1 else log_p - np.log(-np.expm1(log_p)))

    def _logits(self, texts: list[Present]) -> Iterator[Floats]:
        """[positions, outputs] for each."""
        everything, stacks = range(len(self._ids)), self._checkpoint.plan.stacks
        kept = ([at for at in everything if at not in self._word_of or self._word_of[at] in one] for one in texts)
        read = [keeping(self._checkpoint, self._tokens, positions) for positions in kept]
        sources, *targets = ([tokens[stack] for tokens in read] for stack in stacks)
        inputs, segments = [one.ids for one in sources], segments_of(sources)
        if targets:
            return self._engine.logits(inputs, [one.ids for one in targets[0]])
        pools = self._checkpoint.plan.head.pooling
        at = None if pools else [answer_positions(self._checkpoint, ids) for ids in inputs]
        return self._engine.logits(inputs, None, at, segments)
