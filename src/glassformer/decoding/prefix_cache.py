"""The KV caches of finished requests, from which a later prompt that begins alike can fork."""

import threading
from collections.abc import Hashable
from typing import NamedTuple

from glassformer.engines.interface import Engine, Handle, Ids, shared_length


class Prefix(NamedTuple):
    engine: Engine
    client: Hashable
    tokens: Ids
    handle: Handle  # has read those tokens, and reads no more


class PrefixCache:
    """A client is offered only its own, for the time saved would let it read another's prompt a token at a time."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._lock = threading.Lock()
        self.prefixes: list[Prefix] = []  # the oldest first. The list is replaced, never changed

    def of(self, engine: Engine, client: Hashable) -> list[Prefix]:
        return [prefix for prefix in self.prefixes if prefix.engine is engine and prefix.client == client]

    def keep(self, new: Prefix) -> None:
        """It takes the place of those that it begins with."""

        def is_replaced(old: Prefix) -> bool:
            return old.client == new.client and shared_length(old.tokens, new.tokens) == len(old.tokens)

        with self._lock:
            self.prefixes = [*(old for old in self.prefixes if not is_replaced(old)), new][-self._most :]

    def shrink_to(self, tokens: float) -> None:
        with self._lock:
            while self.prefixes and sum(len(prefix.tokens) for prefix in self.prefixes) > tokens:
                self.prefixes = self.prefixes[1:]
