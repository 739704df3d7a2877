"""One vector for a text."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.sentence_settings import Role
from glassformer.decoding.scores import check_finite
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError
from glassformer.tasks.inputs import segments_of
from glassformer.tasks.lists import Text
from glassformer.tasks.windows import Windowed, all_windows, windowed_batches
from glassformer.text.tokenizer import Tokens

EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"

# [tokens, width], and the position of the first of them -> [width]
_POOLING: dict[str, Callable[[Floats, int], Floats]] = {
    "cls": lambda x, _: x[0],
    "lasttoken": lambda x, _: x[-1],
    "max": lambda x, _: x.max(axis=0),
    "mean": lambda x, _: x.mean(axis=0),
    "mean_sqrt_len_tokens": lambda x, _: x.sum(axis=0) / len(x) ** 0.5,
    "weightedmean": lambda x, first: np.average(x, axis=0, weights=first + np.arange(1, len(x) + 1)),
}


def embed(
    checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], role: Role = "text", long: str | None = None
) -> Floats:
    """[texts, width]. With no word on `long` texts, a checkpoint that states a length reads them in windows."""
    settings = checkpoint.sentence
    long = long or ("windows" if settings.max_tokens else "refuse")
    pooled = np.empty((len(texts), checkpoint.plan.width * len(settings.pooling)), np.float32)
    for row, (text, vectors) in enumerate(window_vectors(checkpoint, engine, texts, role, long)):
        pooled[row] = text.mean(vectors)
    return unit_length(pooled) if settings.normalize else pooled


def window_vectors(
    checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], role: Role, long: str
) -> Iterator[tuple[Windowed, list[Floats]]]:
    """Each text, with a vector for each of its windows."""
    settings = checkpoint.sentence
    if is_reranker(checkpoint):
        raise GlassformerError(
            "This model gives one score, as a reranker (a cross-encoder) does for a query and a passage together. "
            f"Its vectors mean nothing by themselves. To embed, use a model such as {EXAMPLE}."
        )
    if settings.unsupported:
        raise GlassformerError(
            f"This checkpoint's embeddings need {settings.unsupported[0]}, which is not implemented. "
            f"Choose another, such as {EXAMPLE}."
        )
    prompt, tokenizer = settings.prompts.get(role, ""), checkpoint.tokenizers.source
    left_out = len(tokenizer.ids(prompt)) - len(tokenizer.frame[1]) if prompt and not settings.pools_prompt else 0
    firsts = (0 if isinstance(text, Tokens) else left_out for text in texts)
    for batch in windowed_batches(checkpoint, texts, long, settings.max_tokens, prompt):
        windows = all_windows(batch)
        vectors = engine.vectors([one.ids for one in windows], segments_of(windows))
        for text in batch:
            first = next(firsts)
            pooled = [_pooled(settings.pooling, x, first) for x in text.take(vectors)]
            check_finite(np.array(pooled), "vectors")
            yield text, pooled


def _pooled(modes: Sequence[str], vectors: Floats, first: int) -> Floats:
    first = min(first, len(vectors) - 1)
    return np.concatenate([_POOLING[mode](vectors[first:], first) for mode in modes])


def is_reranker(checkpoint: Checkpoint) -> bool:
    head = checkpoint.plan.head
    return head.kind == "sentence-label" and head.outputs == 1 and not checkpoint.sentence.is_stated


def unit_length(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
