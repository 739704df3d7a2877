"""Requests take turns on the cores, and one whose client has gone gives its turn up."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from glassformer.server.limits import LIMITS
from glassformer.server.refusal import Refusal
from glassformer.server.watching import check_client

_GLANCE = 0.05  # seconds between a waiting request's looks at its client


class Queue:
    def __init__(self) -> None:
        self._waiting: deque[object] = deque()  # the first is at work
        self._moved = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._moved:
            if len(self._waiting) > LIMITS["queue"]:
                raise Refusal("queue", 503)
            self._waiting.append(ticket := object())
        try:
            with self._moved:
                while self._waiting[0] is not ticket:
                    check_client()
                    self._moved.wait(_GLANCE)
            check_client()
            yield
        finally:
            with self._moved:
                self._waiting.remove(ticket)
                self._moved.notify_all()
