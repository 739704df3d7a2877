"""The course as the page reads it. page/scripts/course/types.js states the same shapes."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache, partial
from typing import Any

from glassformer.checkpoints.hub import BUILTIN_FOLDER, BUILTIN_NAMES
from glassformer.errors import check_choice
from glassformer.explain.page_data import Plain
from glassformer.lessons import RECORDED
from glassformer.lessons.jobs import Ask, do, fixed_code
from glassformer.lessons.live_training import MOST_CHARACTERS
from glassformer.lessons.markdown import Lesson, Page
from glassformer.model import Model, load
from glassformer.nn.kernels import ENGINES

Lessons = dict[str, list[Lesson]]  # by language


def describe(lessons: Lessons) -> Plain:
    """With the recordings that come with the package, as far as these lessons use them."""
    asks = asks_of(lessons)
    return {
        "lessons": {language: [_lesson(one) for one in some] for language, some in lessons.items()},
        "practice": {language: practice_text(some) for language, some in lessons.items()},
        "recordings": [one for one in _recorded("models") if Ask(**one["ask"]) in asks],
        "experiments": _recorded("experiments"),
        "learning": _recorded("learning"),
        "fixedCode": fixed_code(),
    }


def offline(lessons: Lessons, engine: str = "auto") -> Plain:
    """With a recording for every figure. Those that the package lacks are made now."""
    check_choice("engine", engine, ENGINES)
    course = describe(lessons)
    recorded = {Ask(**one["ask"]) for one in course["recordings"]}
    missing = (ask for ask in asks_of(lessons) if ask not in recorded)
    course["recordings"] += record(missing, partial(open_named, engine=engine))
    return course


def asks_of(lessons: Lessons) -> list[Ask]:
    pages = (page for some in lessons.values() for lesson in some for page in lesson.pages)
    return list(dict.fromkeys(ask for page in pages if page.figure for ask in page.figure.asks()))


def open_named(name: str, engine: str = "auto") -> Model:
    return load(BUILTIN_FOLDER / name if name in BUILTIN_NAMES else name, engine=engine)


def record(asks: Iterable[Ask], open_model: Callable[[str], Model] = open_named) -> list[Plain]:
    opened = cache(open_model)
    return [{"ask": ask.model_dump(), "result": do(opened(ask.model), ask)} for ask in asks]


def practice_text(lessons: list[Lesson]) -> str:
    """What the tiny decoder learns unless the learner has a better idea: the course itself."""
    paragraphs = (paragraph for lesson in lessons for page in lesson.pages for paragraph in page.prose)
    return "\n".join(paragraphs)[:MOST_CHARACTERS]


def _lesson(lesson: Lesson) -> Plain:
    return {"name": lesson.name, "question": lesson.question, "pages": [_page(page) for page in lesson.pages]}


def _page(page: Page) -> Plain:
    figure = page.figure and page.figure.model_dump()
    return {"heading": page.heading, "html": page.html, "figure": figure, "quizzes": [*map(asdict, page.quizzes)]}


def _recorded(name: str) -> Any:
    return json.loads((RECORDED / f"{name}.json").read_bytes())
