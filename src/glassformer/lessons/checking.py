"""The mistakes in a figure that only its model, or its recording, can show."""

from collections.abc import Callable, Collection, Iterable

from glassformer.errors import GlassformerError, log
from glassformer.explain.page_data import Plain
from glassformer.lessons import recorded
from glassformer.lessons.figures import Answers, Chart, Figure, Traced
from glassformer.lessons.jobs import Ask
from glassformer.lessons.markdown import Lessons
from glassformer.lessons.source import Source


class NoSuchModel(GlassformerError):
    """A figure's model cannot be opened."""


def check(lessons: Lessons, result_of: Callable[[Ask], Plain | None]) -> None:
    """`result_of` gives None for a model that is not at hand, whose figure the page can only announce."""
    for page in (page for some in lessons.values() for lesson in some for page in lesson.pages):
        if page.figure is None:
            continue
        results = {ask: _result(ask, result_of, _asking(page.figure, ask, page.source)) for ask in page.figure.asks()}
        for model in dict.fromkeys(ask.model for ask, result in results.items() if result is None):
            place = page.source.place("model", model)
            log.warning("%s: the model %r is not served. Check its spelling, or add -m %s.", place, model, model)
        _check_figure(page.figure, {ask: one for ask, one in results.items() if one is not None}, page.source)


def _asking(figure: Figure, ask: Ask, source: Source) -> Source:
    panels = figure.panels if isinstance(figure, Answers) else []
    return next((source.within("panels", at) for at, panel in enumerate(panels) if panel.makes(ask)), source)


def _result(ask: Ask, result_of: Callable[[Ask], Plain | None], source: Source) -> Plain | None:
    try:
        return result_of(ask)
    except NoSuchModel as error:
        raise source.mistake(str(error), "model", ask.model) from error
    except GlassformerError as error:
        raise source.mistake(f"{ask.model}, on {ask.text[:20]!r}: {error}", "job") from error


def _check_figure(figure: Figure, results: dict[Ask, Plain], source: Source) -> None:
    if isinstance(figure, Traced) and results:
        _check_choices(figure, [result["scene"] for result in results.values()], source)
    elif isinstance(figure, Chart):
        measures = recorded("experiments")[figure.experiment]["measures"]
        _check_names(figure.names, measures[0]["sides"], source)
        if len(figure.titles) > len(measures) or not any(figure.titles):
            raise source.mistake(f"give from 1 to {len(measures)} titles, one for each measure.", "titles")
    elif isinstance(figure, Answers):
        for at, panel in enumerate(figure.panels):
            if panel.job == "classify" and (own := [one for ask, one in results.items() if panel.makes(ask)]):
                _check_names(
                    panel.names, [label["token"] for label in own[0]["choices"][0]], source.within("panels", at)
                )


def _check_choices(figure: Traced, scenes: list[Plain], source: Source) -> None:
    """The page would show its usual choice in place of one that does not fit."""
    name = figure.attention or scenes[0]["attention"]
    attentions = {one["name"]: one for one in scenes[0]["attentions"]}
    if name not in attentions:
        raise source.mistake(f"{figure.model} has no {name} attention, only {', '.join(attentions)}.", "attention")
    if figure.show in ("steps", "mask") and name == "encoder":
        raise source.mistake(f"{figure.show} shows the decoder. Leave this line out.", "attention")
    attention = attentions[name]
    if figure.show == "experts" and figure.layer not in (None, *(one["layer"] for one in scenes[0]["mixtures"])):
        raise source.mistake(f"layer {figure.layer} of {figure.model} has no experts.", "layer")
    for key, chosen, count in (
        ("layer", figure.layer, len(attention["layers"])),
        ("head", figure.head, attention["heads"]),
    ):
        if chosen is not None and chosen >= count:
            raise source.mistake(f"{figure.model} has {key}s 0 to {count - 1}, and no {key} {chosen}.", key)
    for key, word, side in (("word", figure.word, attention["queries"]), ("to", figure.to, attention["keys"])):
        texts = [scene["sides"][side]["text"] for scene in scenes[: 1 if figure.show == "compare" else None]]
        if lacking := [text for text in texts if word.lower() not in text.lower()]:
            words = f"{word!r} does not occur in {lacking[0][:40]!r}, which {name} attention has on that side."
            if lacking == texts:
                raise source.mistake(words, key)
            log.warning("%s: %s", source.place(key), words)


def _check_names(names: Iterable[str], known: Collection[str], source: Source) -> None:
    if unknown := [name for name in names if name not in known]:
        raise source.mistake(f"there is no {unknown[0]!r} to name, only {', '.join(known)}.", "names")
