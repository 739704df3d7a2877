"""The flags that say how a text is generated."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from glassformer.cli.options import Beams, read_whole, with_flags
from glassformer.errors import blaming

if TYPE_CHECKING:
    from glassformer.decoding.settings import Options

_TEMPERATURE_HELP = "Above 0, draw tokens by chance; 0 takes the likeliest. Left out, it follows the checkpoint."


def decoding_options(
    max_tokens: Annotated[int | None, Option(metavar="N", help="The most new tokens.")] = None,
    min_tokens: Annotated[int | None, Option(metavar="N", help="The fewest new tokens.")] = None,
    beams: Beams = None,
    temperature: Annotated[float | None, Option(metavar="T", help=_TEMPERATURE_HELP)] = None,
    top_k: Annotated[int | None, Option(metavar="K", help="Draw from the K likeliest tokens.")] = None,
    top_p: Annotated[float | None, Option(metavar="P", help="Draw from the likeliest tokens that add up to P.")] = None,
    repetition_penalty: Annotated[
        float | None, Option(metavar="R", help="Above 1, discourage tokens that have occurred.")
    ] = None,
    stop: Annotated[list[str] | None, Option(metavar="S", help="End before this string. May be repeated.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Makes sampling repeatable.")] = None,
    schema: Annotated[
        Path | None, Option(metavar="F", help="A file with a JSON schema, to which the text is held.")
    ] = None,
    choices: Annotated[
        list[str] | None, Option("--choice", metavar="TEXT", help="Write one of these. May be repeated.")
    ] = None,
) -> "Options":
    options: Options = {
        "max_tokens": max_tokens,
        "min_tokens": min_tokens,
        "beams": beams,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "repetition_penalty": repetition_penalty,
        "stop": stop or None,
        "seed": seed,
        "choices": choices or None,
    }
    if schema is not None:
        text = read_whole(path := schema.expanduser())
        with blaming(f"{path} is not a JSON object", "Give a file that holds a JSON schema."):
            options["schema"] = {**json.loads(text)}
    return options


with_decoding = with_flags(decoding_options)
with_chat_decoding = with_flags(decoding_options, without=["min_tokens", "beams", "stop"])
