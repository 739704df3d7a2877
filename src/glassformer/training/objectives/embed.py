"""One vector for a text, such that texts which are alike get vectors that point the same way."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.sentence_settings import Role
from glassformer.data.records import Record
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.nn.transformer import Transformer
from glassformer.text.tokenizer import Tokens
from glassformer.training.loop.examples import Batch, Example, Loss, Numbers, numbers
from glassformer.training.objectives.objective import Objective, Scores, Verdict, chunks

_SHARPNESS = 20  # cosines lie close together, so they are multiplied by this before a softmax
_COMPARED = 32  # pairs at a time, for the validation loss


class Embed(Objective):
    head = "none"
    kinds = ("encoder",)
    judged_by = ("spearman", "recall")

    @staticmethod
    def usual_length(checkpoint: Checkpoint) -> int:
        return checkpoint.sentence.max_tokens or checkpoint.plan.context

    def own_loss(self) -> Loss:
        settings = self.checkpoint.sentence
        has_plain_prompts = settings.pools_prompt or not any(settings.prompts.values())
        if settings.pooling not in (("mean",), ("cls",)) or settings.unsupported or not has_plain_prompts:
            raise GlassformerError(
                "Only a model that takes the mean of all its tokens, or its first token, can learn embed. "
                "Start from another, such as google-bert/bert-base-chinese."
            )
        return partial(_summed_loss, settings.pooling == ("cls",))

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        for chunk in chunks(records):
            is_search = chunk[0].score is None
            firsts = self._read([one.text for one in chunk], "query" if is_search else "text")
            seconds = self._read([one.second for one in chunk], "document" if is_search else "text")
            for record, first, second in zip(chunk, firsts, seconds, strict=True):
                yield Example(second, numbers([0]), first, score=record.score)

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """With scores, how well cosines follow their order. Without, how often a text's own partner is the nearest."""
        examples = list(self.examples(records))
        sources = [one.source for one in examples if one.source is not None]
        (first, _), (second, same) = _vectors(model, sources), _vectors(model, [one.ids for one in examples])
        scores = None if examples[0].score is None else torch.tensor([one.score for one in examples])
        parts = [slice(at, at + _COMPARED) for at in range(0, len(examples), _COMPARED)]
        losses = [
            _ranking_loss(first[part], second[part], scores[part])
            if scores is not None
            else _matching_loss(first[part], second[part], same[part, None] == same[part])
            for part in parts
        ]
        found = {"loss": float(sum(losses)) / len(examples)}
        if scores is not None:
            return found | {"spearman": 100 * spearman((first * second).sum(dim=1).numpy(), scores.numpy())}, []
        nearest = torch.cat([(first[part] @ second.T).argmax(dim=1) for part in parts])
        return found | {"recall": 100 * (same[nearest] == same).double().mean().item()}, []

    def sample(self, model: Model, record: Record) -> str:
        first, second = (self.opening(text, min(30, self.length)) for text in (record.text, record.second))
        return f"{first} / {second} ▸ {model.search(first, [second])[0].score:.2f}"

    def _read(self, texts: list[str], role: Role) -> list[Numbers]:
        prompt = self.checkpoint.sentence.prompts.get(role, "")
        return [*map(self.framed, self.tokens(self.tokenizer, [prompt + text for text in texts]))]


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    """The correlation of their ranks. Equal values share their mean rank."""
    ranks = []
    for values in (x, y):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks.append((counts.cumsum() - (counts - 1) / 2)[places])
    return float(np.corrcoef(*ranks)[0, 1]) if all(np.ptp(one) for one in ranks) else 0.0


def _vectors(model: Model, texts: Sequence[Numbers]) -> tuple[Tensor, Tensor]:
    """[texts, W], of length 1, and a number for each text that its copies share."""
    distinct: dict[tuple[int, ...], int] = {}
    same = torch.tensor([distinct.setdefault(tuple(ids.tolist()), len(distinct)) for ids in texts])
    return F.normalize(model.embed([Tokens(list(ids)) for ids in distinct]), dim=1)[same], same


def _summed_loss(takes_first: bool, network: Transformer, batch: Batch, taps: Taps) -> Tensor:
    def vectors(ids: Tensor, real: Tensor | None, taps: Taps) -> Tensor:
        x = network(ids, real=real, taps=taps).float()  # [B, T, W]
        pooled = x[:, 0] if takes_first else (x if real is None else x * real[..., None]).sum(dim=1)
        return F.normalize(pooled, dim=1)  # so a sum does as well as a mean

    assert batch.source is not None
    first, second = vectors(batch.source, batch.source_real, taps), vectors(batch.ids, batch.real, NO_TAPS)
    if batch.scores is not None:
        return _ranking_loss(first, second, batch.scores)
    repeats = [(ids[:, None] == ids).all(dim=-1) for ids in (batch.source, batch.ids)]
    return _matching_loss(first, second, repeats[0] | repeats[1])


def _ranking_loss(first: Tensor, second: Tensor, scores: Tensor) -> Tensor:
    """CoSENT (Su, 2022): of any two pairs, the one with the higher score should have the higher cosine."""
    cosines = _SHARPNESS * (first * second).sum(dim=1)
    wrong_way = (cosines[None] - cosines[:, None])[scores[:, None] > scores[None]]
    return len(scores) * F.pad(wrong_way, (0, 1)).logsumexp(dim=0)


def _matching_loss(first: Tensor, second: Tensor, repeats: Tensor) -> Tensor:
    """Each first text is to pick its partner from the batch's second texts. One that `repeats` [B, B] is no rival."""
    own = torch.arange(len(first), device=first.device)
    logits = (_SHARPNESS * first @ second.T).masked_fill(repeats & (own[:, None] != own), -torch.inf)
    return F.cross_entropy(logits.float(), own, reduction="sum")
