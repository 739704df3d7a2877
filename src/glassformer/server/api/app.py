"""The routes."""

import asyncio
import base64
import time
from collections.abc import AsyncGenerator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from glassformer.model import Model
from glassformer.server.api.answers import Answer, ChatChoice, Choice, CompletionChoice, Json, event
from glassformer.server.api.errors import ApiError, as_api_error
from glassformer.server.api.gate import Gate, refused
from glassformer.server.api.orders import Order, order_chat, order_completion
from glassformer.server.api.requests import Chat, Completion, Embedding, Fields
from glassformer.server.api.served import Served
from glassformer.server.refusal import Refusal
from glassformer.server.watching import WatchClient

MOST_BYTES = 4_000_000  # of a request
BODY_SECONDS = 30  # or a body that never ends would keep its place for ever

Body = TypeVar("Body", bound=Fields)


def create_api(models: Mapping[str, Model], key: str | None = None) -> FastAPI:
    app, cores, started = FastAPI(openapi_url=None), ThreadPoolExecutor(1), int(time.time())
    app.state.served = served = {name: Served(model, cores) for name, model in models.items()}
    for one in served.values():
        cores.submit(one.warm_up).result()
    app.add_middleware(Gate, key=key)
    app.add_middleware(WatchClient)

    def find(name: str) -> Served:
        if name not in served:
            message = f"The model {name!r} is not served here. There is: {', '.join(served)}."
            raise ApiError(message, 404, "model_not_found", "model")
        return served[name]

    @app.exception_handler(HTTPException)
    def no_route(request: Request, error: HTTPException) -> Response:
        routes = "/v1/chat/completions, /v1/completions and /v1/embeddings take POST, and /v1/models takes GET."
        return refused(ApiError(f"There is no such route. {routes}", error.status_code, "unknown_url"))

    @app.get("/v1/models")
    async def list_models() -> Json:
        return {"object": "list", "data": [await describe(name) for name in served]}

    @app.get("/v1/models/{name:path}")
    async def describe(name: str) -> Json:
        context = find(name).model.plan.context
        return {"id": name, "object": "model", "created": started, "owned_by": "glassformer", "max_model_len": context}

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        one = find((asked := await _read(request, Chat)).model)
        order = await asyncio.to_thread(order_chat, one.model, asked, _sender(request))
        return await _write(one, order, ChatChoice)

    @app.post("/v1/completions")
    async def complete(request: Request) -> Response:
        one = find((asked := await _read(request, Completion)).model)
        order = await asyncio.to_thread(order_completion, one.model, asked, _sender(request))
        return await _write(one, order, CompletionChoice)

    @app.post("/v1/embeddings")
    async def embed(request: Request) -> Response:
        one = find((asked := await _read(request, Embedding)).model)
        return JSONResponse(await _embed(one, asked))

    return app


def _sender(request: Request) -> tuple[str, str]:
    """Its key and its address."""
    return request.headers.get("authorization", ""), request.client.host if request.client else ""


async def _read(request: Request, shape: type[Body]) -> Body:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > MOST_BYTES:
                    message = f"A request may have {MOST_BYTES:,} bytes. Send less at once."
                    raise ApiError(message, 413, "request_too_large")
    except TimeoutError as error:
        raise ApiError(f"The request's body did not arrive within {BODY_SECONDS} seconds.", 408, "timeout") from error
    except ClientDisconnect as error:
        raise Refusal("gone", 400) from error
    return shape.model_validate_json(body)


async def _write(served: Served, order: Order, shape: type[Choice]) -> Response:
    answer, steps = Answer(order, shape), served.write(order.texts)
    if order.request.stream:
        return _Events(_events(answer, steps))
    async for _ in steps:
        pass
    return JSONResponse(answer.whole())


async def _events(answer: Answer, steps: AsyncGenerator[None]) -> AsyncGenerator[str]:
    yield answer.opening()
    try:
        async with aclosing(steps):
            async for _ in steps:
                if news := answer.news():
                    yield news
        yield answer.closing()
    except Exception as error:  # the status has been sent. Clients raise an error when they meet this event
        yield event(as_api_error(error).body)


class _Events(StreamingResponse):
    media_type = "text/event-stream"
    body_iterator: AsyncGenerator[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.headers["Cache-Control"] = "no-store"
        async with aclosing(self.body_iterator):  # or a client that hangs up keeps its place until a collection
            await super().__call__(scope, receive, send)


async def _embed(served: Served, asked: Embedding) -> Json:
    width = served.model.plan.width * len(served.model.checkpoint.sentence.pooling)
    if asked.dimensions not in (None, width):
        raise ApiError(f"This model's vectors have {width} dimensions, and no other number.", field="dimensions")
    vectors, tokens = await served.embed(asked.texts)
    rows: list[Any] = vectors.tolist()
    if asked.encoding_format == "base64":
        rows = [base64.b64encode(row.astype("<f4").tobytes()).decode() for row in vectors]
    return {
        "object": "list",
        "model": asked.model,
        "data": [{"object": "embedding", "index": index, "embedding": row} for index, row in enumerate(rows)],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }
