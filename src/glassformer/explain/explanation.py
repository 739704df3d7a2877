"""What `glassformer explain` tells about one word: the answer, the heads, and one head's arithmetic."""

from dataclasses import dataclass, replace

from glassformer.explain.answers import read_answer
from glassformer.explain.query_token import Focus, attentions
from glassformer.explain.selection import select
from glassformer.explain.trace import Trace

TAPS = ("*.q", "*.k", "*.products", "*.scores", "*.weights")  # what it needs of a trace, with any logits
SHOWN_HEADS = 6


@dataclass(frozen=True)
class RankedHead:
    layer: int
    head: int
    score: float
    weights: list[float]  # for each key


@dataclass(frozen=True)
class Arithmetic:
    """One query against every key. A hidden key has no score."""

    layer: int
    head: int
    q: list[float]
    k: list[list[float]]
    products: list[float]
    scale: float
    scores: list[float | None]
    weights: list[float]


@dataclass(frozen=True)
class Explanation:
    answer: str | None
    word: str
    stack: str
    attention: str
    position: int
    query: str  # the label of the token that asks
    keys: list[str]
    to: str | None  # given, the heads' score is their weight on this word
    heads: list[RankedHead]
    arithmetic: Arithmetic


def explain(trace: Trace, focus: Focus, *, to: str | None, layer: int | None, head: int | None) -> Explanation:
    """The arithmetic is that of the best head with this `layer` and `head`, where they are given."""
    chosen = select(trace, replace(focus, positions=(focus.position,)), to, layer, head)
    ranked = [
        RankedHead(layer, head, score, trace[focus.tap(layer, "weights")][head, focus.position].tolist())
        for layer, head, score in chosen.ranking[:SHOWN_HEADS]
        if score > 0
    ]
    return Explanation(
        answer=_answer(trace),
        word=focus.word,
        stack=focus.stack,
        attention=focus.attention,
        position=focus.position,
        query=trace.labels[focus.stack][focus.position],
        keys=trace.labels[focus.key_stack],
        to=to,
        heads=ranked,
        arithmetic=_arithmetic(trace, focus, chosen.layer, chosen.head),
    )


def _arithmetic(trace: Trace, focus: Focus, layer: int, head: int) -> Arithmetic:
    plan = attentions(trace.plan, focus.view)[layer]

    def row(name: str) -> list[float]:
        return trace[focus.tap(layer, name)][head, focus.position].tolist()

    k = trace[focus.tap(layer, "k")][head // (plan.heads // plan.kv_heads)]
    visible = focus.visible(trace)[focus.position]
    scores = [score if seen else None for score, seen in zip(row("scores"), visible, strict=True)]
    return Arithmetic(layer, head, row("q"), k.tolist(), row("products"), plan.scale, scores, row("weights"))


def _answer(trace: Trace) -> str | None:
    """What the model made of the text, in a line."""
    answer = read_answer(trace, top=3)
    if trace.plan.kind == "encoder-decoder":
        return answer.written
    if answer.entities is not None:
        return (
            ", ".join(f"{one.text} ({one.label or format(one.score, '.3f')})" for one in answer.entities)
            or "no entities"
        )
    quote = '"' * trace.plan.head.scores_tokens
    lists = ((f"{quote}{one.token}{quote} {one.probability:.3f}" for one in row) for row in answer.choices)
    return "; ".join(map(", ".join, lists)) or None
