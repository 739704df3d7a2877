"""Commands that write text."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, cast

from typer import Context, Option

from glassformer.cli import options as arg
from glassformer.cli.defaults import open_model
from glassformer.cli.output import notice, print_json, print_pieces, printable
from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.decoding.settings import Options

CLEAR = "/clear"


def generate(
    context: Context,
    text: arg.Text = None,
    *,
    file: arg.File = None,
    model: arg.ModelName = None,
    max_tokens: arg.MaxTokens = None,
    min_tokens: arg.MinTokens = None,
    beams: arg.Beams = None,
    temperature: arg.Temperature = 0.0,
    top_k: arg.TopK = None,
    top_p: arg.TopP = None,
    repetition_penalty: arg.Penalty = None,
    stop: arg.Stop = None,
    seed: arg.Seed = None,
    json: arg.Json = False,
    precision: arg.Precision = "fp32",
    device: arg.Device = "auto",
) -> None:
    """Continue a text. Only the new text is printed."""
    verb, texts = str(context.info_name), arg.read_texts(text, file)
    loaded = open_model(verb, model, texts, precision, device)
    if verb == "translate" and loaded.kind != "encoder-decoder":
        raise GlassformerError(
            f"This {loaded.kind} cannot translate. Use an encoder-decoder, such as google-t5/t5-small."
        )
    if verb == "translate" and loaded.checkpoint.family.name == "T5" and ":" not in texts[0]:
        notice('T5 expects its task before the text, as in "translate English to German: ...".')
    options = _decoding_options(context)
    if json:
        print_json(loaded.generate(texts if file else texts[0], **options))
    elif file:
        for answer in loaded.generate(texts, **options):
            print(printable(answer))  # one line for each line of the file
    else:
        print_pieces(loaded.stream(texts[0], **options))


def chat(
    context: Context,
    *,
    model: arg.ModelName = None,
    system: Annotated[str | None, Option(metavar="TEXT", help="Instructions for the assistant.")] = None,
    max_tokens: arg.MaxTokens = None,
    temperature: arg.Temperature = 0.0,
    top_k: arg.TopK = None,
    top_p: arg.TopP = None,
    repetition_penalty: arg.Penalty = None,
    seed: arg.Seed = None,
    precision: arg.Precision = "fp32",
    device: arg.Device = "auto",
) -> None:
    """Talk with an assistant, a line for each turn."""
    from glassformer.model import load
    from glassformer.tasks.chat import require_template

    loaded = None  # the default depends on the language of the first line
    if model is not None:
        loaded = load(model, precision=precision, device=device)
        require_template(loaded.checkpoint)
    opening = [{"role": "system", "content": system}] if system else []
    messages = opening
    for line in _turns():
        if line == CLEAR:
            messages = opening
            continue
        loaded = loaded or open_model("chat", None, [line], precision, device)
        asked = [*messages, {"role": "user", "content": line}]
        try:
            reply = print_pieces(loaded.stream(asked, **_decoding_options(context)))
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


def _decoding_options(context: Context) -> "Options":
    from glassformer.decoding.settings import Options

    # A repeatable flag that is left out arrives as ().
    given = {name: context.params[name] for name in Options.__annotations__ if context.params.get(name, ()) != ()}
    return cast("Options", given)
