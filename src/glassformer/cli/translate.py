"""The `translate` command."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from glassformer.cli import options as arg
from glassformer.cli.decoding import with_decoding
from glassformer.cli.defaults import ModelFlags, with_writer_flags
from glassformer.cli.output import notice, print_json, printable
from glassformer.cli.tables import Input, Job, with_input
from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.decoding.settings import Options
    from glassformer.model import Model

To = Annotated[
    str | None,
    Option(
        metavar="LANGUAGE",
        help="Such as Chinese, 英语 or de. Left out, Chinese goes into English and all else into Chinese.",
    ),
]


@with_decoding
@with_writer_flags
@with_input
def translate(
    source: Input,
    flags: ModelFlags,
    options: "Options",
    text: arg.Text = None,
    *,
    to: To = None,
    json: arg.Json = False,
) -> None:
    """Translate a text of any length, sentence by sentence."""
    if table := source.table(text):
        table.choose(source=True)
    texts = table.some_texts() if table else source.texts(text)
    loaded = _open(flags, texts, to)
    to = _shared_target(loaded, texts) if to is None else to
    if table:
        job = Job(["translation"], lambda rows: [[new] for new in loaded.translate(rows, to=to, **options)], 32)
        source.answer(table, job, json)
        return
    translations = loaded.translate(texts, to=to, **options)
    if json:
        print_json(translations if source.file else translations[0])
    elif source.file:
        _print_lines(texts, translations)
    else:
        print(printable(translations[0], keep="\n\t"))


def _open(flags: ModelFlags, texts: Sequence[str], to: str | None) -> "Model":
    from glassformer.checkpoints.hub import locate
    from glassformer.tasks.directions import CHINESE_TO_ENGLISH, T5, best_model, typed_task
    from glassformer.tasks.inputs import check_text
    from glassformer.text.languages import LANGUAGES, find_language, usual_target

    typed, body = typed_task(check_text(texts[0]))
    sample = "\n".join([body, *texts[1:]])
    target = find_language(to) if to is not None else typed.target if typed and typed.target else usual_target(sample)
    if flags.model is not None:
        return flags.load(flags.model)
    if target not in LANGUAGES:
        names = ", ".join(language.name for language in LANGUAGES)
        raise GlassformerError(f"No default model writes {target.name!r}. Name one with -m, or choose from {names}.")
    is_summary = to is None and body.lower().startswith(("summarize:", "summarise:"))
    name = T5 if is_summary else best_model(sample, target)
    if name == CHINESE_TO_ENGLISH:
        try:
            locate(name)
        except GlassformerError as error:
            notice(str(error))
            name = "translator"  # which needs no network
    return flags.load_default(name)


def _shared_target(model: "Model", texts: Sequence[str]) -> str | None:
    """A file goes into one language: that of the task in its first line, or else the one that most of it calls for."""
    from glassformer.tasks.directions import Abilities, choose_direction, require_translator, typed_task

    checkpoint, sample = model.checkpoint, "\n".join(texts)
    require_translator(checkpoint, sample, None)
    abilities = Abilities.of(checkpoint)
    targets = {typed.target for typed, _ in map(typed_task, texts) if typed}
    if len(targets) > 1 or abilities.reads_whole(texts[0]):
        return None
    target = targets.pop() if targets else choose_direction(abilities, sample, None, None).target
    return target.name if target else None


def _print_lines(lines: Sequence[str], translations: Sequence[str]) -> None:
    """One for each line of the file. Its blank lines stay, since they part the paragraphs."""
    printed = 0
    for line, translation in zip(lines, translations, strict=True):
        number = getattr(line, "number", printed + 1)
        print("\n" * (number - printed - 1) + printable(translation))
        printed = number
