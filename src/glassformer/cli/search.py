"""The `search` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Json, Top
from glassformer.cli.output import print_json, print_table, printable
from glassformer.cli.tables import Input, with_texts
from glassformer.errors import GlassformerError, check_count

if TYPE_CHECKING:
    from glassformer.retrieval.index import Found

Query = Annotated[str, Argument(metavar="QUERY")]
IndexFolder = Annotated[Path | None, Option("--index", metavar="DIR", help="What `glassformer index` has made.")]
Rerank = Annotated[str | None, Option(metavar="MODEL", help="A cross-encoder, to put the nearest 20 in order.")]


@with_model_flags
@with_texts
def search(
    source: Input,
    flags: ModelFlags,
    query: Query,
    *,
    index: IndexFolder = None,
    rerank: Rerank = None,
    top: Top = 5,
    json: Json = False,
) -> None:
    """Find the lines of a file, or the passages of an index, that are nearest in meaning."""
    check_one_source(source.file, index)
    if index is not None:
        found = from_index(flags, index, query, rerank, top)
        if json:
            print_json(found)
        else:
            print(
                "\n\n".join(f"{one.score:.3f}  {printable(one.file)}:{one.line}\n{indented(one.text)}" for one in found)
            )
        return
    texts = source.texts(None)
    judge = None if rerank is None else flags.load(rerank)
    matches = flags.open("search", [query, *texts]).search(query, texts, top=top, rerank=judge)
    if json:
        print_json(matches)
    else:
        print_table(("index", "score", "text"), ((one.index, f"{one.score:.3f}", one.text) for one in matches), ">><")


def check_one_source(file: Path | None, index: Path | None) -> None:
    if (file is None) == (index is None):
        raise GlassformerError("Say where to look, with either --file or --index.")


def indented(text: str) -> str:
    return "  " + printable(text, keep="\n").replace("\n", "\n  ")


def from_index(flags: ModelFlags, folder: Path, query: str, rerank: str | None, top: int) -> list["Found"]:
    """The index names its model. One given with -m stands in for that or, if it is a cross-encoder, reranks."""
    from glassformer.retrieval.index import Index
    from glassformer.tasks.embeddings import is_reranker
    from glassformer.tasks.search import CANDIDATES, Match, reranked

    check_count("top", top)
    index = Index(folder.expanduser())
    model, judge = flags.load(flags.model or index.model), None if rerank is None else flags.load(rerank)
    if judge is None and is_reranker(model.checkpoint):
        model, judge = flags.load(index.model), model
    found = index.search(model, query, max(top, CANDIDATES) if judge else top)
    if judge is None:
        return found
    matches = [Match(number, one.text, one.score) for number, one in enumerate(found)]
    order = reranked(judge.checkpoint, judge.engine(), query, matches, top)
    return [replace(found[one.index], score=one.score) for one in order]
