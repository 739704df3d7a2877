"""Labels for a whole text, and for the names in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import CROSS_ENCODER_KEYS, TAKES_PAIRS
from glassformer.data.records import Problem
from glassformer.decoding.scores import best, highest, sigmoid, softmax
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError
from glassformer.tasks.inputs import require_head
from glassformer.tasks.lists import Text
from glassformer.tasks.windows import window_logits
from glassformer.text.tags import BEGINS_WITH_B, best_tags, tag_runs
from glassformer.text.tokenizer import Span
from glassformer.text.words import group_words

# As a config's problem_type spells them.
PROBLEM_TYPES: dict[Problem, str] = {"multi-label": "multi_label_classification", "regression": "regression"}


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


def classify(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], long: str) -> list[list[Label]]:
    require_head(checkpoint.plan, "sentence-label")
    if takes_pairs(checkpoint) and any(isinstance(text, str) for text in texts):
        remedy = "Give a second text with --second or --second-column, or in Python a gf.Pair."
        is_reranker = len(checkpoint.plan.head.labels) == 1 and not checkpoint.config.get(TAKES_PAIRS)
        kind = "is a reranker (a cross-encoder), which scores" if is_reranker else "was trained to compare"
        raise GlassformerError(f"This model {kind} two texts. {remedy}")
    return [rank_labels(checkpoint, logits) for logits in label_logits(checkpoint, engine, texts, long)]


def takes_pairs(checkpoint: Checkpoint) -> bool:
    """As far as its files tell."""
    labels, config = [label.lower() for label in checkpoint.plan.head.labels], checkpoint.config
    is_cross_encoder = checkpoint.sentence.activation or any(key in config for key in CROSS_ENCODER_KEYS)
    return bool("entailment" in labels or config.get(TAKES_PAIRS) or (len(labels) == 1 and is_cross_encoder))


def problem_of(checkpoint: Checkpoint) -> Problem:
    stated = checkpoint.config.get("problem_type")
    return next((problem for problem, spelling in PROBLEM_TYPES.items() if spelling == stated), "single-label")


def label_logits(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], long: str) -> list[Floats]:
    """[labels] for each text. Of one that is read in windows, their mean."""
    return [text.mean(rows)[0] for text, rows in window_logits(checkpoint, engine, texts, long)]


def rank_labels(checkpoint: Checkpoint, logits: Floats) -> list[Label]:
    names, problem = checkpoint.plan.head.labels, problem_of(checkpoint)
    highest(logits)  # refuses NaN
    if problem == "regression":
        scores = logits
    elif problem == "multi-label" or len(names) == 1:
        scores = sigmoid(logits)  # each label on its own
    else:
        scores = softmax(logits)
    return [Label(names[index], float(scores[index])) for index in best(scores, len(names))]


def entities(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], long: str) -> list[list[Entity]]:
    require_head(checkpoint.plan, "token-label")
    read = window_logits(checkpoint, engine, texts, long)
    return [[*join_tags(checkpoint, one.whole.text, one.whole.offsets, one.stitched(rows))] for one, rows in read]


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
