"""The routes of the course: its texts, live figures, and one training run at a time."""

import secrets
import threading
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, get_args

from fastapi import Body, FastAPI, Response

from glassformer.errors import log
from glassformer.explain.page_data import Plain
from glassformer.lessons.checking import check
from glassformer.lessons.course import describe, recordings
from glassformer.lessons.jobs import WITHOUT_TEXT, Ask, Traced, do
from glassformer.lessons.live_training import learn
from glassformer.lessons.markdown import Lessons
from glassformer.page.document import to_json
from glassformer.server.limits import LIMITS, check_limit, check_work
from glassformer.server.refusal import Refusal
from glassformer.server.runs import Run, Runs

_RUNS_OF_A_FIGURE = 20  # at the most, as in a search


@dataclass
class _Training:
    """Only the page that began it knows its ticket, so nobody else sees its text or stops it."""

    ticket: str = field(default_factory=secrets.token_urlsafe)
    snapshots: list[Plain] = field(default_factory=list)
    stop: threading.Event = field(default_factory=threading.Event)
    state: str = "running"

    def run(self, text: str, readable: bool) -> None:
        def wants_stop() -> bool:
            return self.stop.is_set() or not threading.main_thread().is_alive()

        try:
            for snapshot in learn(text, wants_stop=wants_stop, readable=readable):
                self.snapshots.append(snapshot)
            self.state = "stopped" if self.stop.is_set() else "ended"
        except Exception:
            log.exception("The lesson's training failed.")
            self.state = "failed"


def check_lessons(runs: Runs, lessons: Lessons) -> None:
    """A teacher hears of a mistake now, and not from the class."""

    @cache
    def result(ask: Ask) -> Plain | None:
        return _result(runs, ask) if ask.model in runs.models else recordings().get(ask)

    check(lessons, result)


def _result(runs: Runs, ask: Ask) -> Plain:
    model = runs.model(Run(model=ask.model, text=""))
    for text in [ask.text, *ask.among] * (ask.job not in WITHOUT_TEXT):
        tokens = model.tokenize(runs.text(Run(model=ask.model, text=text)))
        check_work(model.plan, len(tokens.ids), runs=_RUNS_OF_A_FIGURE)
    with runs.turn():
        return do(model, ask)


def add_lessons(app: FastAPI, runs: Runs, lessons: Lessons) -> None:
    course, starting = to_json(describe(lessons, recordings())), threading.Lock()
    readable = any(model.runtime.readable for model in runs.models.values())
    trainings: list[_Training] = []  # the one before the latest stays, so that its page can fetch the end
    app.post("/api/course")(lambda: Response(course, media_type="application/json"))

    @app.post("/api/figure")
    def figure(ask: Ask) -> Any:
        if ask.job in get_args(Traced):  # live, those are fetched a head at a time
            raise Refusal("request", 400)
        return _result(runs, ask)

    @app.post("/api/learn")
    def start(text: Annotated[str, Body(embed=True)]) -> str:
        check_limit("practice", len(text))
        if len(text.strip()) < LIMITS["leastPractice"]:
            raise Refusal("leastPractice", 400, LIMITS["leastPractice"], len(text.strip()))
        with starting:
            if trainings and trainings[-1].state == "running":
                raise Refusal("training", 503)
            trainings[:] = [*trainings[-1:], training := _Training()]
            threading.Thread(target=training.run, args=(text, readable)).start()
        return training.ticket

    @app.post("/api/learning")
    def watch(
        ticket: Annotated[str, Body()], since: Annotated[int, Body(ge=0)], stop: Annotated[bool, Body()] = False
    ) -> Any:
        training = next((one for one in trainings if one.ticket == ticket), None)
        if training is None:  # the server was started anew, or others have trained since
            return {"state": "unknown", "snapshots": []}
        if stop:
            training.stop.set()
        return {"state": training.state, "snapshots": training.snapshots[since:]}  # in this order, none is missed
