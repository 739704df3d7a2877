"""Written texts in OpenAI's shapes: whole, or as the events of a stream."""

import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from glassformer.decoding.request import Logprobs, Request
from glassformer.server.api.orders import Order
from glassformer.text.chat_template import REASONING
from glassformer.text.tools import CALLS, ToolCall

Json = dict[str, Any]
_LEAST = -9999.0  # JSON has no minus infinity
_CONTEXT = 8  # earlier tokens, on which the text of the next may depend


class Choice(ABC):
    """One text, and how much of it has been sent."""

    prefix: str  # of an answer's id
    whole_object: str
    chunk_object: str

    def __init__(self, order: Order, index: int, text: Request) -> None:
        self._order, self._index, self._text = order, index, text
        self._seen = self._sent_tokens = 0
        self._has_ended = False
        self._stream = order.writer.text_stream()

    def whole(self) -> Json:
        part, reason = self._news(is_done=True)
        return self._choice(self._in_whole(part), self._chances(is_done=True), reason)

    def opening(self) -> list[Json]:
        return []

    def chunks(self) -> Iterator[Json]:
        is_done = self._text.is_done  # first, since a step may be adding to the text
        if self._has_ended or (not is_done and self._seen == len(self._text.new)):
            return
        part, reason = self._news(is_done)
        if part or (is_done and self._text.top_logprobs is not None):
            yield self._choice(self._in_chunk(part), self._chances(is_done), None)
        if is_done:
            self._has_ended = True
            yield self._choice(self._in_chunk({}), None, reason)

    def _news(self, is_done: bool) -> tuple[Json, str]:
        """What has not been sent, and why the text ends if it does."""
        self._seen = len(self._text.new)
        part = self._unsent(self._stream.more(self._text.new, self._seen, finished=is_done), is_done)
        return part, "length" if self._was_cut(is_done) else "tool_calls" if CALLS in part else "stop"

    def _was_cut(self, is_done: bool) -> bool:
        return is_done and self._text.job.was_cut(self._text.new)

    def _chances(self, is_done: bool) -> Json | None:
        """Those not sent, of the tokens that show in the text: no end token, and no part of a stop string."""
        if self._text.top_logprobs is None:
            return None
        new, writer = self._text.new, self._order.writer
        first, end = self._sent_tokens, self._seen
        start = max(first - _CONTEXT, 0)
        shown = writer.text(new[start:end], finished=is_done)
        while end > first and not self._was_cut(is_done) and writer.text(new[start : end - 1]).startswith(shown):
            end -= 1
        self._sent_tokens = end
        return self._logprobs([*zip(new[first:end], self._text.logprobs[first:end], strict=True)])

    def _spelling(self, token: int) -> bytes:
        return self._order.tokenizer.spell(token) or self._order.tokenizer.piece(token)

    def _name(self, token: int) -> str:
        return self._spelling(token).decode(errors="backslashreplace")

    def _choice(self, part: Json, chances: Json | None, reason: str | None) -> Json:
        choice = {"index": self._index, **part, "logprobs": chances, "finish_reason": reason}
        if reason and self._text.job.loops(self._text.new):  # OpenAI has no finish_reason for that
            choice["stop_reason"] = "The reply kept repeating itself, so it was ended."
        return choice

    @abstractmethod
    def _in_whole(self, part: Json) -> Json: ...

    @abstractmethod
    def _in_chunk(self, part: Json) -> Json: ...

    @abstractmethod
    def _unsent(self, more: str, is_done: bool) -> Json: ...

    @abstractmethod
    def _logprobs(self, tokens: list[tuple[int, Logprobs]]) -> Json: ...


