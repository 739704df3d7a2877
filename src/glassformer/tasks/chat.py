"""Chat: a conversation goes through the checkpoint's template."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.grammars import Calls
from glassformer.decoding.settings import Options
from glassformer.errors import GlassformerError, log
from glassformer.tasks.generation import Begun, Writer
from glassformer.tasks.inputs import require_template, split_conversation, text_ids
from glassformer.tasks.lists import Text, in_groups
from glassformer.text.chat_template import is_unfinished
from glassformer.text.pairs import Pair
from glassformer.text.tokenizer import Tokens
from glassformer.text.tools import Tool, read_tools


def conversation_ids(
    checkpoint: Checkpoint, given: Text, thinking: bool | None = None, tools: Sequence[Tool] = ()
) -> list[int]:
    """A string is the user's first message, and Tokens are a conversation that has been through the template."""
    if isinstance(given, Tokens):
        require_template(checkpoint)
        if thinking is not None or tools:
            raise GlassformerError(
                "Tokens have been through the template already. Give messages, or no thinking and no tools."
            )
        return text_ids(checkpoint, [given])[0]
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return split_conversation(checkpoint.with_thinking(thinking), messages, to_reply=True, tools=tools).ids


def begun_part(checkpoint: Checkpoint, given: Text) -> Begun:
    """Where in its reply the assistant goes on, if the last of these checked messages is its own."""
    if isinstance(given, str | Tokens | Pair) or not is_unfinished(last := given[-1]):
        return None
    if require_template(checkpoint).ends_in_thought(last):
        return "thought"
    return "answer" if last["content"] else None


def thinking_for(given: Text, thinking: bool | None, options: Options) -> bool | None:
    """A held reply has no thought before it unless one is asked for, so that all of it is JSON, or a choice."""
    is_held = options.get("schema") is not None or options.get("choices") is not None
    return False if thinking is None and is_held and not isinstance(given, Tokens) else thinking


def calls_of(checkpoint: Checkpoint, tools: Sequence[Tool]) -> Calls | None:
    if tools and (form := require_template(checkpoint).call_form):
        return Calls(form, tools)
    if tools:
        log.warning("This model writes calls in neither Qwen's form nor Granite's, so they come back as text.")
    return None


class Assistant:
    """One call's settings, applied to any number of conversations."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        make_writer: Callable[..., Writer],
        options: Options,
        thinking: bool | None,
        tools: Sequence[Tool] | None,
        samples: int,
    ) -> None:
        """`make_writer` takes the keywords of a Writer."""
        self._checkpoint, self._options = checkpoint, options
        self._thinking, self._samples = thinking, samples
        self._tools = None if tools is None else read_tools(tools)
        calls = calls_of(checkpoint, self._tools or [])
        self._make_writer = partial(make_writer, chat=True, thinking=thinking, calls=calls)

    def stream(self, conversation: Text) -> Iterator[str]:
        ids = self._ids(conversation)
        return self._make_writer(begun=begun_part(self._checkpoint, conversation)).stream(ids)

    def replies(self, conversations: Sequence[Text]) -> list[Any]:
        prompts = [self._ids(conversation) for conversation in conversations]
        # Replies that go on from a thought, from an answer or from nothing are read in different ways.
        parts = [begun_part(self._checkpoint, conversation) for conversation in conversations]
        replies: dict[int, Any] = {}
        for begun in dict.fromkeys(parts):
            places = [at for at, part in enumerate(parts) if part == begun]
            own = self._replies(begun, [prompts[at] for at in places], [conversations[at] for at in places])
            replies.update(zip(places, own, strict=True))
        return [replies[at] for at in range(len(conversations))]

    def _replies(self, begun: Begun, prompts: list[list[int]], conversations: list[Text]) -> list[Any]:
        writer = self._make_writer(begun=begun)
        texts = [*map(writer.text, writer.write(prompts, texts=conversations, samples=self._samples))]
        if self._tools is not None:
            texts = [writer.reply(prompts[at // self._samples], text) for at, text in enumerate(texts)]
        return in_groups(texts, self._samples)

    def _ids(self, conversation: Text) -> list[int]:
        thinking = thinking_for(conversation, self._thinking, self._options)
        return conversation_ids(self._checkpoint, conversation, thinking, self._tools or [])
