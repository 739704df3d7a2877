"""The `explain` command and its tables."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from glassformer.cli.defaults import ModelFlags
from glassformer.cli.options import Device, Encoding, Engine, Json, ModelName, Second, Text, read_one
from glassformer.cli.output import bar, notice, print_json, print_table, printable, token
from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.explain.explanation import Explanation
    from glassformer.explain.trace import Trace

SHOWN_KEYS = 30  # of a longer text, the heaviest
SHOWN_CHANNELS = 6


def explain(
    text: Text = None,
    *,
    second: Second = None,
    model: ModelName = None,
    word: Annotated[str | None, Option(metavar="W", help="The word that asks, where it first occurs.")] = None,
    position: Annotated[int | None, Option(metavar="N", help="Or the position of the token that asks.")] = None,
    to: Annotated[str | None, Option(metavar="W", help="Rank the heads by their weight on this word.")] = None,
    layer: Annotated[int | None, Option(metavar="N", help="Show the arithmetic of this layer.")] = None,
    head: Annotated[int | None, Option(metavar="N", help="Show the arithmetic of this head.")] = None,
    attention: Annotated[
        str | None, Option(metavar="encoder|decoder|cross", help="Which attention of an encoder-decoder.")
    ] = None,
    target: Annotated[str | None, Option(metavar="TEXT", help="An encoder-decoder's output, if not its own.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="F", help="Write page.html, figure.svg or figure.png instead.")
    ] = None,
    figure: Annotated[str, Option(metavar="lines|heat", help="What a figure shows.")] = "lines",
    language: Annotated[str | None, Option(metavar="en|zh", help="Of a figure; that of the text if left out.")] = None,
    words: Annotated[bool, Option("--words/--tokens", help="What a figure's rows are.")] = True,
    compare: Annotated[str | None, Option(metavar="TEXT", help="A second text, for a page or a figure.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Only these taps go into a page. May be repeated.")
    ] = None,
    live: Annotated[
        bool | None,
        Option("--live/--recorded", help="Whether a page holds the model, and takes any text. Left out: if it fits."),
    ] = None,
    encoding: Encoding = None,
    json: Json = False,
    engine: Engine = "auto",
    device: Device = "auto",
) -> None:
    """Show where a word looks, and the arithmetic behind it."""
    from glassformer.explain import explanation
    from glassformer.explain.query_token import choose_focus
    from glassformer.tasks.prediction import with_blanks
    from glassformer.text.pairs import Pair

    if output is None and (compare or keep or figure != "lines" or language or not words or live is not None):
        raise GlassformerError(
            "--compare, --keep, --figure, --language, --tokens, --live and --recorded are for a file. "
            "Name one with -o, such as page.html."
        )
    if output is not None and json:
        raise GlassformerError("Give -o or --json, not both.")
    if live and keep:
        raise GlassformerError("A live page works out every tap. Leave out --keep, or --live.")
    wanted = _taps_for(output, keep)
    texts = [read_one(text, encoding)]
    loaded = ModelFlags(model, engine, device=device).open("explain", texts)
    typed = with_blanks if loaded.plan.head.kind == "masked-token" else lambda text: text
    taps = [*wanted, *["logits"] * (loaded.plan.head.kind != "none")]
    trace = loaded.trace(typed(texts[0] if second is None else Pair(texts[0], second)), target=target, keep=taps)
    if output is not None:
        other = None if compare is None else loaded.trace(typed(compare), keep=taps)
        selection: dict[str, Any] = {"word": word, "position": position, "to": to, "layer": layer, "head": head}
        selection |= {"attention": attention, "figure": figure, "compare": other, "language": language, "words": words}
        _write(trace, output, False if keep or (target and not live) else live, selection)
        return
    focus = choose_focus(trace, word, position, attention)
    found = explanation.explain(trace, focus, to=to, layer=layer, head=head)
    if json:
        print_json(found)
        return
    if found.answer is not None:
        print(f"{'Target' if target else 'Answer'}: {printable(found.answer)}\n")
    _print_heads(found)
    _print_softmax(found)
    _print_product(found)


def _write(trace: "Trace", output: Path, live: bool | None, options: dict[str, Any]) -> None:
    from glassformer.explain.drawing import check_format, draw
    from glassformer.explain.page_model import CannotRunInPage

    try:
        draw(trace, output, live=check_format(output) == ".html" if live is None else live, **options)
    except CannotRunInPage as error:
        if live:
            raise
        notice(f"{error} The page holds this text's numbers alone.")
        draw(trace, output, **options)
    notice(f"Wrote {output}.")


def _taps_for(output: Path | None, keep: list[str] | None) -> Sequence[str]:
    from glassformer.explain.drawing import check_format
    from glassformer.explain.explanation import TAPS

    if output is None:
        return TAPS
    if check_format(output) == ".html":
        return keep or ["*"]
    return ["*.weights"]


def _print_heads(found: "Explanation") -> None:
    word, query = printable(found.word), printable(token(found.query))
    is_cross = found.attention == "cross"
    scene = "Cross-attention as the decoder writes" if is_cross else f"Self-attention in the {found.stack} for"
    print(f"{scene} {word}. The query comes from {query}, at position {found.position}.")
    if not found.heads:
        print("No head singles out another word for it.")
        return
    if found.to is None:
        print("The heads that single out other words for it, beyond what they do for every token:\n")
    else:
        print(f"The heads that give most of its weight to {printable(found.to)}:\n")
    rows = []
    for one in found.heads:
        heaviest = sorted(range(len(found.keys)), key=lambda key: -one.weights[key])[:3]
        looks = "  ".join(
            f"{token(found.keys[key])} {one.weights[key]:.2f}" for key in heaviest if one.weights[key] >= 0.005
        )
        rows.append((one.layer, one.head, f"{one.score:.3f}", bar(one.score), looks))
    print_table(("layer", "head", "weight" if found.to else "beyond", "", "heaviest keys"), rows, ">>><<")


def _print_softmax(found: "Explanation") -> None:
    sums = found.arithmetic
    scores = {key: score for key, score in enumerate(sums.scores) if score is not None}
    top = max(scores.values())
    exponentials = {key: math.exp(score - top) for key, score in scores.items()}
    biases = {key: score - sums.products[key] * sums.scale for key, score in scores.items()}
    has_bias = any(abs(bias) > 1e-3 for bias in biases.values())
    shown = sorted(sorted(range(len(found.keys)), key=lambda key: -sums.weights[key])[:SHOWN_KEYS])

    rows: list[list[object]] = []
    for key in shown:
        product, weight = sums.products[key], sums.weights[key]
        bias, exponential = (f"{biases[key]:.2f}", f"{exponentials[key]:.3f}") if key in scores else ("", "masked")
        scaled = [f"{product:.2f}", f"{product * sums.scale:.2f}", *[bias] * has_bias]
        rows.append([key, token(found.keys[key]), *scaled, exponential, f"{weight:.3f}", bar(weight)])
    blanks, total = [""] * (2 + has_bias), sum(exponentials.values())
    if hidden := len(found.keys) - len(shown):
        rest = sum(exponentials[key] for key in scores.keys() - shown)
        rows.append(["", f"{hidden} others", *blanks, f"{rest:.3f}", f"{rest / total:.3f}", bar(rest / total)])
    rows.append(["", "sum", *blanks, f"{total:.3f}", f"{sum(sums.weights):.3f}", ""])

    formula = f"q·k × {sums.scale:.4g}{' + a bias for distance' * has_bias}"
    print(f"\nLayer {sums.layer}, head {sums.head}: score = {formula}, weight = exp / sum.")
    print(f"The top score, {top:.2f}, is taken off before exp, which leaves the weights as they are.\n")
    header = ["", "key", "q·k", f"× {sums.scale:.4g}", *["bias"] * has_bias, "exp", "weight", ""]
    print_table(header, rows, "><" + ">" * (len(header) - 3) + "<")


def _print_product(found: "Explanation") -> None:
    sums = found.arithmetic
    key = max(range(len(found.keys)), key=lambda key: sums.weights[key])
    q, k = sums.q[:SHOWN_CHANNELS], sums.k[key][:SHOWN_CHANNELS]
    more = "…" * (len(sums.q) > SHOWN_CHANNELS)
    print(f"\nq·k for the heaviest key is a sum of {len(sums.q)} products:\n")
    lines = (
        (f"q  {token(found.query)}", q, more),
        (f"k  {token(found.keys[key])}", k, more),
        ("q × k", [a * b for a, b in zip(q, k, strict=True)], f"{more} = {sums.products[key]:.2f}"),
    )
    print_table((), ([name, *(f"{x:.2f}" for x in numbers), end] for name, numbers, end in lines), f"<{'>' * len(q)}<")
    print("\nA large weight shows where a head looks. It does not prove that the answer depends on it.")
