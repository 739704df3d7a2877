"""Conversations: the next token, in the assistant's turns only."""

import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from glassformer.data.records import Record
from glassformer.errors import GlassformerError
from glassformer.model import Model
from glassformer.tasks.inputs import require_template
from glassformer.text.chat_template import Message
from glassformer.text.tokenizer import Span
from glassformer.training.loop.examples import NO_ANSWER, Example, numbers
from glassformer.training.objectives.objective import SAMPLE_TOKENS, Objective

_NO_REPLY = "\ufdd1"  # begins no real reply: Unicode reserves it for a program's own use


class Chat(Objective):
    head = "next-token"
    kinds = ("decoder",)

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        for record in records:
            try:
                texts = self._replies(record.messages)
            except GlassformerError:
                self.notes["conversations left out, for the chat template refuses their roles or order"] += 1
                continue
            whole = [self._example(text, replies) for text, replies in texts]
            cut = [Example(one.ids[: self.length], one.answers[: self.length]) for one in whole]
            if not (kept := [one for one in cut if one.asked]):
                self.notes[f"conversations left out, with no reply within {self.length} tokens"] += 1
            elif any(len(one.ids) > self.length for one in whole):
                self.notes[f"conversations cut to {self.length} tokens"] += 1
            yield from kept

    def sample(self, model: Model, record: Record) -> str:
        question = self.opening(record.text, min(SAMPLE_TOKENS, self.length // 4))
        return f"{question} ▸ {model.chat(question, max_tokens=min(SAMPLE_TOKENS, self.length // 4))}"

    def _replies(self, messages: Sequence[Message]) -> list[tuple[str, list[Span]]]:
        """The conversation as the template writes it, and where the replies lie.

        That is one text, unless the template rewrites earlier turns as the talk goes on.
        """
        template, texts = require_template(self.checkpoint), []
        text: str = ""
        replies: list[Span] = []
        for turn, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            longer = template.render(messages[: turn + 1], to_reply=False)
            other = template.render([*messages[:turn], {**message, "content": _NO_REPLY}], to_reply=False)
            if not longer.startswith(text):
                texts.append((text, replies))
                replies = []
            text = longer
            replies.append((len(os.path.commonprefix([longer, other])), len(longer)))
        return [*texts, (text, replies)]

    def _example(self, text: str, replies: list[Span]) -> Example:
        listed, offsets = self.tokenizer.split_chat(text)
        self.check_known(max(listed))
        ids, (starts, ends) = numbers(listed), np.array(offsets).T
        answers = np.full_like(ids, NO_ANSWER)
        for start, end in replies:
            inside = np.flatnonzero((ends > start) & (starts < end))
            # The token that ends the turn is learned. A line break after it is the template's business.
            closing = [at for at in inside if listed[at] in self.tokenizer.special_ids]
            inside = inside[inside <= closing[-1]] if closing else inside
            answers[inside] = ids[inside]
        return Example(ids[:-1], answers[1:])
