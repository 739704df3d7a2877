"""The `chat` command."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from glassformer.cli import options as arg
from glassformer.cli.decoding import with_chat_decoding
from glassformer.cli.defaults import ModelFlags, with_writer_flags
from glassformer.cli.output import notice, print_pieces
from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.decoding.settings import Options

CLEAR = "/clear"


@with_chat_decoding
@with_writer_flags
def chat(
    flags: ModelFlags,
    options: "Options",
    *,
    system: Annotated[str | None, Option(metavar="TEXT", help="Instructions for the assistant.")] = None,
    thinking: arg.Thinking = None,
) -> None:
    """Talk with an assistant, a line for each turn."""
    from glassformer.tasks.inputs import require_template

    loaded = None  # the default depends on the language of the first line
    if flags.model is not None:
        loaded = flags.load(flags.model)
        require_template(loaded.checkpoint)
    opening = [{"role": "system", "content": system}] if system else []
    messages = opening
    for line in _turns():
        if line == CLEAR:
            messages = opening
            continue
        loaded = loaded or flags.open("chat", [line])
        asked = [*messages, {"role": "user", "content": line}]
        try:
            reply = print_pieces(loaded.stream(asked, thinking=thinking, **options))
        except GlassformerError as error:
            if not sys.stdin.isatty():
                raise
            notice(f"Error: {error}")  # the conversation so far is kept
        else:
            messages = [*asked, {"role": "assistant", "content": reply}]


def _turns() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from filter(None, (line.strip() for line in sys.stdin))
        return
    notice(f"{CLEAR} starts a new conversation. Ctrl-D or Ctrl-C ends it.")
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:
            return
        if line.strip():
            yield line.strip()
