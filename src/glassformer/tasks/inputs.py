"""Checking that a model can do what is asked, and that a text can go in."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.data.text_files import Line
from glassformer.errors import GlassformerError, log
from glassformer.nn.spec import HeadKind
from glassformer.plan import Plan, StackName
from glassformer.tasks.lists import Text, is_conversation
from glassformer.text.chat_template import ChatTemplate
from glassformer.text.printable import printable
from glassformer.text.tokenizer import Span, Tokens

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
}
_HINTS = {int: " Give ids as gf.Tokens(ids).", list: " Give ids as gf.Tokens(ids), and messages to chat."}


class Split(NamedTuple):
    text: str
    ids: list[int]
    offsets: list[Span]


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


def check_ids(plan: Plan, stack: StackName, ids: Sequence[int], name: str = "The text") -> None:
    if not ids:
        raise GlassformerError(f"{name} is empty. Give at least one token.")
    if len(ids) > plan.context:
        raise GlassformerError(
            f"{name} is too long: it has {len(ids)} tokens, and this model takes {plan.context}. Shorten or split it."
        )
    if max(ids) >= (vocabulary := plan.stacks[stack].tokens.rows):
        raise GlassformerError(
            f"{name} holds token {max(ids)}, but the model has vectors for only {vocabulary} tokens. "
            "Leave that token out, or check that the tokenizer belongs to this model."
        )


def split_conversation(checkpoint: Checkpoint, messages: Any, *, to_reply: bool = False) -> Split:
    """It ends where the assistant is to speak, unless the assistant spoke last and is not `to_reply` again."""
    template = require_template(checkpoint)
    if not isinstance(messages, list | tuple) or not messages or not all(map(_is_message, messages)):
        raise GlassformerError('Give the messages as a list such as [{"role": "user", "content": "Hello"}].')
    check_text(messages[-1]["content"], "The last message")
    check_text("".join(message["content"] for message in messages), "The conversation")
    text = template.render(messages, to_reply=to_reply or messages[-1]["role"] != "assistant")
    ids, offsets = checkpoint.tokenizers.source.split_chat(check_text(text, "The template's output"))
    check_ids(checkpoint.plan, "decoder", ids, "The conversation")
    return Split(text, ids, offsets)


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and all(isinstance(message.get(key), str) for key in ("role", "content"))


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
    cut_to: int | None = None,
    chats: bool = False,
) -> list[Split]:
    """Each text, for the model's first stack or, as a `target`, for its decoder. With `chats`, it may be messages.

    A text to embed comes `whole_after` a prompt, which may be empty: it is finished, and keeps its closing tokens.
    """
    plan = checkpoint.plan
    tokenizer = checkpoint.tokenizers.target if target else checkpoint.tokenizers.source
    stack: StackName = "decoder" if target else plan.first_stack.name
    noun = "target" if target else "text"
    results, unknown, too_long = [], [], []
    for index, text in enumerate(texts):
        name = name_text(texts, index, noun)
        if chats and is_conversation(text):
            results.append(split_conversation(checkpoint, text))
            continue
        if isinstance(text, Tokens):
            check_ids(plan, stack, text.ids, name)
            results.append(Split(*tokenizer.locate(text.ids)))
            continue
        text = (whole_after or "") + check_text(text, name)
        ids, offsets = tokenizer.split(text)
        if whole_after is None and (closing := len(checkpoint.closing_tokens)):
            del ids[-closing:], offsets[-closing:]
        if all(start == end for start, end in offsets):
            raise GlassformerError(f"{name} is empty once the tokenizer has cleaned it. Give at least one word.")
        if cut_to is not None and len(ids) > cut_to:
            too_long.append(len(ids))
            closing = next(count for count, span in enumerate(reversed(offsets)) if span != (0, 0))
            removed = slice(cut_to - closing, len(ids) - closing)
            del ids[removed], offsets[removed]
        check_ids(plan, stack, ids, name)
        unknown += [text[slice(*span)] for token, span in zip(ids, offsets, strict=True) if tokenizer.is_unknown(token)]
        results.append(Split(text, ids, offsets))
    if unknown:
        shown = (piece if piece.strip() else repr(piece) for piece in dict.fromkeys(unknown))
        log.warning("The model does not know: %s", printable(" ".join(shown)[:80]))
    if too_long:
        log.warning(
            "%d of %d texts were cut to the checkpoint's limit of %d tokens; the longest had %d.",
            *(len(too_long), len(texts), cut_to, max(too_long)),
        )
    return results


def text_ids(checkpoint: Checkpoint, texts: Sequence[Text], *, chats: bool = False) -> list[list[int]]:
    return [split.ids for split in split_texts(checkpoint, texts, chats=chats)]


def tokenize(checkpoint: Checkpoint, text: Text) -> Tokens:
    """A string may be of any length, or blank."""
    tokenizer = checkpoint.tokenizers.source
    if isinstance(text, Tokens) or is_conversation(text):
        ((_, ids, offsets),) = split_texts(checkpoint, [text], chats=True)
        return Tokens(ids, tokenizer.labels(ids), offsets)
    return tokenizer.tokenize(check_text(text, blank=True))
