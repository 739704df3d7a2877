"""The `answer` command."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from glassformer.cli.defaults import ModelFlags, with_model_flags
from glassformer.cli.options import Encoding, Json, Top, read_whole
from glassformer.cli.output import print_json, print_table
from glassformer.cli.search import IndexFolder, Rerank, check_one_source, from_index
from glassformer.errors import GlassformerError, check_count

_PASSAGES = 5  # of an index, that are read for the answer


@with_model_flags
def answer(
    flags: ModelFlags,
    question: Annotated[str, Argument(metavar="QUESTION")],
    *,
    file: Annotated[Path | None, Option("--file", metavar="F", help="The passage; - is standard input.")] = None,
    encoding: Encoding = None,
    index: IndexFolder = None,
    rerank: Rerank = None,
    top: Top = 3,
    json: Json = False,
) -> None:
    """Find the words that answer a question, in a file or in an index."""
    from glassformer.retrieval.index import Found
    from glassformer.tasks.inputs import check_text
    from glassformer.tasks.questions import best_answers, mark_all
    from glassformer.text.pairs import Pair

    check_one_source(file, index)
    check_text(question, "The question")
    check_count("top", top)
    if index is not None:
        passages = from_index(replace(flags, model=None), index, question, rerank, _PASSAGES)
    elif rerank is not None:
        raise GlassformerError("--rerank orders the passages of an index. Leave it out, or give --index.")
    else:
        passages = [Found(str(file), 1, read_whole(Path(str(file)), encoding), 0)]
    model = flags.open("answer", [question])
    marked = list(mark_all(model.checkpoint, model.engine(), [Pair(question, one.text) for one in passages]))
    results: list[dict[str, Any]] = []
    for number, one in best_answers(marked, top):
        source = passages[number]
        place = {"file": source.file, "line": source.line + source.text.count("\n", 0, one.start)}
        results.append(asdict(one) | place | ({"passage": source.text} if index else {}))
    if json:
        print_json(results)
    else:
        rows = (
            (f"{one['score']:.3f}", f"{one['file']}:{one['line']}", " ".join(one["text"].split())) for one in results
        )
        print_table(("score", "place", "answer"), rows, "><<")
