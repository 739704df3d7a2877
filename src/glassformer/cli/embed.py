"""The `embed` command."""

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import File, Json, Text, read_texts
from glassformer.cli.output import print_json


@with_model_flags
def embed(flags: ModelFlags, text: Text = None, *, file: File = None, json: Json = False) -> None:
    """Print each text's vector, on one line."""
    texts = read_texts(text, file)
    vectors = flags.open("embed", texts).embed(texts)
    if json:
        print_json(vectors if file else vectors[0])
    else:
        for vector in vectors:
            print(" ".join(f"{number:.7g}" for number in vector.tolist()))
