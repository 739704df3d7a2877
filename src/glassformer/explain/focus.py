"""From a word of the text to the token that asks, and the attention that it asks in."""

import re
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from glassformer.errors import GlassformerError, check_count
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


def choose_focus(trace: Trace, word: str | None, position: int | None) -> Focus:
    """A word of an encoder-decoder's output is explained by cross-attention, any other by self-attention."""
    first_stack, translates = next(iter(trace.spec.stacks)), trace.spec.kind == "encoder-decoder"
    if position is not None:
        if word is not None:
            raise GlassformerError("Give a word or a position, not both.")
        check_count("The position", position, least=0, most=len(trace.labels[first_stack]) - 1)
        return Focus(trace.labels[first_stack][position].strip(), first_stack, "self", position)

    if word is None:
        return _usual_focus(trace)
    word = word.strip()
    for whole in (True, False):  # "it" means the word, if there is one, and only then a part of "with"
        if translates and (tokens := find_tokens(trace, "decoder", word, whole)):
            return Focus(word, "decoder", "cross", tokens[0] - 1)  # the step that writes the word
        if tokens := find_tokens(trace, first_stack, word, whole):
            return Focus(word, first_stack, "self", tokens[-1])  # in a decoder, only it has seen the whole word
    raise missing_word(trace, word, *trace.spec.stacks)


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


def _usual_focus(trace: Trace) -> Focus:
    """The first step of a translation, a decoder's last token, an encoder's blank or its last word."""
    if trace.spec.kind == "encoder-decoder":
        return Focus(trace.labels["decoder"][:2][-1].strip(), "decoder", "cross", 0)
    stack = trace.spec.kind
    text, tokens = trace.texts[stack], trace.tokens[stack]
    position = len(tokens.ids) - 1
    if stack == "encoder":
        words = [(text[word.start : word.end], word.tokens[-1]) for word in group_words(text, tokens.offsets)]
        blanks = [at for word, at in words if word == MASK]
        position = blanks[0] if blanks else max((at for word, at in words if word.isalnum()), default=0)
    return Focus(tokens.labels[position].strip(), stack, "self", position)
