"""The `embed` command."""

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Json, Long, Text
from glassformer.cli.output import print_json
from glassformer.cli.tables import Input, Job, with_input


@with_model_flags
@with_input
def embed(source: Input, flags: ModelFlags, text: Text = None, *, long: Long = None, json: Json = False) -> None:
    """Print each text's vector, on one line."""
    from glassformer.tasks.embeddings import embed as vectors_of  # Model.embed would import PyTorch

    if table := source.table(text):
        table.choose()
        model = flags.open("embed", table.some_texts())

        def answer(texts: list[str]) -> list[list[list[float]]]:
            vectors = vectors_of(model.checkpoint, model.engine(), texts, long=long or "windows")
            return [[[float(f"{number:.7g}") for number in vector]] for vector in vectors.tolist()]

        source.answer(table, Job(["vector"], answer), json)
        return
    model = flags.open("embed", texts := source.texts(text))
    vectors = vectors_of(model.checkpoint, model.engine(), texts, long=long)
    if json:
        print_json(vectors if source.file else vectors[0])
    else:
        for vector in vectors:
            print(" ".join(f"{number:.7g}" for number in vector.tolist()))
