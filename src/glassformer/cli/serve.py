"""The `serve` command."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from glassformer.cli.options import MODEL_HELP, Device, Engine
from glassformer.cli.output import notice
from glassformer.errors import log
from glassformer.lessons import TEXTS


def serve(
    *,
    model: Annotated[
        list[str] | None, Option("--model", "-m", metavar="MODEL", help=f"{MODEL_HELP} May be repeated.")
    ] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8765,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="This machine's address opens the page to others who have the link.")
    ] = "127.0.0.1",
    lessons: Annotated[Path | None, Option(metavar="DIR", help="Your own lessons.")] = None,
    engine: Engine = "auto",
    device: Device = "auto",
) -> None:
    """Open the explorer, a page with every number behind a model's answer, and the lessons."""
    from glassformer.lessons.course import open_models
    from glassformer.lessons.markdown import read_lessons
    from glassformer.server import hosting
    from glassformer.server.lessons import check_lessons
    from glassformer.server.runs import Runs

    def announce(link: str) -> None:
        notice("Open this link in a browser. Ctrl-C stops the server.")
        print(link, flush=True)

    course = read_lessons((lessons or TEXTS).expanduser())
    with hosting.listen(host, port) as listener, suppress(KeyboardInterrupt):
        models = open_models(model or [], device, engine)
        if lessons is not None:
            check_lessons(Runs(models), course)
        log.setLevel(logging.ERROR)  # notices about a visitor's text belong on the page
        hosting.serve(models, course, listener, announce)
