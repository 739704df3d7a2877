"""Conversations: the next token, in the assistant's turns only."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glassformer.data.records import PIECES, WEIGHT, Record
from glassformer.data.turns import is_learned
from glassformer.engines.interface import shared_length
from glassformer.model import Model
from glassformer.tasks.inputs import require_template
from glassformer.text.chat_template import THINK, TOKEN_BREAK, Message, TemplateRefusal
from glassformer.text.tokenizer import following
from glassformer.text.tools import Tool
from glassformer.training.loop.examples import NO_ANSWER, Example, numbers
from glassformer.training.objectives.objective import SAMPLE_TOKENS, Objective


class Exchange(NamedTuple):
    asked: list[int]  # the very tokens that `chat` would read before a reply
    written: list[int]  # those that it should write
    weights: list[float]  # how much each of those counts in the loss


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
        reply = model.chat(question, max_tokens=min(SAMPLE_TOKENS, self.length // 4), temperature=0)
        return f"{question} ▸ {reply}"

    def exchange(self, earlier: Sequence[Message], message: Message, tools: Sequence[Tool] = ()) -> Exchange:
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
        return Exchange(asked, written, self._weights(message, prompt, reply, written))

    def _weights(self, message: Message, prompt: str, reply: str, written: list[int]) -> list[float]:
        weights = [message.get(WEIGHT, 1.0)] * len(written)
        if PIECES not in message:
            return weights
        # Templates trim a reply's words and lay out its thought anew, so spaces are no guide to where a piece lies.
        opened = len(prompt.rstrip()) - len(THINK) if prompt.rstrip().endswith(THINK) else len(prompt)
        text = prompt + reply
        places = [at for at in range(opened, len(text)) if _squeezed(text[at])]
        if (first := _squeezed(text[opened:]).find(_squeezed(message["content"]))) < 0:
            self.notes["replies left out, that are to be learned in part and that the chat template rewrites"] += 1
            return [0.0] * len(written)

        def tokens_before(place: int) -> int:
            before = following(self._ids, prompt, text[len(prompt) : place])
            return shared_length(before, written)

        start = tokens_before(places[first])
        for piece, weight in message[PIECES]:
            if size := len(_squeezed(piece)):
                first += size
                end = tokens_before(places[first - 1] + 1)
                weights[start:end] = [weight] * (end - start)
                start = max(start, end)
        return weights

    def _exchanges(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Iterator[Exchange]:
        for turn, message in enumerate(messages):
            if not is_learned(message):
                continue
            if turn == 0 and not require_template(self.checkpoint).can_speak_first:
                self.notes["opening turns of the assistant's, for which the chat template has no prompt"] += 1
                continue
            yield (exchange := self.exchange(messages[:turn], message, tools))
            if len(exchange.asked) > self.length:
                return

    def _cut(self, example: Example) -> Example:
        weights = None if example.weights is None else example.weights[: self.length]
        return Example(example.ids[: self.length], example.answers[: self.length], weights=weights)

    def _joined(self, exchanges: list[Exchange]) -> Iterator[Example]:
        """One example serves all turns, unless the template rewrites earlier ones as the talk goes on."""
        ids: list[int] = []
        weights: list[float] = []
        for exchange in exchanges:
            if exchange.asked[: len(ids)] != ids:
                yield _weighted(ids, weights)
                weights = []
            ids = exchange.asked + exchange.written
            weights += [0.0] * (len(exchange.asked) - len(weights)) + exchange.weights
        yield _weighted(ids, weights)

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer.split_chat(text)[0]


def _weighted(ids: list[int], weights: list[float]) -> Example:
    """Each token is asked for after those before it, unless its weight is 0."""
    answers = [token if weight else NO_ANSWER for token, weight in zip(ids, weights, strict=True)]
    uneven = None if {*weights} <= {0, 1} else np.array(weights[1:], np.float32)
    return Example(numbers(ids[:-1]), numbers(answers[1:]), weights=uneven)


def _squeezed(text: str) -> str:
    return "".join(text.split()).replace(TOKEN_BREAK, "")
