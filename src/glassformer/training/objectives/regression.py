"""One number for a whole text.

The network learns (target - centre) / spread, so prices are as easy as marks out of 5. The output layer of the saved
model is multiplied back, and gives the file's own units in any program.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.checkpoints.arrays import as_tensors
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.data.records import Record
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.nn.taps import Taps
from glassformer.nn.transformer import Transformer
from glassformer.tasks.labels import Label
from glassformer.training.loop.examples import Batch, Example, Loss
from glassformer.training.objectives.classify import Classify
from glassformer.training.objectives.correlation import pearson, spearman
from glassformer.training.objectives.objective import Scores, Verdict, predictions

TARGET_SCALE = "target_scale"  # the key, in a config, of the centre and the spread
_MOST_OFFSET = 20  # standard deviations from 0. Farther out, a head with no bias does no better than a guess


class Regression(Classify):
    judged_by = ()

    def __init__(self, checkpoint: Checkpoint, length: int, each_line: bool = False) -> None:
        super().__init__(checkpoint, length, each_line)
        if (outputs := len(self.plan.head.labels)) > 1:
            raise GlassformerError(f"This model gives {outputs} numbers for a text, and only one can be scored.")
        self.centre, self.spread = checkpoint.config.get(TARGET_SCALE, (0.0, 1.0))
        self.is_learning = False  # and so gives standardised numbers

    def own_loss(self) -> Loss:
        return partial(_summed_loss, self.centre, self.spread)

    def answered(self, example: Example, record: Record) -> Example:
        return replace(example, score=record.score)

    def as_saved(self, checkpoint: Checkpoint) -> Checkpoint:
        return _rescaled(checkpoint, self.spread, self.centre)

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """The `baseline` is the mean absolute error of always giving the median."""
        records = list(records)
        wanted = np.array([record.score for record in records], np.float64)
        given = np.array([self._in_units(logits.item()) for _, logits in predictions(model, self.examples(records))])
        errors = np.abs(given - wanted)
        scores = {
            "loss": _huber(torch.from_numpy(errors / self.spread)).item() / len(records),
            "mae": float(errors.mean()),
            "rmse": float(np.sqrt(np.square(errors).mean())),
            "baseline": float(np.abs(wanted - np.median(wanted)).mean()),
            "pearson": 100 * pearson(given, wanted),
            "spearman": 100 * spearman(given, wanted),
        }
        return scores, [*map(Verdict, records, wanted.tolist(), given.tolist(), errors.tolist())]

    def shown(self, ranked: list[Label]) -> str:
        return short_number(self._in_units(ranked[0].score))

    def _in_units(self, output: float) -> float:
        return output * self.spread + self.centre if self.is_learning else output


def short_number(value: float) -> str:
    """Of any size, for a person to read."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def target_scale(records: Iterable[Record], checkpoint: Checkpoint) -> tuple[float, float]:
    """The centre and the spread. A decoder's head has no bias that could put a centre back, so that is 0."""
    targets = np.array([record.score for record in records], np.float64)
    if not np.ptp(targets):
        raise GlassformerError("Every text has the same score, so there is nothing to learn. Check --label-column.")
    if not 1e-20 < np.abs(targets).max() < 1e30:
        raise GlassformerError("The scores are too large or too small for a model's weights. Give them in other units.")
    output = checkpoint.plan.head.output
    centre = float(targets.mean()) if output and output.bias else 0.0
    if abs(targets.mean() - centre) > _MOST_OFFSET * targets.std():
        raise GlassformerError(
            f"The scores all lie near {targets.mean():.6g}, and this model's head has no bias to learn that with. "
            "Start from an encoder, such as google-bert/bert-base-chinese, or subtract that number from each score."
        )
    return centre, float(np.sqrt(np.square(targets - centre).mean()))


def standardised(checkpoint: Checkpoint) -> Checkpoint:
    """A saved regression, as it was while it learned. It can then go on in any other units."""
    centre, spread = checkpoint.config[TARGET_SCALE]
    return _rescaled(checkpoint, 1 / spread, -centre / spread)


def _rescaled(checkpoint: Checkpoint, factor: float, shift: float) -> Checkpoint:
    stored = dict(as_tensors(checkpoint.stored))
    for name, added in (("head.output.weight", 0.0), ("head.output.bias", shift)):
        if name in stored:
            stored[name] = (stored[name].double() * factor + added).float()
    return replace(checkpoint, stored=stored)


def _summed_loss(centre: float, spread: float, network: Transformer, batch: Batch, taps: Taps) -> Tensor:
    assert batch.scores is not None
    return _huber(batch.logits(network, taps).float()[:, 0] - ((batch.scores - centre) / spread).float())


def _huber(errors: Tensor) -> Tensor:
    """Half the square of a small error. A large one counts only by its size, so one mistyped price cannot rule."""
    return F.huber_loss(errors, torch.zeros_like(errors), reduction="sum")
