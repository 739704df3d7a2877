"""Labels for a whole text, and for the names in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import CROSS_ENCODER_KEYS
from glassformer.decoding.scores import best, highest, softmax
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError, log
from glassformer.tasks.inputs import require_head, split_texts, text_ids
from glassformer.tasks.lists import Text
from glassformer.text.tags import BEGINS_WITH_B, best_tags, tag_runs
from glassformer.text.tokenizer import Span
from glassformer.text.words import group_words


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


def classify(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text]) -> list[list[Label]]:
    require_head(checkpoint.plan, "sentence-label")
    labels = [label.lower() for label in checkpoint.plan.head.labels]
    if len(labels) == 1 and any(key in checkpoint.config for key in CROSS_ENCODER_KEYS):
        raise GlassformerError(
            "This model is a reranker (a cross-encoder): it scores a query and a passage together, and pairs of texts "
            "are not implemented. Use a classifier of single texts."
        )
    if "entailment" in labels:
        log.warning("Models with these labels compare two texts, and this one is given a single text.")
    return [rank_labels(checkpoint, logits[0]) for logits in engine.logits(text_ids(checkpoint, texts))]


def rank_labels(checkpoint: Checkpoint, logits: Floats) -> list[Label]:
    names, problem = checkpoint.plan.head.labels, checkpoint.config.get("problem_type")
    highest(logits)  # refuses NaN
    if problem == "regression":
        scores = logits
    elif problem == "multi_label_classification" or len(names) == 1:
        scores = np.exp(-np.logaddexp(0, -logits))  # each label on its own: a sigmoid
    else:
        scores = softmax(logits)
    return [Label(names[index], float(scores[index])) for index in best(scores, len(names))]


def entities(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text]) -> list[list[Entity]]:
    require_head(checkpoint.plan, "token-label")
    splits = split_texts(checkpoint, texts)
    logits = engine.logits([split.ids for split in splits])
    return [[*join_tags(checkpoint, one.text, one.offsets, rows)] for one, rows in zip(splits, logits, strict=True)]


def choose_tags(checkpoint: Checkpoint, logits: Floats) -> list[int]:
    """`logits` are [words, tags]."""
    return best_tags(logits, checkpoint.plan.head.labels, bool(checkpoint.config.get(BEGINS_WITH_B)))


def join_tags(checkpoint: Checkpoint, text: str, offsets: Sequence[Span], logits: Floats) -> Iterator[Entity]:
    """A word takes the tag of its first token, as in training. An entity's score is its words' mean."""
    words = group_words(text, offsets)
    rows = logits[[word.tokens[0] for word in words]]
    tags = choose_tags(checkpoint, rows)
    scores = softmax(rows)[np.arange(len(tags)), tags]
    for label, members in tag_runs(checkpoint.plan.head.labels[tag] for tag in tags):
        start, end = words[members[0]].start, words[members[-1]].end
        yield Entity(text[start:end], label, start, end, fmean(scores[members].tolist()))
