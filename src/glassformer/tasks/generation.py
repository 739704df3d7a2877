"""Writing text: continuing a prompt, or answering a source."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.beams import search_beams, search_beams_from
from glassformer.decoding.drafters import Drafter
from glassformer.decoding.grammars import Calls, Thought, grammar
from glassformer.decoding.prefix_cache import PrefixCache
from glassformer.decoding.request import Request
from glassformer.decoding.rules import Job
from glassformer.decoding.scheduler import Scheduler
from glassformer.decoding.settings import Options, Settings, read_settings, unhindered
from glassformer.decoding.stopping import cut_at_stop
from glassformer.decoding.streaming import TextStream
from glassformer.engines.interface import Engine, Ids, batches
from glassformer.errors import GlassformerError, TooLong, check_count, log
from glassformer.tasks.inputs import require_head
from glassformer.tasks.lists import Text, noting
from glassformer.tasks.replies import Reply, read_reply
from glassformer.text.chat_template import END_THINK, THINK, has_thought, is_thinking

if TYPE_CHECKING:
    from glassformer.decoding.guide import Guide, Vocabulary

Begun = Literal["thought", "answer"] | None  # the part of a reply that the prompt ends in, if it holds its beginning

# New tokens, where neither the user nor the checkpoint says. A base model seldom stops by itself. A chat has no limit.
CONTINUATION_TOKENS = 64
ANSWER_TOKENS = 512

MOST_SAMPLES = 1024  # of one input

_BATCH_ROWS = 64
_BATCH_TOKENS = 16_384  # in the cache of one batch, at the most


def start_token(checkpoint: Checkpoint) -> int:
    """What an encoder-decoder's decoder reads first."""
    token = checkpoint.generation.get("decoder_start_token_id")
    token = checkpoint.generation.get("bos_token_id") if token is None else token
    rows = checkpoint.plan.last_stack.tokens.rows
    check_count("The checkpoint's decoder_start_token_id", token, least=0, most=rows - 1)
    return int(token or 0)


