"""From a word of the text to the token that asks, and the attention that it asks in."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from glassformer.errors import GlassformerError, check_choice, check_count
from glassformer.explain.trace import Trace
from glassformer.plan import AnyAttentionPlan, Plan, StackName
from glassformer.text.pipeline import MASK
from glassformer.text.script import joins_word
from glassformer.text.words import group_words


@dataclass(frozen=True)
class Focus:
    word: str
    stack: StackName  # of the queries
    attention: Literal["self", "cross"]
    position: int  # of the token that asks
    positions: tuple[int, ...]  # of all the word's tokens
    is_named: bool = False  # by the user, as a word or a position

    @property
    def view(self) -> str:
        return "cross" if self.attention == "cross" else self.stack

    @property
    def key_stack(self) -> StackName:
        return "encoder" if self.attention == "cross" else self.stack

    def tap(self, layer: int, name: str) -> str:
        return tap_name(self.view, layer, name)

    def layers(self, trace: Trace) -> list[int]:
        """Those whose weights the trace has kept."""
        return [layer for layer in range(len(attentions(trace.plan, self.view))) if self.tap(layer, "weights") in trace]

    def weights(self, trace: Trace) -> list[Tensor]:
        """[heads, queries, keys] for each of those layers."""
        if not (layers := self.layers(trace)):
            raise GlassformerError(f'The trace has no weights of {self.view} attention. Keep "*.weights" too.')
        return [trace[self.tap(layer, "weights")] for layer in layers]

    def visible(self, trace: Trace) -> Tensor:
        """[queries, keys]: 1 where the mask lets a query see a key."""
        ones = torch.ones(len(trace.labels[self.stack]), len(trace.labels[self.key_stack]))
        return ones.tril() if self.is_causal(trace) else ones

    def is_causal(self, trace: Trace) -> bool:
        """A decoder is, unless an edit has let it see ahead."""
        if self.key_stack != "decoder" or not trace.edited:
            return self.key_stack == "decoder"
        return not any(trace[self.tap(layer, "weights")].triu(1).any() for layer in self.layers(trace))


def views_of(plan: Plan) -> list[str]:
    """The kinds of attention in a model, the most telling first."""
    return ["cross", "encoder", "decoder"] if len(plan.stacks) > 1 else [plan.kind]


def choose_focus(trace: Trace, word: str | None, position: int | None, view: str | None) -> Focus:
    """`view` is "encoder", "decoder" or "cross". Left out, cross-attention explains a word of the output."""
    if trace.of_gradients:
        raise GlassformerError("This trace holds gradients, which are not drawn or ranked. Read its taps by name.")
    views = views_of(trace.plan)
    if view is not None:
        check_choice("The attention of this model", view, views)
        views = [view]
    if word is not None and position is not None:
        raise GlassformerError("Give a word or a position, not both.")
    if word is None:
        focus = focus_at(trace, views[0], _usual_position(trace, views[0]) if position is None else position)
        return replace(focus, is_named=position is not None)

    for whole in (True, False):  # "it" means the word, if there is one, and only then a part of "with"
        for view in views:
            if tokens := find_tokens(trace, asking_stack(view), word.strip(), whole):
                # Cross-attention: the step that writes the word. Otherwise its last token, which has seen it all.
                positions = tuple(at - (view == "cross") for at in tokens)
                focus = focus_at(trace, view, positions[0 if view == "cross" else -1])
                return replace(focus, word=word.strip(), positions=positions, is_named=True)
    raise missing_word(trace, word, *dict.fromkeys(map(asking_stack, views)))


def asking_stack(view: str) -> StackName:
    return "encoder" if view == "encoder" else "decoder"


def attentions(plan: Plan, view: str) -> list[AnyAttentionPlan]:
    """Each layer's attention of this kind."""
    return [
        block.attentions["cross" if view == "cross" else "self"] for block in plan.stacks[asking_stack(view)].blocks
    ]


def tap_name(view: str, layer: int, name: str) -> str:
    return f"{asking_stack(view)}.{layer}.{'cross' if view == 'cross' else 'self'}.{name}"


def focus_at(trace: Trace, view: str, position: int) -> Focus:
    stack = asking_stack(view)
    labels = trace.labels[stack]
    check_count("The position", position, least=0, most=len(labels) - 1)
    if view == "cross":
        return Focus([*labels, "its end"][position + 1].strip(), stack, "cross", position, (position,))
    return Focus(labels[position].strip(), stack, "self", position, (position,))


def _usual_position(trace: Trace, view: str) -> int:
    """The step that writes the first word, a decoder's last token, an encoder's blank or its last word."""
    text, tokens = trace.texts[asking_stack(view)], trace.tokens[asking_stack(view)]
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


def keys_of(trace: Trace, focus: Focus, word: str) -> list[int]:
    stack = focus.key_stack
    keys = find_tokens(trace, stack, word, whole=True) or find_tokens(trace, stack, word, whole=False)
    if not keys:
        raise missing_word(trace, word, stack)
    if not focus.visible(trace)[focus.position, keys].any():
        raise GlassformerError(
            f"A decoder cannot see ahead, so {focus.word!r} gives no weight to {word!r}. Choose an earlier word."
        )
    return keys


def missing_word(trace: Trace, word: str, *stacks: StackName) -> GlassformerError:
    texts = " or ".join(repr(trace.texts[stack][:60]) for stack in stacks)
    return GlassformerError(f"{word!r} does not occur in {texts}. Choose a word that does.")
