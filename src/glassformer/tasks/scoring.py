"""How likely a model finds a given continuation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.scores import log_softmax
from glassformer.engines.interface import Engine
from glassformer.tasks.generation import start_token
from glassformer.tasks.inputs import check_ids, check_text, require_head, split_texts
from glassformer.tasks.lists import Text, side_by_side
from glassformer.text.tokenizer import Tokenizer, Tokens, following


@dataclass(frozen=True)
class Score:
    tokens: list[str]
    log_probabilities: list[float]  # of each token, given all before it, in nats
    total: float


def score(checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], continuations: Sequence[Text]) -> list[Score]:
    """One text serves several continuations, and one continuation several texts."""
    require_head(checkpoint.plan, "next-token")
    splits, tokenizer = split_texts(checkpoint, texts, chats=True), checkpoint.tokenizers.target
    splits, continuations = side_by_side(splits, list(continuations), ("texts", "continuations"))
    sources = [split.ids for split in splits]
    if checkpoint.plan.kind == "encoder-decoder":
        scored = [split.ids for split in split_texts(checkpoint, continuations, target=True)]
        inputs, targets = sources, [[start_token(checkpoint), *ids[:-1]] for ids in scored]
    else:
        scored = [_following(tokenizer, one.text, more) for one, more in zip(splits, continuations, strict=True)]
        inputs, targets = [[*before, *ids[:-1]] for before, ids in zip(sources, scored, strict=True)], None
        for read, ids in zip(inputs, scored, strict=True):
            check_ids(checkpoint.plan, "decoder", ids, "The continuation")
            check_ids(checkpoint.plan, "decoder", read, "The text with its continuation")
    results, at = [], [range(-len(ids), 0) for ids in scored]
    for ids, logits in zip(scored, engine.logits(inputs, targets, at), strict=True):
        logs = log_softmax(logits)[range(len(ids)), ids].tolist()
        results.append(Score(tokenizer.labels(ids), logs, math.fsum(logs)))
    return results


def _following(tokenizer: Tokenizer, text: str, continuation: Text) -> list[int]:
    if isinstance(continuation, Tokens):
        return continuation.ids
    more = check_text(continuation, "The continuation", blank=True)
    return following(lambda part: tokenizer.bare_ids([part])[0], text, more)
