"""The course as the page reads it. page/scripts/course/types.js states the same shapes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import cache, partial

from glassformer.checkpoints.hub import BUILTIN_FOLDER, BUILTIN_NAMES
from glassformer.errors import GlassformerError, check_choice
from glassformer.explain.page_data import Plain
from glassformer.lessons import recorded
from glassformer.lessons.checking import NoSuchModel, check
from glassformer.lessons.jobs import Ask, do, fixed_code
from glassformer.lessons.live_training import MOST_CHARACTERS
from glassformer.lessons.markdown import Lesson, Lessons, Page
from glassformer.model import Model, load
from glassformer.nn.kernels import ENGINES


def describe(lessons: Lessons, results: Mapping[Ask, Plain]) -> Plain:
    """With those of the results that these lessons use."""
    return {
        "lessons": {language: [_lesson(one) for one in some] for language, some in lessons.items()},
        "practice": {language: practice_text(some) for language, some in lessons.items()},
        "recordings": [{"ask": ask.model_dump(), "result": results[ask]} for ask in asks_of(lessons) if ask in results],
        "experiments": recorded("experiments"),
        "learning": recorded("learning"),
        "fixedCode": fixed_code(),
    }


def offline(lessons: Lessons, engine: str = "auto") -> Plain:
    """With a recording for every figure. Those that the package lacks are made now."""
    check_choice("engine", engine, ENGINES)
    opened, results = cache(partial(open_named, engine=engine)), dict(recordings())

    def result_of(ask: Ask) -> Plain:
        results[ask] = results.get(ask) or do(opened(ask.model), ask)
        return results[ask]

    check(lessons, result_of)
    return describe(lessons, results)


@cache
def recordings() -> Mapping[Ask, Plain]:
    """Those that come with the package."""
    return {Ask(**one["ask"]): one["result"] for one in recorded("models")}


def asks_of(lessons: Lessons) -> list[Ask]:
    pages = (page for some in lessons.values() for lesson in some for page in lesson.pages)
    return list(dict.fromkeys(ask for page in pages if page.figure for ask in page.figure.asks()))


def open_named(name: str, engine: str = "auto") -> Model:
    try:
        return load(BUILTIN_FOLDER / name if name in BUILTIN_NAMES else name, engine=engine)
    except GlassformerError as error:
        raise NoSuchModel(error) from error


def record(asks: Iterable[Ask], open_model: Callable[[str], Model] = open_named) -> list[Plain]:
    opened = cache(open_model)
    return [{"ask": ask.model_dump(), "result": do(opened(ask.model), ask)} for ask in asks]


def practice_text(lessons: list[Lesson]) -> str:
    """What the tiny decoder learns unless the learner has a better idea: the course itself."""
    paragraphs = (paragraph for lesson in lessons for page in lesson.pages for paragraph in page.prose)
    return "\n".join(paragraphs)[:MOST_CHARACTERS]


def _lesson(lesson: Lesson) -> Plain:
    pages = [_page(page) for page in lesson.pages]
    return {"name": lesson.name, "question": lesson.question, "terms": lesson.terms, "pages": pages}


def _page(page: Page) -> Plain:
    figure = page.figure and page.figure.model_dump()
    return {"heading": page.heading, "html": page.html, "figure": figure, "quizzes": [*map(asdict, page.quizzes)]}
