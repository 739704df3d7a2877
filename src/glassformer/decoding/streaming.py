"""Turning a growing list of tokens into pieces of text, at a cost that does not grow with it."""

from collections.abc import Sequence
from typing import Protocol

from glassformer.decoding.stopping import cut_at_stop
from glassformer.engines.interface import Ids

_WINDOW = 48  # tokens that are decoded at a step, before the window moves on
_CONTEXT = 16  # tokens that it keeps when it does: what a token adds to a text depends on the last few alone
_SETTLED = 8  # characters that those must give, or else some of them are still being held back


class Decode(Protocol):
    def __call__(self, tokens: Ids, *, finished: bool, is_start: bool) -> str:
        """If not `finished`, only the text that more tokens cannot change."""


class TextStream:
    def __init__(self, decode: Decode, stops: Sequence[str]) -> None:
        self._decode = decode
        self._stops = stops
        self._start = 0  # of the window, in the tokens
        self._taken = 0  # characters of the window's text
        self._held = ""  # text that is a stop string, or may become one

    def more(self, tokens: Ids, count: int, *, finished: bool) -> str:
        """What the first `count` tokens add to the text for good, since the last call."""
        text = self._decode(tokens[self._start : count], finished=finished, is_start=not self._start)
        self._held += text[self._taken :]
        self._taken = max(self._taken, len(text))
        if count - self._start > _WINDOW:
            ending = self._decode(tokens[count - _CONTEXT : count], finished=finished, is_start=False)
            if len(ending) >= _SETTLED and text.endswith(ending[-_SETTLED:]):
                self._start, self._taken = count - _CONTEXT, len(ending)
        ready = cut_at_stop(self._held, self._stops, finished=finished)
        self._held = self._held[len(ready) :]
        return ready
