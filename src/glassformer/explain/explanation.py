"""What `glassformer explain` tells about one word: the answer, the heads, and one head's arithmetic."""

from dataclasses import dataclass

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import GlassformerError, check_count
from glassformer.explain.focus import Focus, find_tokens, missing_word
from glassformer.explain.ranking import score_link, score_surprise
from glassformer.explain.trace import Trace
from glassformer.tasks.labels import join_tags, rank_labels
from glassformer.tasks.tokens import candidates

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


def explain(
    checkpoint: Checkpoint, trace: Trace, focus: Focus, *, to: str | None, layer: int | None, head: int | None
) -> Explanation:
    """The arithmetic is that of the best head with this `layer` and `head`, where they are given."""
    scores = score_surprise(trace, focus) if to is None else score_link(trace, focus, _keys_of(trace, focus, to))
    layers, heads = scores.shape
    for name, chosen, count in (("The layer", layer, layers), ("The head", head, heads)):
        if chosen is not None:
            check_count(name, chosen, least=0, most=count - 1)
    order = [divmod(index, heads) for index in scores.flatten().argsort(descending=True, stable=True).tolist()]
    weights = focus.weights(trace)
    ranked = [
        RankedHead(at[0], at[1], float(scores[at]), weights[at[0]][at[1], focus.position].tolist())
        for at in order[:SHOWN_HEADS]
        if scores[at] > 0
    ]
    shown = next(at for at in order if layer in (None, at[0]) and head in (None, at[1]))
    return Explanation(
        answer=_answer(checkpoint, trace),
        word=focus.word,
        stack=focus.stack,
        attention=focus.attention,
        position=focus.position,
        query=trace.labels[focus.stack][focus.position],
        keys=trace.labels[focus.key_stack],
        to=to,
        heads=ranked,
        arithmetic=_arithmetic(trace, focus, *shown),
    )


def _keys_of(trace: Trace, focus: Focus, word: str) -> list[int]:
    stack = focus.key_stack
    keys = find_tokens(trace, stack, word, whole=True) or find_tokens(trace, stack, word, whole=False)
    if not keys:
        raise missing_word(trace, word, stack)
    if not focus.visible(trace)[focus.position, keys].any():
        raise GlassformerError(
            f"A decoder cannot see ahead, so {focus.word!r} gives no weight to {word!r}. Choose an earlier word."
        )
    return keys


def _arithmetic(trace: Trace, focus: Focus, layer: int, head: int) -> Arithmetic:
    spec = trace.spec.of_stack(focus.stack)

    def row(name: str) -> list[float]:
        return trace[focus.tap(layer, name)][head, focus.position].tolist()

    k = trace[focus.tap(layer, "k")][head // (spec.heads // spec.kv_heads)]
    visible = focus.visible(trace)[focus.position]
    scores = [score if seen else None for score, seen in zip(row("scores"), visible, strict=True)]
    return Arithmetic(
        layer, head, row("q"), k.tolist(), row("products"), spec.score_scale(layer), scores, row("weights")
    )


def _answer(checkpoint: Checkpoint, trace: Trace) -> str | None:
    """What the model made of the text, in a line. It comes from the traced run itself."""
    spec, tokenizer = trace.spec, checkpoint.tokenizers.target
    if spec.kind == "encoder-decoder":
        return trace.texts["decoder"]
    if spec.head == "none":
        return None
    text, tokens, logits = trace.texts[spec.kind], trace.tokens[spec.kind], trace["logits"].numpy()
    if spec.head == "sentence-label":
        return ", ".join(f"{one.label} {one.score:.3f}" for one in rank_labels(checkpoint, logits[0])[:3])
    if spec.head == "token-label":
        found = join_tags(checkpoint, text, tokens.offsets, logits)
        return ", ".join(f"{one.text} ({one.label})" for one in found) or "no entities"
    blanks = [at for at, token in enumerate(tokens.ids) if token == tokenizer.mask_id]
    rows = logits[[-1] if spec.head == "next-token" else blanks]
    lists = (", ".join(f'"{one.token}" {one.probability:.3f}' for one in candidates(tokenizer, row, 3)) for row in rows)
    return "; ".join(lists) or None
