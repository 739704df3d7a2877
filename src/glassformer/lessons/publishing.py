"""The course for people who install nothing: as one file or as a site, whose models run in the page."""

from pathlib import Path

from glassformer.atomic import write_whole
from glassformer.errors import log
from glassformer.explain.page_data import Plain
from glassformer.explain.page_model import CannotRunInPage, carry, check_runs_in_page
from glassformer.lessons.course import Library, offline
from glassformer.lessons.markdown import Lessons
from glassformer.model import Model
from glassformer.page.document import Parts, document
from glassformer.page.site import PARTS, write_site


def write_recorded(path: Path, lessons: Lessons, library: Library) -> None:
    write_whole(path, document("course", offline(lessons, library)).encode())


def write_file(path: Path, lessons: Lessons, library: Library) -> None:
    course, models, parts = _with_models(lessons, library)
    write_whole(path, document("course", course, models=models, parts=parts).encode())


def write_as_site(folder: Path, lessons: Lessons, library: Library) -> None:
    course, models, parts = _with_models(lessons, library)
    write_site(folder, document("course", course, models=models, folder=PARTS), parts)


def _with_models(lessons: Lessons, library: Library) -> tuple[Plain, Plain, Parts]:
    """The named models must fit. One that only a figure names comes along if it does."""
    parts = Parts()
    for name, model in library.named.items():
        check_runs_in_page(name, model.checkpoint)
    course = offline(lessons, library)
    # Recordings come first, since one file is read from its start, and they show a figure before its model is needed.
    course["recordings"] = [one | {"result": parts.add(one["result"])} for one in course["recordings"]]
    course["learning"] = {language: parts.add(run) for language, run in course["learning"].items()}
    origins = {name: model.origin for name, model in library.opened.items() if _fits(name, model)}
    return course, carry(origins, parts), parts


def _fits(name: str, model: Model) -> bool:
    try:
        check_runs_in_page(name, model.checkpoint)
    except CannotRunInPage as error:
        log.warning("%s Its figures are recorded.", error)
        return False
    return True
