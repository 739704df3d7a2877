"""The course as the page reads it. page/scripts/course/types.js states the same shapes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cache

from glassformer.checkpoints.hub import BUILTIN_FOLDER, BUILTIN_NAMES
from glassformer.errors import GlassformerError, check_choice
from glassformer.explain.page_data import Plain, short_name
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


class Library:
    """The models that figures may name: those given by `names`, the built-in ones, and any other that can be opened."""

    def __init__(self, names: Sequence[str] = (), engine: str = "auto") -> None:
        check_choice("engine", engine, ENGINES)
        self.engine, self.named = engine, open_models(names, "auto", engine)
        self.opened = dict(self.named)

    def open(self, name: str) -> Model:
        if name not in self.opened:
            self.opened[name] = open_named(name, self.engine)
        return self.opened[name]

    def is_own(self, name: str) -> bool:
        """Then a recording under that name is of another model."""
        return name in self.named and self.named[name].checkpoint.folder.parent != BUILTIN_FOLDER


def offline(lessons: Lessons, library: Library | None = None) -> Plain:
    """With a recording for every figure. Those that the package lacks are made now."""
    models = library or Library()
    results = {ask: result for ask, result in recordings().items() if not models.is_own(ask.model)}

    def result_of(ask: Ask) -> Plain:
        results[ask] = results.get(ask) or do(models.open(ask.model), ask)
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


def open_models(names: Sequence[str], device: str, engine: str = "auto") -> dict[str, Model]:
    """These and the built-in ones, by the names that the page shows."""
    models: dict[str, Model] = {}
    for place in [*names, *(str(BUILTIN_FOLDER / one) for one in BUILTIN_NAMES)]:
        model = load(place, engine=engine, device=device)
        if all(model.checkpoint.folder != other.checkpoint.folder for other in models.values()):
            name = short_name(model.name)
            models[f"{name} ({len(models) + 1})" if name in models else name] = model
    return models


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