def check_draft(checkpoint: Checkpoint, draft: Checkpoint) -> None:
    require_head(checkpoint.plan, "next-token")
    if (draft.plan.kind, draft.plan.head.kind) != (checkpoint.plan.kind, "next-token"):
        raise GlassformerError(f"The draft model must be a {checkpoint.plan.kind} that writes, like the model itself.")
    ours, theirs = checkpoint.tokenizers.target, draft.tokenizers.target
    shared = min(checkpoint.plan.head.outputs, draft.plan.head.outputs)
    tokens = range(0, shared, max(shared // 500, 1))
    if sum(ours.piece(token) != theirs.piece(token) for token in tokens) > len(tokens) / 10:  # special ones may differ
        raise GlassformerError("The draft model has another vocabulary. Choose a smaller model of the same family.")


class Writer:
    """One call's settings, applied to any number of inputs."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        engine: Engine,
        options: Options,
        *,
        chat: bool = False,
        thinking: bool | None = None,
        calls: Calls | None = None,
        begun: Begun = None,
        usual_tokens: int | None = None,
        make_drafter: Callable[[Job], Drafter | None] = lambda _: None,
        prefixes: PrefixCache | None = None,
    ) -> None:
        """`usual_tokens` is the limit where the options set none, whatever the checkpoint says."""
        require_head(checkpoint.plan, "next-token")
        self.engine = engine
        self.settings = read_settings(checkpoint.generation, checkpoint.plan.head.outputs, options)
        self._make_drafter = make_drafter
        self._checkpoint, self._options, self._prefixes = checkpoint, options, prefixes
        self._is_limited = options.get("max_tokens") is not None  # by the user
        self._tokenizer = checkpoint.tokenizers.target
        self._begun = begun
        self._continues = checkpoint.plan.kind == "decoder" and (not chat or begun is not None)
        self._chats, self.settings = chat, with_endings(self.settings, checkpoint, chat)
        self._calls, self._is_guided = calls, self.settings.holds or calls is not None
        self._may_think = not self.settings.holds if thinking is None else thinking
        if calls and options.get("min_tokens"):
            raise GlassformerError("A call may end a reply at any length. Leave min_tokens out, or the tools.")
        if chat:
            usual_tokens = usual_tokens or checkpoint.plan.context
        if usual_tokens and not self._is_limited:
            self.settings = replace(self.settings, max_tokens=usual_tokens)
        if self._is_guided:
            self.settings = unhindered(self.settings)

    def job(self, ids: Ids, name: str = "The text") -> Job:
        settings, context = self.settings, self._checkpoint.plan.context
        has_encoder = "encoder" in self._checkpoint.plan.stacks
        prompt, source = ([start_token(self._checkpoint)], ids) if has_encoder else (ids, None)
        room = context - len(prompt) + 1  # the last new token is never read
        wanted = max(self._options.get("max_tokens") or 1, self._options.get("min_tokens") or 1)
        if wanted > room:
            raise TooLong(
                f"{name} has {len(prompt)} tokens. They and {wanted} new ones do not fit in this model's {context}. "
                f"Ask for at most {room} new tokens, or shorten the prompt."
            )
        usual = CONTINUATION_TOKENS if self._continues and not settings.holds else ANSWER_TOKENS
        most = settings.max_tokens or max((settings.max_length or 0) - len(prompt), 0) or usual
        least = settings.min_length - len(prompt) if settings.min_tokens is None else settings.min_tokens
        guide = self._guide(prompt) if self._is_guided else None
        most, ends_loops = min(max(most, wanted), room), self._chats and not self._is_limited
        return Job(prompt, source, most, least, settings, self._has_stop_string, guide, ends_loops)

    def write(
        self,
        inputs: Sequence[Ids],
        name: Callable[[int], str] = lambda _: "The text",
        texts: Sequence[Text] = (),
        samples: int = 1,
    ) -> list[list[int]]:
        """The new tokens of so many samples of each input. `name` tells a message which input it is about.

        Given the user's `texts`, one for each input, it reports those whose output was cut.
        """
        jobs = [job for index, ids in enumerate(inputs) for job in self.job(ids, name(index)).samples(samples)]
        beams = self.settings.beams
        needs = [len(job.source or job.prompt) + beams * min(job.max_tokens, CONTINUATION_TOKENS) for job in jobs]
        written: list[list[int]] = []
        for batch in batches([max(need, beams * _BATCH_TOKENS // _BATCH_ROWS) for need in needs], _BATCH_TOKENS):
            *_, last = self.steps(jobs[batch])
            written += last
        if cut := [at for at in range(len(texts) * samples) if jobs[at].was_cut(written[at])]:
            self._report_cut(jobs[cut[0]], written[cut[0]], [texts[at // samples] for at in cut])
        return written

    def stream(self, ids: Ids) -> Iterator[str]:
        return self._pieces(self.job(ids))

    def _pieces(self, job: Job) -> Iterator[str]:
        stream = self.text_stream()
        for (new,) in self.steps([job]):
            if piece := stream.more(new, len(new), finished=False):
                yield piece
        if piece := stream.more(new, len(new), finished=True):
            yield piece
        if job.was_cut(new):
            self._report_cut(job, new)

    def _report_cut(self, job: Job, new: Ids, texts: Sequence[Text] = ()) -> None:
        """Says why a text is unfinished. A table notes it in the rows of `texts`."""
        level, remedy = logging.WARNING, "Raise max_tokens (--max-tokens)."
        if len(job.prompt) + len(new) > self._checkpoint.plan.context:
            remedy = "The model's context is full."
        was_thinking = self._chats and is_thinking(self._opening(job.prompt), self._spelled(new))
        if job.loops(new):
            message = "The reply kept repeating itself, so it was ended at %d tokens. %s"
            remedy = "Ask again with a higher temperature or a repetition penalty, or give max_tokens to let it run on."
        elif was_thinking:
            message = "The reply stopped at %d tokens, while the model was still thinking, so it holds no answer. %s"
            remedy += " With thinking=False (--no-thinking) it answers at once."
        elif self._is_guided or self._chats or not self._continues:
            message = "The text stopped unfinished, at the limit of %d tokens. %s"
        else:
            message, level = "Stopped at the limit of %d new tokens. %s", logging.INFO
        if self._is_limited and not self._is_guided and not was_thinking:
            level = logging.DEBUG  # the user asked for that, and only a table has to show which rows it met
        log.log(level, message, len(new), remedy, extra=noting(texts, "the output was cut short") if texts else None)

    def steps(self, jobs: Sequence[Job]) -> Iterator[list[list[int]]]:
        """Every job's new tokens after each step. With beams, nothing is certain until the end."""
        prefixes = self._prefixes if len(jobs) == 1 else None  # one text would keep the memory of its whole batch
        if self.settings.beams > 1 and prefixes:
            return iter([[search_beams_from(prefixes, self.engine, jobs[0])]])
        if self.settings.beams > 1:
            return iter([search_beams(self.engine, jobs, self.engine.start([job.source or () for job in jobs]))])
        requests = [Request(job, make_drafter=self._make_drafter) for job in jobs]
        written = [request.new for request in requests]
        return (written for _ in Scheduler(self.engine, prefixes=prefixes).run(requests))

    def text(self, new: Ids, *, finished: bool = True) -> str:
        return cut_at_stop(self._decode(new, finished=finished), self.settings.stop, finished=finished)

    def text_stream(self) -> TextStream:
        return TextStream(self._decode, self.settings.stop)

    def reply(self, prompt: Ids, text: str, *, finished: bool = True) -> Reply:
        form = self._calls.form if self._calls else None
        return read_reply(text, self._thought(prompt), form, is_json=self.settings.holds, finished=finished)

    def _thought(self, prompt: Ids) -> Thought:
        template, ending = self._checkpoint.tokenizers.chat_template, self._opening(prompt)
        if not (self._chats and template and template.thinks) or has_thought(ending):
            return "none"
        return "open" if is_thinking(ending) else "possible" if self._may_think else "none"

    def _opening(self, prompt: Ids) -> str:
        """The end of the prompt, as far as it tells whether a thought is open or over."""
        if self._begun:
            return THINK if self._begun == "thought" else END_THINK
        return self._spelled(prompt[-8:])

    def _guide(self, prompt: Ids) -> "Guide":
        from glassformer.decoding.guide import Guide

        choices = [ids for choice in self.settings.choices for ids in self._vocabulary.cuts(choice)]
        rules = grammar(self.settings.schema, choices, self._calls, self._thought(prompt))
        return Guide(self._vocabulary, rules, self.settings.end_tokens)

    @cached_property
    def _vocabulary(self) -> "Vocabulary":
        from glassformer.decoding.guide import vocabulary_of

        return vocabulary_of(self._tokenizer, self._checkpoint.plan.head.outputs)

    def _decode(self, tokens: Ids, *, finished: bool = True, is_start: bool = True) -> str:
        new = tokens[:-1] if tokens and tokens[-1] in self.settings.end_tokens else tokens
        if not self._is_guided:
            return self._tokenizer.decode(new, continues=self._continues or not is_start, finished=finished)
        text = self._vocabulary.text(new)
        if not is_start:
            return text
        if self.settings.holds:
            has_own_space = any(choice.startswith(text) for choice in self.settings.choices)
        else:
            has_own_space = not new or self._continues or self._tokenizer.spell(new[0], first=True).startswith(b" ")
        return text if has_own_space else text.removeprefix(" ")

    def _spelled(self, ids: Ids) -> str:
        """With special tokens too."""
        return b"".join(map(self._tokenizer.piece, ids)).decode(errors="ignore")

    def _has_stop_string(self, new: Ids) -> bool:
        """One that was not there a step ago lies in the last few tokens. The whole text only confirms it."""
        if not (stops := self.settings.stop):
            return False
        reach = 4 * max(map(len, stops)) + 8  # a token may be one byte of a character
        ending = self._decode(new[-reach:], is_start=len(new) <= reach)
        return any(stop in ending and stop in self._decode(new) for stop in stops)


def with_endings(settings: Settings, checkpoint: Checkpoint, chat: bool) -> Settings:
    """Writing also ends at whatever closes a text or a turn, which a checkpoint's settings often leave out."""
    tokenizers, stop = checkpoint.tokenizers, settings.stop
    ends: list[int | None] = [*settings.end_tokens, *checkpoint.closing_tokens[:1]]
    if chat and tokenizers.chat_template:
        ends += [tokenizers.target.end_id, tokenizers.turn_end]
        if tokenizers.turn_end is None and (closing := tokenizers.chat_template.closing.rstrip()):
            stop = (*stop, closing)
    known = {token for token in ends if token is not None and token < checkpoint.plan.head.outputs}
    return replace(settings, end_tokens=tuple(known), stop=stop)
