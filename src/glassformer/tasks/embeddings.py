"""One vector for a text, and search by meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.scores import best
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError, check_count
from glassformer.tasks.inputs import check_text, split_texts
from glassformer.tasks.lists import Text
from glassformer.text.tokenizer import Tokens

# [tokens, width] -> [width]
_POOLING: dict[str, Callable[[Floats], Floats]] = {
    "cls": lambda x: x[0],
    "lasttoken": lambda x: x[-1],
    "max": lambda x: x.max(axis=0),
    "mean": lambda x: x.mean(axis=0),
    "mean_sqrt_len_tokens": lambda x: x.sum(axis=0) / len(x) ** 0.5,
    "weightedmean": lambda x: np.average(x, axis=0, weights=np.arange(1, len(x) + 1)),
}


@dataclass(frozen=True)
class Match:
    index: int
    text: Text  # as it was given
    score: float


def embed(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text]) -> Floats:
    """[texts, width]"""
    settings = checkpoint.sentence
    if settings.unsupported:
        raise GlassformerError(
            f"This checkpoint's embeddings need {settings.unsupported[0]}, which is not implemented. "
            "Choose another, such as sentence-transformers/all-MiniLM-L6-v2."
        )
    if settings.prompt:
        texts = [text if isinstance(text, Tokens) else settings.prompt + check_text(text) for text in texts]
    inputs = [split.ids for split in split_texts(checkpoint, texts, cut_to=settings.max_tokens)]
    pooled = np.empty((len(texts), checkpoint.plan.width * len(settings.pooling)), np.float32)
    for row, vectors in zip(pooled, engine.vectors(inputs), strict=True):
        row[:] = np.concatenate([_POOLING[mode](vectors) for mode in settings.pooling])
    return _unit_length(pooled) if settings.normalize else pooled


def search(checkpoint: Checkpoint, engine: Engine, query: Text, texts: Sequence[Text], top: int) -> list[Match]:
    """The score is the cosine of the angle between two vectors."""
    check_count("top", top)
    if not texts:
        raise GlassformerError("There is nothing to search in. Give a list of one text or more.")
    (asked,) = _unit_length(
        embed(checkpoint, engine, [query if isinstance(query, Tokens) else check_text(query, "The query")])
    )
    scores = (_unit_length(embed(checkpoint, engine, texts)) * asked).sum(axis=1)
    return [Match(index, texts[index], float(scores[index])) for index in best(scores, top).tolist()]


def _unit_length(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
