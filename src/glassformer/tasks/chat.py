"""Chat: a conversation goes through the checkpoint's template, and its cache is kept for the next turn."""

import operator
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.rules import Job
from glassformer.engines.interface import Engine, Handle, Ids
from glassformer.errors import GlassformerError
from glassformer.tasks.generation import Writer
from glassformer.tasks.inputs import check_ids, check_text, describe
from glassformer.text.chat_template import ChatTemplate, Message


def require_template(checkpoint: Checkpoint) -> ChatTemplate:
    template, plan = checkpoint.tokenizers.chat_template, checkpoint.plan
    if template is None or plan.kind != "decoder" or plan.head.kind != "next-token":
        raise GlassformerError(
            f"This model is {describe(plan)}{'' if template else ' and no chat template'}, so it cannot chat. "
            "Use a decoder that was tuned for it, such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    return template


def conversation_ids(checkpoint: Checkpoint, given: str | Sequence[Message]) -> list[int]:
    template = require_template(checkpoint)
    messages: Sequence[Message] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if not isinstance(messages, list | tuple) or not messages or not all(map(_is_message, messages)):
        raise GlassformerError('Give the messages as a list such as [{"role": "user", "content": "Hello"}].')
    check_text(messages[-1]["content"], "The last message")
    check_text("".join(message["content"] for message in messages), "The conversation")
    ids, _ = checkpoint.tokenizers.source.split_chat(check_text(template.render(messages), "The template's output"))
    check_ids(checkpoint.plan, "decoder", ids, "The conversation")
    return ids


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and all(isinstance(message.get(key), str) for key in ("role", "content"))


class ChatMemory:
    """The cache of the latest conversation. A turn reads only the tokens that are not in it."""

    def __init__(self) -> None:
        # A turn takes the cache out and puts it back when it is done, so two threads never share it.
        self._latest: deque[tuple[Engine, Handle, Ids]] = deque(maxlen=1)

    def reply(self, writer: Writer, ids: Ids) -> Iterator[str]:
        return writer.pieces(self._drafts(writer, writer.job(ids)))

    def _drafts(self, writer: Writer, job: Job) -> Iterator[Ids]:
        handle = self._take(writer.engine, job.prompt)
        new: Ids = ()
        for (new,) in writer.steps([job], [handle]):
            yield new
        read = new[:-1] if job.settings.beams == 1 else ()  # beams have only the prompt in common
        self._latest.append((writer.engine, handle, [*job.prompt, *read]))

    def _take(self, engine: Engine, prompt: Ids) -> Handle:
        """A sequence that has read what it can of the prompt. One token is left over, to give logits."""
        with suppress(IndexError):
            owner, handle, read = self._latest.pop()
            if owner is engine:
                return handle.fork(sum(takewhile(bool, map(operator.eq, read, prompt[:-1]))))
        return engine.start([()])[0]
