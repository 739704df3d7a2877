"""One vector for a text, such that texts which are alike get vectors that point the same way."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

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
from glassformer.training.objectives.correlation import spearman
from glassformer.training.objectives.objective import Objective, Scores, Verdict, chunks

_SHARPNESS = 20  # cosines lie close together, so they are multiplied by this before a softmax
_COMPARED = 32  # pairs at a time, for the validation loss
_MOST_NEGATIVES = 7  # in one example. A pair with more makes several examples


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
                for group in [*chunks(record.negatives, _MOST_NEGATIVES)] or [[]]:
                    negatives = tuple(self._read(group, "document")) if group else ()
                    yield Example(second, numbers([0]), first, score=record.score, negatives=negatives)

    def judge(self, model: Model, records: Iterable[Record]) -> tuple[Scores, list[Verdict]]:
        """With scores, how well cosines follow their order. Without, how often the nearest text is a partner."""
        examples = list(self.examples(records))
        first, queries = _vectors(model, [one.source for one in examples if one.source is not None])
        negatives = [ids for one in examples for ids in one.negatives]
        second, texts = _vectors(model, [one.ids for one in examples] + negatives)
        parts = torch.arange(len(examples)).split(_COMPARED)
        if examples[0].score is not None:
            scores = torch.tensor([one.score for one in examples])
            loss = sum(_ranking_loss(first[part], second[part], scores[part]) for part in parts)
            cosines = (first * second).sum(dim=1)
            correlation = spearman(cosines.numpy(), scores.numpy())
            return {"loss": float(loss) / len(examples), "spearman": 100 * correlation}, []
        owners = torch.tensor([*range(len(examples)), *(at for at, one in enumerate(examples) for _ in one.negatives)])
        total, nearest = 0.0, []
        for part in parts:
            own = torch.isin(owners, part)
            total += _matching_loss(first[part], second[own], queries[part], texts[own]).item()
            nearest += texts[(first[part] @ second.T).argmax(dim=1)].tolist()
        partners = {*zip(queries.tolist(), texts.tolist(), strict=False)}
        found = sum(pair in partners for pair in zip(queries.tolist(), nearest, strict=True))
        return {"loss": total / len(examples), "recall": 100 * found / len(examples)}, []

    def sample(self, model: Model, record: Record) -> str:
        first, second = (self.opening(text, min(30, self.length)) for text in (record.text, record.second))
        return f"{first} / {second} ▸ {model.search(first, [second])[0].score:.2f}"

    def _read(self, texts: list[str], role: Role) -> list[Numbers]:
        prompt = self.checkpoint.sentence.prompts.get(role, "")
        return [*map(self.framed, self.tokens(self.tokenizer, [prompt + text for text in texts]))]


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
    queries, texts = (ids.unique(dim=0, return_inverse=True)[1] for ids in (batch.source, batch.ids))
    return _matching_loss(first, second, queries, texts)


def _ranking_loss(first: Tensor, second: Tensor, scores: Tensor) -> Tensor:
    """CoSENT (Su, 2022): of any two pairs, the one with the higher score should have the higher cosine."""
    cosines = _SHARPNESS * (first * second).sum(dim=1)
    wrong_way = (cosines[None] - cosines[:, None])[scores[:, None] > scores[None]]
    return len(scores) * F.pad(wrong_way, (0, 1)).logsumexp(dim=0)


def _matching_loss(first: Tensor, second: Tensor, queries: Tensor, texts: Tensor) -> Tensor:
    """Each first text [B, W] is to pick its partner from the second texts [B + N, W], of which N are negatives.

    `queries` [B] and `texts` [B + N] number them, and copies share a number. A query's other partners are no rivals.
    """
    own = torch.arange(len(first), device=first.device)
    is_partner = (queries[:, None] == queries).float() @ (texts[own, None] == texts).float() > 0  # [B, B + N]
    is_partner[own, own] = False
    logits = (_SHARPNESS * first @ second.T).masked_fill(is_partner, -torch.inf)
    return F.cross_entropy(logits.float(), own, reduction="sum")
