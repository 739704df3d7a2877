"""Checking that a model can do what is asked, and that a text can go in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.data.text_files import Line
from glassformer.errors import GlassformerError, TooLong, log
from glassformer.nn.spec import HeadKind
from glassformer.plan import Plan, StackName
from glassformer.tasks.lists import Text, is_conversation, noting
from glassformer.text.chat_template import REASONING, ChatTemplate, is_unfinished
from glassformer.text.pairs import PAIR_BREAK, Pair
from glassformer.text.printable import printable
from glassformer.text.tokenizer import Span, Tokenizer, Tokens
from glassformer.text.tools import CALLS, Tool

MOST_CHARACTERS = 1_000_000  # longer texts are refused unread

# Each head: what it does, and what has one.
_JOBS = {
    "next-token": ("write text", "a decoder such as openai-community/gpt2, or an encoder-decoder"),
    "masked-token": ("fill in [MASK]", "an encoder with a masked-token head, such as google-bert/bert-base-chinese"),
    "sentence-label": (
        "classify",
        "a model with a sentence-label head, such as distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ),
    "token-label": ("find entities", "an encoder with a token-label head, such as dslim/bert-base-NER"),
    "span": ("answer", "an encoder with a span head, such as distilbert/distilbert-base-cased-distilled-squad"),
}
_HINTS = {int: " Give ids as gf.Tokens(ids).", list: " Give ids as gf.Tokens(ids), and messages to chat."}


@dataclass(frozen=True)
class Split:
    """A text and its tokens."""

    text: str
    ids: list[int]
    offsets: list[Span]
    segments: list[int] = field(default_factory=list)  # as in Tokens
    parts: tuple[range, ...] = ()  # the tokens of the text itself, or of each of a pair, and not those put around them

    @property
    def covered(self) -> str:
        """The stretch of the text that the tokens lie in."""
        starts, ends = zip(*(span for span in self.offsets if span != (0, 0)), strict=True)
        return self.text[min(starts) : max(ends)]

    def only(self, positions: Sequence[int]) -> "Split":
        ids, offsets = [self.ids[at] for at in positions], [self.offsets[at] for at in positions]
        return Split(self.text, ids, offsets, self.segments and [self.segments[at] for at in positions])

    def tokens(self, tokenizer: Tokenizer) -> Tokens:
        return Tokens(self.ids, tokenizer.labels(self.ids), self.offsets, self.segments)


def segments_of(texts: Sequence[Split | Tokens]) -> list[list[int]] | None:
    """As an engine takes them."""
    return [one.segments or [0] * len(one.ids) for one in texts] if any(one.segments for one in texts) else None


def describe(plan: Plan) -> str:
    head = "no head" if plan.head.kind == "none" else f"a {plan.head.kind} head"
    return f"{'a' if plan.kind == 'decoder' else 'an'} {plan.kind} with {head}"


def require_head(plan: Plan, head: HeadKind) -> None:
    if plan.head.kind != head:
        job, remedy = _JOBS[head]
        raise GlassformerError(f"This model is {describe(plan)}, so it cannot {job}. Use {remedy}.")


def require_template(checkpoint: Checkpoint) -> ChatTemplate:
    template, plan = checkpoint.tokenizers.chat_template, checkpoint.plan
    if template is None or plan.kind != "decoder" or plan.head.kind != "next-token":
        raise GlassformerError(
            f"This model is {describe(plan)}{'' if template else ' and no chat template'}, so it cannot chat. "
            "Use a decoder that was tuned for it, such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    return template


def check_text(text: object, name: str = "The text", *, blank: bool = False) -> str:
    if not isinstance(text, str):
        raise GlassformerError(f"{name} must be a string, not {type(text).__name__}.{_HINTS.get(type(text), '')}")
    if not text and not blank:
        raise GlassformerError(f"{name} is empty. Give at least one word.")
    if len(text) > MOST_CHARACTERS:
        raise GlassformerError(f"{name} has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}. Split it.")
    if text.isspace() and not blank:
        raise GlassformerError(f"{name} is empty but for white space. Give at least one word.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise GlassformerError(f"{name} is not valid Unicode at character {error.start}. Give it as UTF-8.") from error
    return text


def check_ids(
    plan: Plan, stack: StackName, ids: Sequence[int], name: str = "The text", any_length: bool = False
) -> None:
    if not ids:
        raise GlassformerError(f"{name} is empty. Give at least one token.")
    if len(ids) > plan.context and not any_length:
        raise TooLong(
            f"{name} is too long: it has {len(ids)} tokens, and this model takes {plan.context}. Shorten or split it."
        )
    if max(ids) >= (vocabulary := plan.stacks[stack].tokens.rows):
        raise GlassformerError(
            f"{name} holds token {max(ids)}, but the model has vectors for only {vocabulary} tokens. "
            "Leave that token out, or check that the tokenizer belongs to this model."
        )


def split_conversation(
    checkpoint: Checkpoint, messages: Any, *, to_reply: bool = False, tools: Sequence[Tool] = ()
) -> Split:
    """It ends where the assistant is to speak, or to go on if it spoke last.

    After its call of a tool, a new turn is opened only `to_reply`.
    """
    template = require_template(checkpoint)
    if not isinstance(messages, list | tuple) or not messages or not all(map(_is_message, messages)):
        raise GlassformerError('Give the messages as a list such as [{"role": "user", "content": "Hello"}].')
    if not (messages[-1].get(CALLS) or messages[-1]["role"] in ("tool", "assistant")):
        check_text(messages[-1]["content"], "The last message")
    check_text("".join(message.get("content") or "" for message in messages), "The conversation", blank=True)
    if is_unfinished(messages[-1]):
        text = template.begun(messages, tools)
    else:
        text = template.render(messages, to_reply=to_reply or messages[-1]["role"] != "assistant", tools=tools)
    ids, offsets = checkpoint.tokenizers.source.split_chat(check_text(text, "The template's output"))
    check_ids(checkpoint.plan, "decoder", ids, "The conversation")
    return Split(text, ids, offsets)


def _is_message(message: object) -> bool:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        return False
    has_words = isinstance(message.get("content"), str | None if message.get(CALLS) else str)
    return has_words and isinstance(message.get(REASONING), str | None)


def name_text(texts: Sequence[Text], index: int, noun: str = "text") -> str:
    """For a message: by its line if it is from a file, else by its place in the list."""
    text = texts[index]
    place = text.place if isinstance(text, Line) else f"index {index}" if len(texts) > 1 else ""
    return f"The {noun} at {place} ({str(text)[:20]!r})" if place else f"The {noun}"


def split_texts(
    checkpoint: Checkpoint,
    texts: Sequence[Text],
    *,
    target: bool = False,
    whole_after: str | None = None,
    any_length: bool = False,
    chats: bool = False,
) -> list[Split]:
    """Each text, for the model's first stack or, as a `target`, for its decoder. With `chats`, it may be messages.

    A text to embed comes `whole_after` a prompt, which may be empty: it is finished, and keeps its closing tokens.
    """
    plan = checkpoint.plan
    tokenizer = checkpoint.tokenizers.target if target else checkpoint.tokenizers.source
    stack: StackName = "decoder" if target else plan.first_stack.name
    noun = "target" if target else "text"
    results, typed = [], []
    for index, text in enumerate(texts):
        name = name_text(texts, index, noun)
        if chats and is_conversation(text):
            results.append(split_conversation(checkpoint, text))
            continue
        if isinstance(text, Tokens):
            check_ids(plan, stack, text.ids, name)
            if any(text.segments) and not plan.tells_segments:
                raise GlassformerError(f"{name} has segments, and this model has no vectors for them. Leave them out.")
            results.append(Split(*tokenizer.locate(text.ids), text.segments if plan.tells_segments else []))
            continue
        if isinstance(text, Pair):
            split = split_pair(checkpoint, text, name, whole_after or "")
        else:
            split = split_text(tokenizer, check_text(text, name), whole_after or "", name)
        if whole_after is None and (closing := len(checkpoint.closing_tokens)):
            del split.ids[-closing:], split.offsets[-closing:]
        check_ids(plan, stack, split.ids, name, any_length)
        typed.append((text, split))
        results.append(split)
    report_unknown(tokenizer, typed)
    return results


def report_unknown(tokenizer: Tokenizer, texts: Iterable[tuple[Text, Split]]) -> None:
    """Names what the vocabulary lacks. Where that is most of a text, any answer to it is a guess."""
    unknown: list[str] = []
    guessed: list[Text] = []
    for text, split in texts:
        if not any(map(tokenizer.is_unknown, set(split.ids))):
            continue
        is_mostly_unknown = False
        for part in split.parts:
            spans = [split.offsets[at] for at in part]
            lacking = [split.offsets[at] for at in part if tokenizer.is_unknown(split.ids[at])]
            unknown += [split.text[start:end] for start, end in lacking]
            # By characters, since one unknown token may stand for a whole word or sentence, or for one byte.
            is_mostly_unknown |= bool(lacking) and 2 * _characters(lacking) > _characters(spans)
        if is_mostly_unknown:
            guessed.append(text)
    if unknown:
        shown = (piece if piece.strip() else repr(piece) for piece in dict.fromkeys(unknown))
        log.warning("The model does not know: %s", printable(" ".join(shown)[:80]))
    if guessed:
        note = noting(guessed, "a guess, for the model does not know most of this text")
        log.warning("That is most of %r, so what it makes of that text is a guess.", str(guessed[0])[:20], extra=note)


def _characters(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in set(spans))


def split_pair(checkpoint: Checkpoint, pair: Pair, name: str = "The text", prompt: str = "") -> Split:
    """Of any length. Each text is cut on its own."""
    tokenizer, rest = checkpoint.tokenizers.source, name.removeprefix("The")
    one = split_text(tokenizer, check_text(pair.first, f"The first{rest}"), prompt, f"The first{rest}")
    other = split_text(tokenizer, check_text(pair.second, f"The second{rest}"), "", f"The second{rest}")
    (joint, segment), end, start = tokenizer.joint, one.parts[0].stop, other.parts[0].start
    shift, second = len(one.text + PAIR_BREAK), end + len(joint)
    later = [span if span == (0, 0) else (span[0] + shift, span[1] + shift) for span in other.offsets[start:]]
    return Split(
        text=str(Pair(one.text, other.text)),
        ids=one.ids[:end] + joint + other.ids[start:],
        offsets=one.offsets[:end] + [(0, 0)] * len(joint) + later,
        segments=[0] * second + [segment] * len(later) if checkpoint.plan.tells_segments else [],
        parts=(one.parts[0], range(second, second + len(other.parts[0]))),
    )


def split_text(tokenizer: Tokenizer, text: str, prompt: str, name: str) -> Split:
    (ids, offsets), (before, after) = tokenizer.split(prompt + text), tokenizer.frame
    if all(start == end for start, end in offsets):
        raise GlassformerError(f"{name} is empty once the tokenizer has cleaned it. Give at least one word.")
    first = len(before) + (sum(0 < end <= len(prompt) for _, end in offsets) if prompt else 0)
    return Split(prompt + text, ids, offsets, parts=(range(first, len(ids) - len(after)),))


def text_ids(checkpoint: Checkpoint, texts: Sequence[Text], *, chats: bool = False) -> list[list[int]]:
    return [split.ids for split in split_texts(checkpoint, texts, chats=chats)]


def tokenize(checkpoint: Checkpoint, text: Text) -> Tokens:
    """A string may be of any length, or blank."""
    tokenizer = checkpoint.tokenizers.source
    if isinstance(text, Tokens | Pair) or is_conversation(text):
        return split_texts(checkpoint, [text], chats=True, any_length=True)[0].tokens(tokenizer)
    return tokenizer.tokenize(check_text(text, blank=True))
