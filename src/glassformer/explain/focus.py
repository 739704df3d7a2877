"""From a word of the text to the token that asks, and the attention that it asks in."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from glassformer.errors import GlassformerError, check_choice, check_count
from glassformer.explain.trace import Trace
from glassformer.nn.spec import StackName
from glassformer.text.pipeline import MASK
from glassformer.text.script import joins_word
from glassformer.text.words import group_words


@dataclass(frozen=True)
class Focus:
    word: str
    stack: StackName  # of the queries
    attention: Literal["self", "cross"]
    position: int  # of the token that asks

    @property
    def key_stack(self) -> StackName:
        return "encoder" if self.attention == "cross" else self.stack

    def tap(self, layer: int, name: str) -> str:
        return f"{self.stack}.{layer}.{self.attention}.{name}"

    def weights(self, trace: Trace) -> list[Tensor]:
        """[heads, queries, keys] for each layer."""
        return [trace[self.tap(layer, "weights")] for layer in range(trace.spec.stacks[self.stack])]

    def visible(self, trace: Trace) -> Tensor:
        """[queries, keys]: 1 where the mask lets a query see a key."""
        ones = torch.ones(len(trace.labels[self.stack]), len(trace.labels[self.key_stack]))
        return ones.tril() if self.key_stack == "decoder" else ones


def choose_focus(trace: Trace, word: str | None, position: int | None, view: str | None) -> Focus:
    """`view` is "encoder", "decoder" or "cross". Left out, cross-attention explains a word of the output."""
    views = ["cross", "encoder", "decoder"] if len(trace.tokens) > 1 else [trace.spec.kind]
    if view is not None:
        check_choice("The attention of this model", view, views)
        views = [view]
    if word is not None and position is not None:
        raise GlassformerError("Give a word or a position, not both.")
    if word is None:
        return _at_position(trace, views[0], _usual_position(trace, views[0]) if position is None else position)

    for whole in (True, False):  # "it" means the word, if there is one, and only then a part of "with"
        for view in views:
            if tokens := find_tokens(trace, _asking_stack(view), word.strip(), whole):
                # Cross-attention: the step that writes the word. Otherwise its last token, which has seen it all.
                position = tokens[0] - 1 if view == "cross" else tokens[-1]
                return replace(_at_position(trace, view, position), word=word.strip())
    raise missing_word(trace, word, *dict.fromkeys(map(_asking_stack, views)))


def _asking_stack(view: str) -> StackName:
    return "encoder" if view == "encoder" else "decoder"


def _at_position(trace: Trace, view: str, position: int) -> Focus:
    stack = _asking_stack(view)
    labels = trace.labels[stack]
    check_count("The position", position, least=0, most=len(labels) - 1)
    if view == "cross":
        return Focus([*labels, "its end"][position + 1].strip(), stack, "cross", position)
    return Focus(labels[position].strip(), stack, "self", position)


def _usual_position(trace: Trace, view: str) -> int:
    """The step that writes the first word, a decoder's last token, an encoder's blank or its last word."""
    text, tokens = trace.texts[_asking_stack(view)], trace.tokens[_asking_stack(view)]
    words = [(text[word.start : word.end], word.tokens) for word in group_words(text, tokens.offsets)]
    if view == "cross":
        return words[0][1][0] - 1 if words else 0
    if view == "decoder":
        return len(tokens.ids) - 1
    blanks = [positions[0] for word, positions in words if word == MASK]
    return blanks[0] if blanks else max((positions[-1] for word, positions in words if word.isalnum()), default=0)


def find_tokens(trace: Trace, stack: StackName, word: str, whole: bool) -> list[int]:
    """The positions of the tokens where a word first occurs, in any letter case."""
    text = trace.texts[stack]
    for match in re.finditer(re.escape(word), text, re.IGNORECASE):
        start, end = match.span()
        if whole and any(at and joins_word(text[at - 1 : at], text[at : at + 1]) for at in (start, end)):
            continue
        spans = trace.tokens[stack].offsets
        return [at for at, span in enumerate(spans) if max(span[0], start) < min(span[1], end)]
    return []


def missing_word(trace: Trace, word: str, *stacks: StackName) -> GlassformerError:
    texts = " or ".join(repr(trace.texts[stack][:60]) for stack in stacks)
    return GlassformerError(f"{word!r} does not occur in {texts}. Choose a word that does.")
