"""The `index` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Encoding, Json
from glassformer.cli.output import as_argument, notice, print_facts


@with_model_flags
def index(
    flags: ModelFlags,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Text and Markdown files, or folders of them.")],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The index's folder. One that is there is brought up to date.")],
    encoding: Encoding = None,
    json: Json = False,
) -> None:
    """Cut documents into passages and keep their vectors, for `search` and `answer`."""
    from glassformer.data.text_files import check_encoding
    from glassformer.retrieval.building import build, find_documents, openings
    from glassformer.retrieval.index import CONTENTS, Index

    check_encoding(encoding)
    documents = find_documents([path.expanduser() for path in paths], out := out.expanduser())
    name = flags.model or (Index(out).model if (out / CONTENTS).exists() else None)
    model = flags.load(name) if name else flags.open("search", openings(documents, encoding))
    print_facts({"out": str(out), "model": model.name} | build(model, documents, out, encoding), json)
    notice(f'Try it: glassformer search "QUERY" --index {as_argument(str(out))}')
