"""The command line: one thin command for each verb.

PyTorch is imported only inside commands, so that `--help` answers at once.
"""

import io
import logging
import sys
from contextlib import suppress

import typer

from glassformer.cli import (
    answer,
    attend,
    chat,
    classify,
    embed,
    entities,
    evaluate,
    experiment,
    explain,
    fill,
    generate,
    index,
    info,
    lessons,
    predict,
    search,
    serve,
    train,
    translate,
)
from glassformer.cli.output import NoticeHandler, notice
from glassformer.cli.verb import Verb
from glassformer.errors import GlassformerError, log

app = typer.Typer(
    help="A Transformer you can see through. Layers, heads and positions count from 0.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    predict.predict,
    generate.generate,
    translate.translate,
    chat.chat,
    fill.fill,
    classify.classify,
    entities.entities,
    embed.embed,
    index.index,
    search.search,
    answer.answer,
    explain.explain,
    serve.serve,
    lessons.lessons,
    attend.attend,
    train.train,
    evaluate.evaluate,
    experiment.experiment,
    info.info,
):
    app.command(cls=Verb)(command)


def main() -> None:
    # A console may lack some characters. Bytes that do not decode are refused later, with a message.
    for stream, errors in ((sys.stdout, "backslashreplace"), (sys.stdin, "surrogateescape")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=errors)
    handler, level = NoticeHandler(logging.INFO), log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)  # what is not worth a notice may still be a note in a table
    try:
        try:
            app(prog_name="glassformer")
        finally:
            sys.stdout.flush()  # so that a full disk shows here, and not as Python ends
    except OSError as error:
        notice(
            f"Error: Cannot {'use ' + str(error.filename) if error.filename else 'write'}: {error.strerror or error}."
        )
        with suppress(OSError):
            sys.stdout.close()
        sys.exit(2)
    except GlassformerError as error:
        notice(f"Error: {error}")
        sys.exit(2)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
