"""Chat: a conversation goes through the checkpoint's template, and its cache is kept for the next turn."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.grammars import Calls
from glassformer.decoding.rules import Job
from glassformer.decoding.settings import Options
from glassformer.engines.interface import Engine, Handle, Ids, shared_length
from glassformer.errors import GlassformerError, log
from glassformer.tasks.generation import Begun, Writer
from glassformer.tasks.inputs import require_template, split_conversation, text_ids
from glassformer.tasks.lists import Text
from glassformer.text.chat_template import is_unfinished
from glassformer.text.pairs import Pair
from glassformer.text.tokenizer import Tokens
from glassformer.text.tools import Tool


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
        for new in writer.drafts(job, handle):
            yield new
        read = new[:-1] if job.settings.beams == 1 else ()  # beams have only the prompt in common
        self._latest.append((writer.engine, handle, [*job.prompt, *read]))

    def _take(self, engine: Engine, prompt: Ids) -> Handle:
        """A sequence that has read what it can of the prompt. One token is left over, to give logits."""
        with suppress(IndexError):
            owner, handle, read = self._latest.pop()
            if owner is engine:
                return handle.fork(shared_length(read, prompt[:-1]))
        return engine.start([()])[0]
