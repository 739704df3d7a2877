"""The routes. Each calls a function of `explain/` on a run, and sends back what the page's types.js states."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field, NonNegativeInt
from starlette.datastructures import Headers
from torch import Tensor

from glassformer.decoding.sampling import choose
from glassformer.decoding.settings import Settings
from glassformer.errors import GlassformerError, check_count, is_out_of_memory, log, what_did_not_fit
from glassformer.explain import page_data
from glassformer.explain.answers import logits_at, read_answer, read_step
from glassformer.explain.attribution import FEWEST_ORDERS, attribute
from glassformer.explain.effects import edit_effect, head_effects, word_effects
from glassformer.explain.examples import example_word
from glassformer.explain.listing import listed
from glassformer.explain.query_token import attentions, choose_focus, views_of
from glassformer.explain.ranking import rank_for
from glassformer.explain.selection import select
from glassformer.explain.switches import Expert, Head, Link
from glassformer.explain.trace import Trace, read_only
from glassformer.lessons.markdown import Lessons
from glassformer.model import Model
from glassformer.page.document import document
from glassformer.server.guard import check_site, opens
from glassformer.server.lessons import add_lessons
from glassformer.server.limits import LIMITS, check_limit, check_work
from glassformer.server.refusal import Refusal
from glassformer.server.runs import Run, Runs, most_tokens
from glassformer.server.watching import WatchClient, check_client

Range = tuple[NonNegativeInt, NonNegativeInt]  # of tokens: the first, and one past the last
Text = Annotated[str, Body()]
Position = Annotated[int, Body(ge=0)]
OfRun = Annotated[Run, Body(embed=True)]

_PAGES = (("GET", "/"), ("GET", "/lessons"))  # they hold no data
_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Cache-Control": "no-store"}


class Switches(BaseModel):
    heads: list[Head] = []
    links: list[Link] = []
    experts: list[Expert] = []
    positions: bool = False
    mask: bool = False


class Draw(BaseModel):
    position: NonNegativeInt
    temperature: float = Field(ge=0, le=10)
    top_p: float = Field(gt=0, le=1)


def create_app(models: dict[str, Model], lessons: Lessons, token: str | None) -> FastAPI:
    app, runs = FastAPI(openapi_url=None), Runs(models)
    explorer, course = document("explorer"), document("course")
    _guard(app, token, runs)
    app.get("/")(lambda: HTMLResponse(explorer))
    app.get("/lessons")(lambda: HTMLResponse(course))
    served = [listed(name, model.checkpoint, most_tokens(model)) for name, model in models.items()]
    app.post("/api/models")(lambda: {"models": served, "limits": LIMITS})
    _add_looking(app, runs)
    _add_changing(app, runs)
    add_lessons(app, runs, lessons)
    return app


def _guard(app: FastAPI, token: str | None, runs: Runs) -> None:
    @app.middleware("http")
    async def check(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            check_site(request.headers, any_host=token is not None)
            if (request.method, request.scope["path"]) not in _PAGES:
                _check_call(request.headers, token)
            response = await answer(request)
        except Refusal as refusal:
            response = _refused(request, refusal)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            runs.forget()
            cause = what_did_not_fit(error, "a request")
            log.warning("%s Serve fewer or smaller models, or close other programs.", cause)
            response = _refused(request, Refusal("memory", 503))
        response.headers.update(_HEADERS)
        return response

    app.add_middleware(WatchClient)
    app.exception_handler(GlassformerError)(_refused)
    app.exception_handler(RequestValidationError)(lambda request, _: _refused(request, Refusal("request", 400)))


def _check_call(headers: Headers, token: str | None) -> None:
    if not opens(headers.get("x-glassformer-token", ""), token):
        raise Refusal("token", 403)
    if "transfer-encoding" in headers:  # its size is not known beforehand
        raise Refusal("body", 411)
    check_limit("body", int(headers.get("content-length", 0)))


def _refused(request: Request, error: Exception) -> Response:
    if not isinstance(error, Refusal):
        return JSONResponse({"code": None, "message": str(error)}, 400)
    facts = {"code": error.code, "message": str(error), "limit": error.limit, "amount": error.amount}
    return JSONResponse(facts, error.status)


def _add_looking(app: FastAPI, runs: Runs) -> None:
    @app.post("/api/scene")
    def describe(run: OfRun) -> Any:
        trace = runs.trace(run)
        word = example_word(trace)
        with runs.turn():
            return page_data.describe(trace, select(trace, choose_focus(trace, word, None, None))) | {
                "model": run.model
            }

    @app.post("/api/tensor")
    def tensor(run: OfRun, name: Text, index: Annotated[list[NonNegativeInt | None], Body(max_length=2)]) -> Any:
        """A part of a tap: never more than one head's table, one vector for each head, or one router's table."""
        trace = runs.trace(run)
        is_too_much = all(at is None for at in index) and not name.endswith(".routing")
        if name not in trace or name == "logits" or is_too_much:
            raise Refusal("request", 400)
        for at, size in zip(index, trace[name].shape, strict=False):
            check_count("The index", at or 0, least=0, most=size - 1)
        return _numbers(trace[name][tuple(slice(None) if at is None else at for at in index)])

    @app.post("/api/thumbnails")
    def thumbnails(run: OfRun, attention: Text) -> Any:
        trace = runs.trace(run)
        with runs.turn():
            return _numbers(page_data.thumbnails(trace, choose_focus(trace, None, None, attention)))

    @app.post("/api/ranking")
    def ranking(
        run: OfRun, attention: Text, query: Annotated[Range, Body()], key: Annotated[Range | None, Body()] = None
    ) -> Any:
        trace = runs.trace(run)
        focus = choose_focus(trace, None, query[0], attention)
        for (first, end), stack in ((query, focus.stack), (key or (0, 1), focus.key_stack)):
            check_count("The end of a selection", end, least=first + 1, most=len(trace.labels[stack]))
        check_limit("selection", query[1] - query[0])
        with runs.turn():
            return rank_for(trace, replace(focus, positions=tuple(range(*query))), key and range(*key))

    @app.post("/api/step")
    def step(run: OfRun, position: Position) -> Any:
        return read_step(_with_logits_at(runs.trace(run), position), position)


def _add_changing(app: FastAPI, runs: Runs) -> None:
    @app.post("/api/draw")
    def draw(run: OfRun, draw: Draw) -> int:
        logits = logits_at(_with_logits_at(runs.trace(run), draw.position), draw.position)
        settings = Settings(temperature=draw.temperature, top_p=draw.top_p)
        return choose(logits.copy(), settings, np.random.default_rng())  # it writes over what it is given

    @app.post("/api/without")
    def without(run: OfRun, off: Switches) -> Any:
        trace, edits = runs.trace(run), runs.model(run).switch_off(**dict(off))
        if trace.plan.kind == "encoder-decoder":  # with edits, each new token may run the model again
            check_work(trace.plan, _count_tokens(trace), runs_a_token=1)
        with runs.turn():
            edited = runs.record(run, ["logits"] if "logits" in trace else [], edits)
            return {
                "answer": read_answer(edited),
                "change": edit_effect(trace.origin, (trace.texts, trace.tokens), edits),
            }

    @app.post("/api/effects")
    def effects(run: OfRun, of: Annotated[str, Body(pattern="^(words|heads)$")]) -> Any:
        trace = runs.trace(run)
        if of == "words":
            check_work(trace.plan, _count_tokens(trace), runs_a_token=1)
        else:
            heads = sum(layer.heads for view in views_of(trace.plan) for layer in attentions(trace.plan, view))
            check_work(trace.plan, _count_tokens(trace), runs=heads)
        with runs.turn():
            measure = word_effects if of == "words" else head_effects
            return measure(trace.origin, (trace.texts, trace.tokens), check_client)

    @app.post("/api/attribute")
    def attribute_words(run: OfRun) -> Any:
        trace, model = runs.trace(run), runs.model(run)
        check_work(trace.plan, _count_tokens(trace), runs_a_token=FEWEST_ORDERS / 2)  # on half the text, on average
        with runs.turn():
            return attribute(model.checkpoint, model.engine(), (trace.texts, trace.tokens), check_client)._asdict()


def _numbers(tensor: Tensor) -> Response:
    """Bare fp32, which the page can use with no copy."""
    content = read_only(tensor).astype("<f4", copy=False).tobytes()
    return Response(content, headers={"Shape": str(list(tensor.shape))})


def _count_tokens(trace: Trace) -> int:
    return sum(map(len, trace.labels.values()))


def _with_logits_at(trace: Trace, position: int) -> Trace:
    if "logits" not in trace or position >= len(list(trace.labels.values())[-1]):
        raise Refusal("request", 400)
    return trace
