"""Preferences, by DPO (Rafailov and others, 2023): of two replies, the chosen one should gain on the rejected one.

    margin = log p(chosen) - log p(rejected)
    loss   = -log sigmoid(beta · (margin - the reference's margin))

The reference is the model as the run found it. Its margins are taken once, beforehand, so no second model is kept.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.data.records import Record
from glassformer.errors import GlassformerError
from glassformer.model import Model, load
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.nn.transformer import Transformer
from glassformer.progress import Progress
from glassformer.text.chat_template import Message, TemplateRefusal
from glassformer.text.tools import Tool
from glassformer.training.loop.examples import NO_ANSWER, Batch, Example, Loss, numbers
from glassformer.training.objectives.chat import Chat
from glassformer.training.objectives.objective import LossMeter, Scores, Verdict, predictions
from glassformer.training.recipe import USUAL_BETA

Margins = dict[str, float]  # by a digest of the pair's tokens


class Prefer(Chat):
    def __init__(self, checkpoint: Checkpoint, length: int, each_line: bool = False) -> None:
        super().__init__(checkpoint, length, each_line)
        self.beta, self.reference = USUAL_BETA, Margins()

    def own_loss(self) -> Loss:
        return partial(summed_loss, self.beta)

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        for record in records:
            try:
                chosen, rejected = (self._last_reply(side, record.tools) for side in (record.messages, record.rejected))
            except TemplateRefusal:
                self.notes["pairs left out, for the chat template refuses their roles or order"] += 1
                continue
            pair = replace(self._cut(chosen), rejected=self._cut(rejected))
            if np.array_equal(pair.answers, self._cut(rejected).answers):
                self.notes[f"pairs left out, whose replies do not differ within {self.length} tokens"] += 1
                continue
            if max(len(chosen.ids), len(rejected.ids)) > self.length:
                self.notes[f"pairs cut to {self.length} tokens"] += 1
            yield replace(pair, score=self.reference.get(_digest(pair)))

    def margins(self, model: Model, records: Iterable[Record], shown: bool = False) -> Margins:
        pairs, found = list(self.examples(records)), Margins()
        with Progress(shown) as progress:
            for pair, margin in zip(pairs, _margins(model, pairs), strict=True):
                found[_digest(pair)] = margin
                progress.advance(len(found) / len(pairs), f"the reference: {len(found):,} of {len(pairs):,} pairs")
        return found

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """`preferred`: how often the chosen reply has gained on the other. `likelier`: how often it is ahead."""
        pairs = list(self.examples(records))
        margins = np.array([*_margins(model, pairs)])
        gains, meter = margins - [pair.score for pair in pairs], LossMeter()
        meter.total, meter.count = float(np.logaddexp(0, -self.beta * gains).sum()), len(pairs)
        return {"loss": meter.mean, "preferred": _share_above_0(gains), "likelier": _share_above_0(margins)}, []

    def _last_reply(self, messages: tuple[Message, ...], tools: tuple[Tool, ...]) -> Example:
        asked, written, _ = self.exchange(messages[:-1], messages[-1], tools)
        return Example(numbers((asked + written)[:-1]), numbers(([NO_ANSWER] * len(asked) + written)[1:]))


def load_reference(name: str, fingerprint: str, **options: Any) -> Model:
    reference = load(name, **options)
    if reference.checkpoint.fingerprint != fingerprint:
        raise GlassformerError(
            f"{name} has changed since training began with it. Bring it back or, for evaluate, give --reference."
        )
    return reference


def summed_loss(beta: float, network: Transformer, batch: Batch, taps: Taps) -> Tensor:
    assert batch.rejected is not None and batch.scores is not None
    margins = _log_probabilities(network, batch, taps) - _log_probabilities(network, batch.rejected, NO_TAPS)
    return -F.logsigmoid(beta * (margins - batch.scores.float())).sum()


def _log_probabilities(network: Transformer, batch: Batch, taps: Taps) -> Tensor:
    """[B]: of each whole reply."""
    each = -F.cross_entropy(batch.logits(network, taps).float(), batch.answers, reduction="none")  # [N]
    asked = torch.arange(len(each), device=each.device) if batch.asked is None else batch.asked
    return each.new_zeros(len(batch.ids)).index_add(0, asked // batch.ids.shape[1], each)


def _margins(model: Model, pairs: list[Example]) -> Iterator[float]:
    for pair in pairs:
        meters = LossMeter(), LossMeter()
        for meter, (reply, logits) in zip(meters, predictions(model, filter(None, (pair, pair.rejected))), strict=True):
            meter.add(reply, logits)
        yield meters[1].total - meters[0].total


def _share_above_0(values: np.ndarray) -> float:
    """A tie counts half."""
    return 50 * float(np.sign(values).mean() + 1)


def _digest(pair: Example) -> str:
    replies = filter(None, (pair, pair.rejected))
    parts = chain.from_iterable((one.ids.tolist(), one.answers.tolist()) for one in replies)
    return hashlib.sha256(str([*parts]).encode()).hexdigest()[:24]
