"""The `generate` command."""

from typing import TYPE_CHECKING

from glassformer.cli import options as arg
from glassformer.cli.decoding import with_decoding
from glassformer.cli.defaults import ModelFlags, with_writer_flags
from glassformer.cli.output import print_json, print_pieces, printable
from glassformer.cli.tables import Input, Job, with_input

if TYPE_CHECKING:
    from glassformer.decoding.settings import Options


@with_decoding
@with_writer_flags
@with_input
def generate(
    source: Input,
    flags: ModelFlags,
    options: "Options",
    text: arg.Text = None,
    *,
    json: arg.Json = False,
) -> None:
    """Continue a text. Only the new text is printed."""
    if table := source.table(text):
        table.choose(source=True)
    texts = table.some_texts() if table else source.texts(text)
    loaded = flags.open("generate", texts)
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
