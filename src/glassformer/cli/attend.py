"""The `attend` command: attention on numbers typed by hand."""

import math
import re
import unicodedata
from typing import Annotated, Any

from typer import Option

from glassformer.cli.options import Json
from glassformer.cli.output import bar, print_json, print_table, printable
from glassformer.errors import GlassformerError

_ROW = "[NAME=]X,Y,..."


def attend(
    *,
    q: Annotated[list[str] | None, Option("--q", metavar=_ROW, help="A query. May be repeated.")] = None,
    k: Annotated[list[str] | None, Option("--k", metavar=_ROW, help="A key. Repeat it for each.")] = None,
    v: Annotated[list[str] | None, Option("--v", metavar=_ROW, help="A value, one for each key.")] = None,
    scores: Annotated[list[str] | None, Option(metavar=_ROW, help="A row of scores, instead of --q and --k.")] = None,
    scale: Annotated[float | None, Option(metavar="S", help="Multiplies q·k. The default is 1/√d.")] = None,
    causal: Annotated[bool, Option("--causal", help="Hide from each query the keys after its own.")] = False,
    json: Json = False,
) -> None:
    """Work attention out on your own small vectors.

    Example: glassformer attend --q 1,1 --k 苹果=1,1 --k 桌子=1,0 --k 放=0,0 --scale 1
    """
    from glassformer.explain import by_hand

    (query_names, queries), (key_names, keys), (_, values), (row_names, rows) = map(_parse, (q, k, v, scores))
    result = by_hand.attend(queries, keys, values, scores=rows, scale=scale, causal=causal)
    askers = query_names or row_names
    if json:
        only = 0 if len(askers) == 1 else slice(None)
        print_json({name: None if x is None else _finite(x[only].tolist()) for name, x in vars(result).items()})
        return

    count = result.weights.shape[1]
    key_names = key_names or (row_names if len(row_names) == count else [""] * count)
    for index, asker in enumerate(askers):
        if asker or len(askers) > 1:
            print("\n" * bool(index) + f"Query {printable(asker) or index}")
        columns = {"key": [*(name or str(at) for at, name in enumerate(key_names)), "sum"]}
        if queries and keys:
            products = [sum(a * b for a, b in zip(queries[index], key, strict=True)) for key in keys]
            columns["q·k"] = [*(f"{product:.4g}" for product in products), ""]
        exponentials, weights = result.scores[index].double().exp().tolist(), result.weights[index].tolist()
        columns["score"] = [*("masked" if x == -math.inf else f"{x:.4g}" for x in result.scores[index].tolist()), ""]
        columns["exp"] = [f"{x:.2f}" if 0.1 <= x < 1e7 else f"{x:.3g}" for x in (*exponentials, sum(exponentials))]
        columns["weight"] = [f"{x:.3f}" for x in (*weights, sum(weights))]
        columns[""] = [*map(bar, weights), ""]
        print_table(list(columns), zip(*columns.values(), strict=True), "<" + ">" * (len(columns) - 2) + "<")
        if result.output is not None:
            numbers = result.output[index].flatten().tolist()
            print(f"output = Σ weight × value = ({', '.join(f'{x:.3f}' for x in numbers)})")


def _parse(rows: list[str] | None) -> tuple[list[str], list[list[float]] | None]:
    """Names and numbers. Commas, brackets and digits may come from a Chinese keyboard."""
    names, vectors = [], []
    for row in rows or []:
        *name, numbers = re.split("[=＝]", row, maxsplit=1)
        numbers = unicodedata.normalize("NFKC", numbers).replace("−", "-").strip("()[] ")
        try:
            vectors.append([float(number) for number in re.split(r"\s*[,、]\s*|\s+", numbers)])
        except ValueError as error:
            raise GlassformerError(f"Cannot read {row!r} as numbers. Write them as 1,0 or 苹果=1,0.") from error
        names.append("".join(name).strip())
    return names, vectors or None


def _finite(numbers: Any) -> Any:
    """JSON has no infinity: a masked score, or an exponential that overflows, becomes null."""
    if isinstance(numbers, list):
        return [_finite(number) for number in numbers]
    return numbers if math.isfinite(numbers) else None
