"""The command line: one thin command for each verb.

PyTorch is imported only inside commands, so that `--help` answers at once.
"""

import io
import logging
import sys

import typer

from glassformer.cli import about, by_hand, experimenting, explaining, learning, reading, serving, teaching, writing
from glassformer.cli.output import NoticeHandler, notice
from glassformer.errors import GlassformerError, log

app = typer.Typer(
    help="A Transformer you can see through. Layers, heads and positions count from 0.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(reading.predict)
app.command()(writing.generate)
app.command("translate", help="Translate or summarise with an encoder-decoder.")(writing.generate)
app.command()(writing.chat)
app.command()(reading.fill)
app.command()(reading.classify)
app.command()(reading.entities)
app.command()(reading.embed)
app.command()(reading.search)
app.command()(explaining.explain)
app.command()(serving.serve)
app.command()(teaching.lessons)
app.command()(by_hand.attend)
app.command()(learning.train)
app.command()(learning.evaluate)
app.command()(experimenting.experiment)
app.command()(about.info)


def main() -> None:
    # A console may lack some characters. Bytes that do not decode are refused later, with a message.
    for stream, errors in ((sys.stdout, "backslashreplace"), (sys.stdin, "surrogateescape")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=errors)
    handler, level = NoticeHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(prog_name="glassformer")
    except GlassformerError as error:
        notice(f"Error: {error}")
        sys.exit(2)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