class ChatChoice(Choice):
    prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"
    _whole = ""
    _reasoning = _content = ""  # as sent

    def opening(self) -> list[Json]:
        return [self._choice(self._in_chunk({"role": "assistant", "content": ""}), None, None)]

    def _in_whole(self, part: Json) -> Json:
        return {"message": {"role": "assistant", "content": None if CALLS in part else ""} | part}

    def _in_chunk(self, part: Json) -> Json:
        calls = [{"index": index} | call for index, call in enumerate(part.get(CALLS, ()))]
        return {"delta": part | ({CALLS: calls} if calls else {})}

    def _unsent(self, more: str, is_done: bool) -> Json:
        self._whole += more
        reply = self._order.writer.reply(self._text.job.prompt, self._whole, finished=is_done)
        part = {
            REASONING: reply.reasoning[len(self._reasoning) :],
            "content": reply.content[len(self._content) :],
            CALLS: [*map(_call, reply.tool_calls)],
        }
        self._reasoning, self._content = max(self._reasoning, reply.reasoning), max(self._content, reply.content)
        return {key: value for key, value in part.items() if value}

    def _logprobs(self, tokens: list[tuple[int, Logprobs]]) -> Json:
        def entry(token: int, logprob: float) -> Json:
            return {"token": self._name(token), "logprob": max(logprob, _LEAST), "bytes": list(self._spelling(token))}

        return {
            "content": [
                entry(token, chance.chosen) | {"top_logprobs": [entry(*rival) for rival in chance.top]}
                for token, chance in tokens
            ]
        }


class CompletionChoice(Choice):
    prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"
    _offset = 0  # of the next token, in characters

    def _in_whole(self, part: Json) -> Json:
        return {"text": ""} | part

    _in_chunk = _in_whole

    def _unsent(self, more: str, is_done: bool) -> Json:
        return {"text": more} if more else {}

    def _logprobs(self, tokens: list[tuple[int, Logprobs]]) -> Json:
        # A character begins at each byte that continues none.
        sizes = (sum(byte & 0xC0 != 0x80 for byte in self._spelling(token)) for token, _ in tokens)
        *offsets, self._offset = accumulate(sizes, initial=self._offset)
        return {
            "tokens": [self._name(token) for token, _ in tokens],
            "token_logprobs": [max(chance.chosen, _LEAST) for _, chance in tokens],
            "top_logprobs": [
                {self._name(rival): max(logprob, _LEAST) for rival, logprob in [*chance.top, (token, chance.chosen)]}
                for token, chance in tokens
            ],
            "text_offset": offsets,
        }


class Answer:
    def __init__(self, order: Order, shape: type[Choice]) -> None:
        self._order, self._shape = order, shape
        self._choices = [shape(order, index, text) for index, text in enumerate(order.texts)]
        self._head = {"id": _new_id(shape.prefix + "-"), "created": int(time.time()), "model": order.request.model}

    def whole(self) -> Json:
        choices = [choice.whole() for choice in self._choices]
        return self._head | {"object": self._shape.whole_object, "choices": choices, "usage": self._usage()}

    def opening(self) -> str:
        return "".join(self._event([one]) for choice in self._choices for one in choice.opening())

    def news(self) -> str:
        return "".join(self._event([one]) for choice in self._choices for one in choice.chunks())

    def closing(self) -> str:
        usage = self._event([], usage=self._usage()) if self._order.request.stream_options.include_usage else ""
        return usage + "data: [DONE]\n\n"

    def _event(self, choices: list[Json], **rest: Any) -> str:
        return event(self._head | {"object": self._shape.chunk_object, "choices": choices} | rest)

    def _usage(self) -> Json:
        prompts = self._order.texts[:: self._order.request.n]
        read = sum(len(text.job.source or text.job.prompt) for text in prompts)
        written = sum(len(text.new) for text in self._order.texts)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": sum(text.cached_tokens for text in prompts)},
        }


def event(content: Json) -> str:
    """In ASCII, since some clients take U+2028 for the end of a line."""
    return f"data: {json.dumps(content, separators=(',', ':'))}\n\n"


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": _new_id("call_"), "type": "function", "function": function}


def _new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)
