"""The `generate` command."""

from typer import Context

from glassformer.cli import options as arg
from glassformer.cli.defaults import ModelFlags, with_writer_flags
from glassformer.cli.output import print_json, print_pieces, printable
from glassformer.cli.tables import Input, Job, with_input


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
    temperature: arg.Temperature = None,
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
    if table := source.table(text):
        table.choose(source=True)
    texts = table.some_texts() if table else source.texts(text)
    loaded, options = flags.open("generate", texts), arg.decoding_options(context)
    if table:
        job = Job(["continuation"], lambda rows: [[new] for new in loaded.generate(rows, **options)], 32)
        source.answer(table, job, json)
    elif json:
        print_json(loaded.generate(texts if source.file else texts[0], **options))
    elif source.file:
        for answer in loaded.generate(texts, **options):
            print(printable(answer))  # one line for each line of the file
    else:
        print_pieces(loaded.stream(texts[0], **options))
