"""What the answer depends on: how much it changes without a word, or without a head.

A change is the share of the probability that moves to other answers (total variation), from 0 to 1, and averaged
where the answer has several positions. For a model with no head it is the same with (1 - cosine) / 2 of the vectors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.explain.answers import answer_positions
from glassformer.explain.edits import Edits, for_batch_of_one
from glassformer.explain.query_token import attentions, tap_name, views_of
from glassformer.explain.trace import Origin
from glassformer.nn.taps import Taps
from glassformer.plan import StackName
from glassformer.tasks.teacher_forcing import Reading, keeping
from glassformer.text.tokenizer import Tokens
from glassformer.text.words import group_words

Read = dict[StackName, Tokens]

_TOKENS_AT_ONCE = 512


@dataclass(frozen=True)
class WordEffect:
    text: str
    start: int
    end: int
    change: float


@dataclass(frozen=True)
class HeadEffect:
    attention: str
    layer: int
    head: int
    change: float


def word_effects(origin: Origin, reading: Reading, check: Callable[[], None] = lambda: None) -> list[WordEffect]:
    """An encoder-decoder's output stays as it was written. A blank is never left out, nor is a text's only word.

    `check` is called between runs of the model, and may raise to end them.
    """
    (texts, tokens), plain = reading, _Baseline(origin, reading)
    stack, effects = next(iter(tokens)), []
    words = group_words(texts[stack], tokens[stack].offsets)
    for word in words if len(words) > 1 else ():
        if tokens[stack].ids[word.tokens[0]] == origin.checkpoint.tokenizers.source.mask_id:
            continue
        check()
        left = [at for at in range(len(tokens[stack].ids)) if at not in word.tokens]
        rest = keeping(origin.checkpoint, tokens, left)
        asked = _asked(origin, rest)
        before = plain.outcome if len(asked) == len(plain.asked) else plain.outcome[:, left]
        change = _change(origin, before, _outcome(origin, rest, asked, Taps()))
        effects.append(WordEffect(texts[stack][word.start : word.end], word.start, word.end, change.item()))
    return sorted(effects, key=lambda effect: -effect.change)


def head_effects(origin: Origin, reading: Reading, check: Callable[[], None] = lambda: None) -> list[HeadEffect]:
    origin.check_layers()
    plan, plain = origin.network.plan, _Baseline(origin, reading)
    effects: list[HeadEffect] = []
    rows = max(_TOKENS_AT_ONCE // sum(len(own.ids) for own in plain.tokens.values()), 1)
    for view in views_of(plan):
        for layer, attention in enumerate(attentions(plan, view)):
            for heads in torch.arange(attention.heads).split(rows):
                check()
                taps = Taps(edits={tap_name(view, layer, "mixed"): partial(_silence_one_in_each_row, heads)})
                outcomes = _outcome(origin, plain.tokens, plain.asked, taps, len(heads))
                changes = _change(origin, plain.outcome, outcomes)
                effects += map(partial(HeadEffect, view, layer), heads.tolist(), changes.tolist())
    return sorted(effects, key=lambda effect: -effect.change)


def edit_effect(origin: Origin, reading: Reading, edits: Edits) -> float:
    plain, taps = _Baseline(origin, reading), Taps(edits=for_batch_of_one(origin.run, edits))
    if len(plain.tokens) > 1 and "decoder.mask" in edits:  # as in writing, a step must not see the tokens still to come
        written = plain.tokens["decoder"].ids
        steps: list[Read] = [{**plain.tokens, "decoder": Tokens(written[: at + 1])} for at in plain.asked]
        after = torch.cat([_outcome(origin, tokens, [-1], taps) for tokens in steps], dim=1)
    else:
        after = _outcome(origin, plain.tokens, plain.asked, taps)
    return _change(origin, plain.outcome, after).item()


class _Baseline:
    def __init__(self, origin: Origin, reading: Reading) -> None:
        self.tokens = reading[1]
        self.asked = _asked(origin, self.tokens)
        self.outcome = _outcome(origin, self.tokens, self.asked, Taps())


def _asked(origin: Origin, tokens: Read) -> list[int]:
    """Where no position holds the answer, all count."""
    last = list(tokens.values())[-1].ids
    return answer_positions(origin.checkpoint, last) or list(range(len(last)))


def _outcome(origin: Origin, tokens: Read, asked: Sequence[int], taps: Taps, copies: int = 1) -> Tensor:
    """[copies, asked, outputs]: probabilities or, with no head, vectors."""
    run, head = origin.run, origin.network.plan.head
    if run.is_custom or head.pooling:
        logits = origin.logits(tokens, copies, taps=taps)[:, [0] if head.pooling else asked].float()
    else:  # the head, which is costly, runs only where it is asked
        at = torch.arange(copies * len(list(tokens.values())[-1].ids), device=run.device).view(copies, -1)[:, asked]
        logits = origin.logits(tokens, copies, taps=taps, at=at.flatten()).unflatten(0, at.shape).float()
    if head.kind == "span":
        return logits.softmax(dim=1)
    if not head.output:
        return logits
    return (logits if logits.shape[-1] > 1 else F.pad(logits, (0, 1))).softmax(dim=-1)  # a lone score is a yes or no


def _change(origin: Origin, before: Tensor, after: Tensor) -> Tensor:
    """[copies]"""
    if origin.network.plan.head.kind == "none":
        return ((1 - F.cosine_similarity(before, after, dim=-1)) / 2).clamp(min=0).mean(dim=1)
    if origin.network.plan.head.kind == "span":  # what a word that is left out had must move too
        return (1 - torch.minimum(before, after).sum(dim=1)).clamp(min=0).mean(dim=1)
    return ((before - after).abs().sum(dim=-1) / 2).mean(dim=1)


def _silence_one_in_each_row(heads: Tensor, mixed: Tensor) -> Tensor:
    mixed[torch.arange(len(heads)), heads] = 0  # [B, H, Q, D]
    return mixed
