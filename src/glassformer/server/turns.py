"""Requests take turns on the cores, and one whose client has gone gives its turn up."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from glassformer.server.limits import LIMITS, Refusal

_GLANCE = 0.05  # seconds between a waiting request's looks at its client

_has_gone: ContextVar[threading.Event | None] = ContextVar("has_gone", default=None)


class WatchClient:
    """Middleware. Once a request's body is read, the only message still to come is that its client has gone."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        _has_gone.set(has_gone := threading.Event())
        watching: list[asyncio.Future[Message]] = []

        async def read() -> Message:
            if watching:
                return await asyncio.shield(watching[0])
            message = await receive()
            if message["type"] == "http.request" and not message.get("more_body"):
                watching.append(asyncio.ensure_future(receive()))
                watching[0].add_done_callback(lambda _: has_gone.set())
            return message

        try:
            await self._app(scope, read, send)
        finally:
            for watcher in watching:
                watcher.cancel()


def check_client() -> None:
    if (has_gone := _has_gone.get()) and has_gone.is_set():
        raise Refusal("gone", 400)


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
