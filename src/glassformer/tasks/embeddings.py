"""One vector for a text, and search by meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.sentence_settings import Role
from glassformer.decoding.scores import best, check_finite
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError, check_count, log
from glassformer.tasks.inputs import check_text, split_texts
from glassformer.tasks.lists import Text
from glassformer.text.tokenizer import Tokens

_EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"

# [tokens, width], and the position of the first of them -> [width]
_POOLING: dict[str, Callable[[Floats, int], Floats]] = {
    "cls": lambda x, _: x[0],
    "lasttoken": lambda x, _: x[-1],
    "max": lambda x, _: x.max(axis=0),
    "mean": lambda x, _: x.mean(axis=0),
    "mean_sqrt_len_tokens": lambda x, _: x.sum(axis=0) / len(x) ** 0.5,
    "weightedmean": lambda x, first: np.average(x, axis=0, weights=first + np.arange(1, len(x) + 1)),
}


@dataclass(frozen=True)
class Match:
    index: int
    text: Text  # as it was given
    score: float


def embed(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], role: Role = "text") -> Floats:
    """[texts, width]"""
    settings = checkpoint.sentence
    if gives_one_score(checkpoint):
        raise GlassformerError(
            "This model gives one score, as a reranker (a cross-encoder) does for a query and a passage together. "
            f"Its vectors mean nothing by themselves. To embed or search, use a model such as {_EXAMPLE}."
        )
    if settings.unsupported:
        raise GlassformerError(
            f"This checkpoint's embeddings need {settings.unsupported[0]}, which is not implemented. "
            f"Choose another, such as {_EXAMPLE}."
        )
    prompt, tokenizer = settings.prompts.get(role, ""), checkpoint.tokenizers.source
    splits = split_texts(checkpoint, texts, whole_after=prompt, cut_to=settings.max_tokens)
    left_out = len(tokenizer.ids(prompt)) - len(tokenizer.frame[1]) if prompt and not settings.pools_prompt else 0
    pooled = np.empty((len(texts), checkpoint.plan.width * len(settings.pooling)), np.float32)
    for row, text, vectors in zip(pooled, texts, engine.vectors([split.ids for split in splits]), strict=True):
        first = 0 if isinstance(text, Tokens) else min(left_out, len(vectors) - 1)
        row[:] = np.concatenate([_POOLING[mode](vectors[first:], first) for mode in settings.pooling])
    check_finite(pooled, "vectors")
    return _unit_length(pooled) if settings.normalize else pooled


def search(checkpoint: Checkpoint, engine: Engine, query: Text, texts: Sequence[Text], top: int) -> list[Match]:
    """The score is the cosine of the angle between two vectors."""
    check_count("top", top)
    if not texts:
        raise GlassformerError("There is nothing to search in. Give a list of one text or more.")
    query = query if isinstance(query, Tokens) else check_text(query, "The query")
    (asked,) = _unit_length(embed(checkpoint, engine, [query], "query"))
    if not checkpoint.sentence.is_stated:
        log.warning("This model was not made for search, so the order is a rough one. Try %s.", _EXAMPLE)
    scores = (_unit_length(embed(checkpoint, engine, texts, "document")) * asked).sum(axis=1)
    return [Match(index, texts[index], float(scores[index])) for index in best(scores, top).tolist()]


def gives_one_score(checkpoint: Checkpoint) -> bool:
    head = checkpoint.plan.head
    return head.kind == "sentence-label" and head.outputs == 1 and not checkpoint.sentence.is_stated


def _unit_length(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
