"""Labels for a whole text, and for the names in it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.scores import best, softmax
from glassformer.engine import Engine, Floats
from glassformer.tasks.inputs import require_head, split_texts, text_ids
from glassformer.text.tokenizer import Span
from glassformer.text.words import group_words

# B begins an entity, I or M is inside, E or L ends it, S or U is all of it.
_TAG = re.compile(r"(?:([BIMELSU])[-_])?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Label:
    label: str
    score: float


@dataclass(frozen=True)
class Entity:
    text: str
    label: str
    start: int
    end: int
    score: float


def classify(checkpoint: Checkpoint, engine: Engine, texts: Sequence[str]) -> list[list[Label]]:
    require_head(checkpoint.spec, "sentence-label")
    return [rank_labels(checkpoint, logits[0]) for logits in engine.logits(text_ids(checkpoint, texts))]


def rank_labels(checkpoint: Checkpoint, logits: Floats) -> list[Label]:
    names, problem = checkpoint.spec.labels, checkpoint.config.get("problem_type")
    if problem == "regression":
        scores = logits
    elif problem == "multi_label_classification" or len(names) == 1:
        scores = np.exp(-np.logaddexp(0, -logits))  # each label on its own: a sigmoid
    else:
        scores = softmax(logits)
    return [Label(names[index], float(scores[index])) for index in best(scores, len(names))]


def entities(checkpoint: Checkpoint, engine: Engine, texts: Sequence[str]) -> list[list[Entity]]:
    require_head(checkpoint.spec, "token-label")
    splits = split_texts(checkpoint, texts)
    logits = engine.logits([ids for ids, _ in splits])
    return [
        list(join_tags(text, offsets, softmax(rows), checkpoint.spec.labels))
        for text, (_, offsets), rows in zip(texts, splits, logits, strict=True)
    ]


def join_tags(text: str, offsets: Sequence[Span], probabilities: Floats, tags: Sequence[str]) -> Iterator[Entity]:
    """A word takes the tag of its first token, as in training. An entity's score is its words' mean."""
    runs: list[tuple[str, list[Span], list[float]]] = []
    is_open = False
    for word in group_words(text, offsets):
        row = probabilities[word.tokens[0]]
        place, label = _TAG.findall(tags[int(row.argmax())])[0]
        if label == "O":
            is_open = False
            continue
        if not is_open or place in ("B", "S", "U") or label != runs[-1][0]:
            runs.append((label, [], []))
        runs[-1][1].append((word.start, word.end))
        runs[-1][2].append(float(row.max()))
        is_open = place not in ("E", "L", "S", "U")
    for label, spans, scores in runs:
        start, end = spans[0][0], spans[-1][1]
        yield Entity(text[start:end], label, start, end, fmean(scores))
