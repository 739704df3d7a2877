"""The likeliest tokens: after a text, or in its blanks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.scores import best, softmax
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError, check_count
from glassformer.tasks.generation import start_token
from glassformer.tasks.inputs import check_text, require_head, split_texts, text_ids
from glassformer.tasks.lists import Text
from glassformer.tasks.teacher_forcing import logits_of
from glassformer.text.pairs import Pair
from glassformer.text.pipeline import MASK
from glassformer.text.tokenizer import Tokenizer

# As people type it: in any case, and with the brackets of a Chinese keyboard.
_TYPED_MASK = re.compile(r"[\[［【]\s?mask\s?[\]］】]", re.IGNORECASE)


@dataclass(frozen=True)
class Candidate:
    token: str
    probability: float


def predict(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], top: int) -> list[list[Candidate]]:
    """For an encoder-decoder, the candidates for the first token of its answer."""
    require_head(checkpoint.plan, "next-token")
    check_count("top", top)
    inputs = text_ids(checkpoint, texts, chats=True)
    targets = [[start_token(checkpoint)]] * len(inputs) if checkpoint.plan.kind == "encoder-decoder" else None
    logits = engine.logits(inputs, targets, at=[[-1]] * len(inputs))
    return [candidates(checkpoint.tokenizers.target, rows[0], top) for rows in logits]


def standard_masks(text: str) -> str:
    return _TYPED_MASK.sub(MASK, check_text(text))


def with_blanks(text: Text) -> Text:
    """However they are typed."""
    if isinstance(text, Pair):
        return Pair(standard_masks(text.first), standard_masks(text.second))
    return standard_masks(text) if isinstance(text, str) else text


def fill(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], top: int) -> list[list[list[Candidate]]]:
    require_head(checkpoint.plan, "masked-token")
    check_count("top", top)
    tokenizer = checkpoint.tokenizers.source
    splits = split_texts(checkpoint, [*map(with_blanks, texts)])
    blanks = [[at for at, token in enumerate(one.ids) if token == tokenizer.mask_id] for one in splits]
    for text, positions in zip(texts, blanks, strict=True):
        if not positions:
            raise GlassformerError(f"There is no [MASK] in {str(text)[:40]!r}. Write [MASK] where a token is missing.")
    logits = logits_of(checkpoint, engine, splits, blanks)
    return [[candidates(tokenizer, row, top) for row in rows] for rows in logits]


def candidates(tokenizer: Tokenizer, logits: Floats, top: int) -> list[Candidate]:
    probabilities = softmax(logits)
    return [
        Candidate(tokenizer.labels([token])[0], float(probabilities[token])) for token in best(logits, top).tolist()
    ]
