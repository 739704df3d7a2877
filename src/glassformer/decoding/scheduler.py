"""Continuous batching: requests join and leave one batch between any two steps. Beam search alone has its own loop.

A step gives each decoding request its next token, and reads a chunk of the new prompts with them (the prefill). What
another request of the same client has read already is forked, and not read again. A request that has a step to itself
uses it for speculative decoding.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from glassformer.decoding.prefix_cache import Prefix, PrefixCache
from glassformer.decoding.request import Request
from glassformer.decoding.speculation import Speculation
from glassformer.engines.interface import Engine, Handle, shared_length

_WORTH_WAITING = 64  # tokens that two new prompts have in common


@dataclass(frozen=True)
class Capacity:
    """Left out, there is no limit."""

    running: float = math.inf  # requests in one step
    cache_tokens: float = math.inf  # in all KV caches together, unless one alone needs more
    prefill_tokens: float = math.inf  # in one step. The decoding requests wait that long for their next token


class Scheduler:
    def __init__(self, engine: Engine, capacity: Capacity | None = None, prefixes: PrefixCache | None = None) -> None:
        self._engine = engine
        self._capacity = capacity or Capacity()
        self._prefixes = prefixes
        self._groups: dict[Request, object] = {}  # the requests that joined together have the same
        self._speculations: dict[Request, Speculation | None] = {}
        self.requests: list[Request] = []  # those that are not done, in the order in which they get places

    def join(self, requests: Sequence[Request]) -> None:
        self._groups |= dict.fromkeys(requests, object())
        self._share_places()

    def leave(self, requests: Sequence[Request]) -> None:
        for request in requests:
            request.handle = None
            self._groups.pop(request, None)
            self._speculations.pop(request, None)
        self._share_places()

    def run(self, requests: Sequence[Request]) -> Iterator[None]:
        """For a caller that has the scheduler to itself. Yields after each step, and raises the first error."""
        self.join(requests)
        while self.requests:
            for request in self.step():
                if request.error:
                    raise request.error
            yield

    def step(self) -> list[Request]:
        """Returns the requests that took part."""
        running = self._make_room()
        chunks = {request: 1 for request in running if request.handle and request.unread == 1}
        try:
            self._add_prefills(chunks, running)
            if len(running) == 1 and (speculation := self._speculation_for(running[0])):
                if speculation.step(running[0]):
                    self._end(running[0])
            elif chunks:
                self._decode(chunks)
        except Exception as error:  # such as no memory. These caches are spoilt, but later requests can be served
            for request in chunks:
                self._end(request, error)
        if done := [request for request in chunks if request.is_done]:
            self.leave(done)
        return list(chunks)

    def _share_places(self) -> None:
        """Clients take turns, and within one so do its groups. So a call for many texts holds up no other."""
        by_group = _in_turns(list(self._groups), self._groups.__getitem__)
        self.requests = _in_turns(by_group, lambda request: request.client)

    def _make_room(self) -> list[Request]:
        """The first requests that fit. One that has to give its cache up reads its tokens again in its turn."""
        if self._capacity.cache_tokens == self._capacity.running == math.inf:
            return self.requests
        running: list[Request] = []
        room, has_place = self._capacity.cache_tokens, True
        for request in self.requests:
            size = len(request.job.source or ()) + request.length
            has_place = has_place and len(running) < self._capacity.running and (size <= room or not running)
            if has_place:
                running.append(request)
                room -= size
            elif request.handle and size <= room:
                room -= size
            else:
                request.handle = None
        if self._prefixes:  # the room of a request that has not begun is still free, and a prefix may be its beginning
            self._prefixes.shrink_to(room + sum(request.length for request in running if not request.handle))
        return running

    def _add_prefills(self, chunks: dict[Request, int], running: list[Request]) -> None:
        """Notes in `chunks` how many tokens of each prompt this step reads, the shortest first, and opens them."""
        budget = self._capacity.prefill_tokens
        chosen: list[Request] = []
        for request in sorted((one for one in running if one not in chunks), key=lambda one: one.unread):
            if budget <= 0:
                break
            chunks[request] = 0  # from here on, an error is this request's too
            if not request.handle and not self._open(request, running, chosen):
                del chunks[request]
                continue
            chosen.append(request)
            chunks[request] = int(min(request.unread, budget))
            budget -= chunks[request] + (0 if request.handle else len(request.job.source or ()))
        if unopened := [request for request in chosen if not request.handle]:  # their sources are encoded together
            handles = self._engine.start([request.job.source or () for request in unopened])
            for request, handle in zip(unopened, handles, strict=True):
                request.handle = handle

    def _open(self, request: Request, running: list[Request], chosen: list[Request]) -> bool:
        """Forks what it can, less one token to give logits. False if it gains by waiting for one of the `chosen`."""

        def is_kin(other: Request) -> bool:
            return other.client == request.client and other.job.source == request.job.source

        wanted, kin = request.tokens[:-1], filter(is_kin, running)
        offers = [
            (min(shared_length(one.job.prompt, wanted), one.handle.length), one.handle) for one in kin if one.handle
        ]
        if not request.job.source:
            kept = self._prefixes.of(self._engine, request.client) if self._prefixes else []
            offers = [(0, self._empty), *offers, *((shared_length(one.tokens, wanted), one.handle) for one in kept)]
        length, parent = max(offers, key=lambda offer: offer[0], default=(0, None))
        for other in filter(is_kin, chosen):
            shared = shared_length(other.job.prompt, wanted)
            if parent is None or shared >= length + _WORTH_WAITING or length < shared == len(wanted):
                return False
        if parent:
            request.handle = parent.fork(length)
            request.cached_tokens = request.cached_tokens if request.new else length
        return True

    @cached_property
    def _empty(self) -> Handle:
        """A decoder's sequences are all forks of this one, and so pass their freed pages on."""
        return self._engine.start([()])[0]

    def _decode(self, chunks: dict[Request, int]) -> None:
        tokens = [request.next_tokens(size) for request, size in chunks.items()]
        logits = self._engine.step([request.handle for request in chunks], tokens)
        for request, row in zip(chunks, logits, strict=True):
            try:
                if not request.unread and request.advance(row):
                    self._end(request)
            except Exception as error:  # one request's fault, which must not hold up the others
                self._end(request, error)

    def _speculation_for(self, request: Request) -> Speculation | None:
        """Only where the text is the same with it."""
        if not (request.new and request.unread == 1 and self._engine.is_same_in_any_batch):
            return None
        if request not in self._speculations:
            drafter = request.make_drafter(request.job)
            self._speculations[request] = Speculation(self._engine, drafter) if drafter else None
        return self._speculations[request]

    def _end(self, request: Request, error: Exception | None = None) -> None:
        if self._prefixes and request.handle and not error and not request.job.source:
            self._prefixes.keep(Prefix(self._engine, request.client, request.tokens[:-1], request.handle))
        request.error = error
        request.is_done = True


def _in_turns(requests: list[Request], owner_of: Callable[[Request], Hashable]) -> list[Request]:
    """Each owner's first, then each one's second, and so on."""
    counts = Counter[Hashable]()
    turns = {}
    for request in requests:
        counts[owner_of(request)] += 1
        turns[request] = counts[owner_of(request)]
    return sorted(requests, key=turns.__getitem__)
