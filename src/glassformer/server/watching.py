"""Noticing that a request's client has gone."""

import asyncio
import threading
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from glassformer.server.refusal import Refusal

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
