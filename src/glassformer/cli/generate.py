"""The `generate` command, which is `translate` too."""

from typer import Context

from glassformer.cli import options as arg
from glassformer.cli.defaults import ModelFlags, with_writer_flags
from glassformer.cli.output import notice, print_json, print_pieces, printable
from glassformer.cli.tables import Input, Job, with_input
from glassformer.errors import GlassformerError


@with_writer_flags
@with_input
def generate(
    source: Input,
    flags: ModelFlags,
    context: Context,
    text: arg.Text = None,
    *,
    max_tokens: arg.MaxTokens = None,
    min_tokens: arg.MinTokens = None,
    beams: arg.Beams = None,
    temperature: arg.Temperature = 0.0,
    top_k: arg.TopK = None,
    top_p: arg.TopP = None,
    repetition_penalty: arg.Penalty = None,
    stop: arg.Stop = None,
    seed: arg.Seed = None,
    schema: arg.Schema = None,
    choices: arg.Choices = None,
    json: arg.Json = False,
) -> None:
    """Continue a text. Only the new text is printed."""
    verb, file = str(context.info_name), source.file
    if table := source.table(text):
        table.choose(source=True)
    texts = table.some_texts() if table else source.texts(text)
    loaded = flags.open(verb, texts)
    if verb == "translate" and loaded.kind != "encoder-decoder":
        raise GlassformerError(
            f"This {loaded.kind} cannot translate. Use an encoder-decoder, such as google-t5/t5-small."
        )
    if verb == "translate" and loaded.checkpoint.family.name == "T5" and ":" not in texts[0]:
        notice('T5 expects its task before the text, as in "translate English to German: ...".')
    options = arg.decoding_options(context)
    if table:
        name = "translation" if verb == "translate" else "continuation"
        source.answer(table, Job([name], lambda rows: [[new] for new in loaded.generate(rows, **options)], 32), json)
    elif json:
        print_json(loaded.generate(texts if file else texts[0], **options))
    elif file:
        for answer in loaded.generate(texts, **options):
            print(printable(answer))  # one line for each line of the file
    else:
        print_pieces(loaded.stream(texts[0], **options))
