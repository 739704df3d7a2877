"""The `serve` command."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from glassformer.cli.defaults import DEFAULTS, ModelFlags
from glassformer.cli.options import MODEL_HELP, Device, Engine, Precision
from glassformer.cli.output import notice
from glassformer.errors import GlassformerError, log
from glassformer.lessons import TEXTS

if TYPE_CHECKING:
    from fastapi import FastAPI

KEY_VARIABLE = "GLASSFORMER_API_KEY"


def serve(
    *,
    model: Annotated[
        list[str] | None, Option("--model", "-m", metavar="MODEL", help=f"{MODEL_HELP} May be repeated.")
    ] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8765,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="This machine's address lets in others who have the link or the key.")
    ] = "127.0.0.1",
    lessons: Annotated[Path | None, Option(metavar="DIR", help="Your own lessons.")] = None,
    api: Annotated[bool, Option("--api", help="Serve OpenAI's API to other programs, in place of the page.")] = False,
    key: Annotated[str | None, Option("--key", metavar="KEY", help=f"For --api. Or set {KEY_VARIABLE}.")] = None,
    engine: Engine = "auto",
    precision: Precision = "fp32",
    device: Device = "auto",
) -> None:
    """Open the explorer, a page with every number behind a model's answer, and the lessons."""
    from glassformer.server import hosting

    if api and lessons is not None:
        raise GlassformerError("--api serves no page. Leave it out, or --lessons.")
    if not api and (key is not None or precision != "fp32"):
        raise GlassformerError("--key and --precision are for --api. Add that, or leave them out.")
    with hosting.listen(host, port) as listener, suppress(KeyboardInterrupt):
        link, secret = hosting.link_to(listener), hosting.secret_for(listener)
        if api:
            flags = ModelFlags(engine=engine, precision=precision, device=device)
            app = _api(model or [], flags, os.environ.get(KEY_VARIABLE) if key is None else key, secret)
            notice("Give a client this base URL. Ctrl-C stops the server.")
            print(link + "v1", flush=True)
        else:
            app = _page(model or [], lessons, device, engine, secret)
            notice("Open this link in a browser. Ctrl-C stops the server.")
            print(link + (f"?token={secret}" if secret else ""), flush=True)
        hosting.run(app, listener)


def _api(names: list[str], flags: ModelFlags, key: str | None, made_key: str | None) -> "FastAPI":
    from glassformer.server.api.app import create_api

    if key is not None and not re.fullmatch("[!-~]+", key):
        raise GlassformerError("The key must be ASCII letters, digits or punctuation, and not empty.")
    names = names or [DEFAULTS["chat"][0], DEFAULTS["embed"][0]]
    app = create_api({name: flags.load(name) for name in names}, key or made_key)
    notice(f"Serving {', '.join(names)}.")
    if made_key and not key:
        notice(f"Clients need this key: {made_key}")
    return app


def _page(names: list[str], lessons: Path | None, device: str, engine: str, token: str | None) -> "FastAPI":
    from glassformer.lessons.course import open_models
    from glassformer.lessons.markdown import read_lessons
    from glassformer.server.app import create_app
    from glassformer.server.lessons import check_lessons
    from glassformer.server.runs import Runs

    course = read_lessons((lessons or TEXTS).expanduser())
    models = open_models(names, device, engine)
    if lessons is not None:
        check_lessons(Runs(models), course)
    log.setLevel(logging.ERROR)  # notices about a visitor's text belong on the page
    return create_app(models, course, token)
