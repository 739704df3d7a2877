"""Any number of labels for a whole text. Each is a yes or a no of its own, by a sigmoid."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.data.records import Record
from glassformer.decoding.scores import sigmoid
from glassformer.model import Model
from glassformer.nn.taps import Taps
from glassformer.nn.transformer import Transformer
from glassformer.tasks.labels import Label
from glassformer.training.loop.examples import Batch, Example, Loss, numbers
from glassformer.training.objectives.classify import Classify
from glassformer.training.objectives.objective import Scores, Verdict, predictions


class MultiLabel(Classify):
    judged_by = ("f1",)

    def own_loss(self) -> Loss:
        return _summed_loss

    def answered(self, example: Example, record: Record) -> Example:
        return replace(example, labels=numbers([*map(self.number, record.all_labels)]))

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """There is a verdict for each label that a text has or is given. `accuracy` asks for all to be right."""
        records, names = list(records), self.plan.head.labels
        losses, verdicts, right = [], [], 0
        for record, (example, (logits,)) in zip(records, predictions(model, self.examples(records)), strict=True):
            assert example.labels is not None
            has = np.isin(np.arange(len(names)), example.labels)
            is_given = logits > 0
            losses.append(np.logaddexp(0, np.where(has, -logits, logits)).mean())
            right += np.array_equal(has, is_given)
            sureness = sigmoid(np.abs(logits))
            for at in np.flatnonzero(has | is_given):
                expected, given = (names[at] if side[at] else "" for side in (has, is_given))
                verdicts.append(Verdict(record, expected, given, float(sureness[at])))
        hits = Counter(one.given for one in verdicts if one.given == one.expected)
        mentions = Counter(label for one in verdicts for label in (one.expected, one.given) if label)
        commonest = max(Counter(frozenset(record.all_labels) for record in records).values())
        return {
            "loss": fmean(losses),
            "f1": 200 * hits.total() / max(mentions.total(), 1),
            "macro_f1": fmean([200 * hits[label] / count for label, count in mentions.items()] or [0]),
            "accuracy": 100 * right / len(records),
            "baseline": 100 * commonest / len(records),
        }, verdicts

    def shown(self, ranked: list[Label]) -> str:
        return ", ".join(f"{one.label} {one.score:.2f}" for one in ranked if one.score > 0.5) or "(none)"


def _summed_loss(network: Transformer, batch: Batch, taps: Taps) -> Tensor:
    """Binary cross-entropy, as the mean over a text's labels."""
    assert batch.labels is not None
    logits = batch.logits(network, taps).float()  # [B, labels]
    has = (batch.labels[..., None] == torch.arange(logits.shape[1], device=logits.device)).any(dim=1)
    return F.binary_cross_entropy_with_logits(logits, has.float(), reduction="sum") / logits.shape[1]
