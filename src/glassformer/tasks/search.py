"""Search by meaning. Vectors are quick to compare; a reranker reads the query with each text, and judges better."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.scores import best, check_finite, sigmoid
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError, check_count, log
from glassformer.tasks.embeddings import EXAMPLE, embed, is_reranker, unit_length, window_vectors
from glassformer.tasks.inputs import check_text, describe, name_text
from glassformer.tasks.lists import Text
from glassformer.tasks.windows import window_logits
from glassformer.text.pairs import Pair
from glassformer.text.tokenizer import Tokens

CANDIDATES = 20  # that a reranker reads, unless more are to be shown


@dataclass(frozen=True)
class Match:
    index: int
    text: Text  # as it was given
    score: float


def search(checkpoint: Checkpoint, engine: Engine, query: Text, texts: Sequence[Text], top: int) -> list[Match]:
    """The score is the cosine of the angle between two vectors, or else a reranker's.

    A text that is longer than the model takes scores as its best window.
    """
    check_count("top", top)
    if not texts:
        raise GlassformerError("There is nothing to search in. Give a list of one text or more.")
    if is_reranker(checkpoint):
        return reranked(checkpoint, engine, query, [Match(index, text, 0) for index, text in enumerate(texts)], top)
    asked = query_vector(checkpoint, engine, query)
    read = window_vectors(checkpoint, engine, texts, "document", "windows")
    scores = np.array([(unit_length(np.array(vectors)) * asked).sum(axis=1).max() for _, vectors in read])
    return [Match(index, texts[index], float(scores[index])) for index in best(scores, top).tolist()]


def query_vector(checkpoint: Checkpoint, engine: Engine, query: Text) -> Floats:
    query = query if isinstance(query, Tokens) else check_text(query, "The query")
    (vector,) = unit_length(embed(checkpoint, engine, [query], "query"))
    warn_if_not_for_search(checkpoint)
    return vector


def warn_if_not_for_search(checkpoint: Checkpoint) -> None:
    if not checkpoint.sentence.is_stated:
        log.warning("This model was not made for search, so the order is a rough one. Try %s.", EXAMPLE)


def check_reranker(checkpoint: Checkpoint) -> None:
    if not is_reranker(checkpoint):
        raise GlassformerError(
            f"A reranker gives one score for two texts, and this model is {describe(checkpoint.plan)}. "
            "Use one such as cross-encoder/ms-marco-MiniLM-L6-v2."
        )


def reranked(checkpoint: Checkpoint, engine: Engine, query: Text, matches: Sequence[Match], top: int) -> list[Match]:
    """Scores go through a sigmoid unless the checkpoint says not, as in sentence-transformers."""
    check_reranker(checkpoint)
    query, texts = check_text(query, "The query"), [one.text for one in matches]
    pairs = [Pair(query, check_text(text, name_text(texts, index))) for index, text in enumerate(texts)]
    logits = np.array([np.max(rows) for _, rows in window_logits(checkpoint, engine, pairs, "windows")])
    check_finite(logits, "logits")
    settings = checkpoint.config.get("sentence_transformers") or {}
    stated = settings.get("activation_fn") or checkpoint.config.get("sbert_ce_default_activation_function")
    scores = logits if str(checkpoint.sentence.activation or stated).endswith("Identity") else sigmoid(logits)
    return [replace(matches[index], score=float(scores[index])) for index in best(logits, top).tolist()]
