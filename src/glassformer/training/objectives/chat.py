"""Conversations: the next token, in the assistant's turns only."""

from collections.abc import Iterable, Iterator, Sequence

from glassformer.data.records import Record
from glassformer.model import Model
from glassformer.tasks.inputs import require_template
from glassformer.text.chat_template import Message, TemplateRefusal
from glassformer.text.tokenizer import following
from glassformer.text.tools import Tool
from glassformer.training.loop.examples import NO_ANSWER, Example, numbers
from glassformer.training.objectives.objective import SAMPLE_TOKENS, Objective


class Chat(Objective):
    head = "next-token"
    kinds = ("decoder",)

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        for record in records:
            try:
                exchanges = list(self._exchanges(record.messages, record.tools))
            except TemplateRefusal:
                self.notes["conversations left out, for the chat template refuses their roles or order"] += 1
                continue
            whole = list(self._joined(exchanges))
            cut = map(self._cut, whole)
            if not (kept := [one for one in cut if one.asked]):
                self.notes[f"conversations left out, with no reply within {self.length} tokens"] += 1
            elif any(len(one.ids) > self.length for one in whole):
                self.notes[f"conversations cut to {self.length} tokens"] += 1
            yield from kept

    def sample(self, model: Model, record: Record) -> str:
        question = self.opening(record.text, min(SAMPLE_TOKENS, self.length // 4))
        return f"{question} ▸ {model.chat(question, max_tokens=min(SAMPLE_TOKENS, self.length // 4))}"

    def exchange(
        self, earlier: Sequence[Message], message: Message, tools: Sequence[Tool] = ()
    ) -> tuple[list[int], list[int]]:
        """For a reply, the very tokens that `chat` would read before it, and those that it should write."""
        prompt, reply, keeps_reasoning = require_template(self.checkpoint).exchange(earlier, message, tools)
        if not keeps_reasoning:
            self.notes["replies whose reasoning is left out, for the chat template has no place for it"] += 1
        asked, written = self._ids(prompt), following(self._ids, prompt, reply.rstrip())
        # What ends the turn is learned. A line break after it is the template's business.
        if (closing := self.checkpoint.tokenizers.turn_end) in written:
            written = written[: len(written) - written[::-1].index(closing)]
        elif self.tokenizer.end_id is not None:
            written.append(self.tokenizer.end_id)
        self.check_known(max(asked + written))
        return asked, written

    def _exchanges(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Iterator[tuple[list[int], list[int]]]:
        for turn, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            if turn == 0 and not require_template(self.checkpoint).can_speak_first:
                self.notes["opening turns of the assistant's, for which the chat template has no prompt"] += 1
                continue
            yield (exchange := self.exchange(messages[:turn], message, tools))
            if len(exchange[0]) > self.length:
                return

    def _cut(self, example: Example) -> Example:
        return Example(example.ids[: self.length], example.answers[: self.length])

    def _joined(self, exchanges: list[tuple[list[int], list[int]]]) -> Iterator[Example]:
        """One example serves all turns, unless the template rewrites earlier ones as the talk goes on."""
        ids: list[int] = []
        answers: list[int] = []
        for asked, written in exchanges:
            if asked[: len(ids)] != ids:
                yield Example(numbers(ids[:-1]), numbers(answers[1:]))
                answers = []
            ids, answers = asked + written, answers + [NO_ANSWER] * (len(asked) - len(answers)) + written
        yield Example(numbers(ids[:-1]), numbers(answers[1:]))

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer.split_chat(text)[0]
