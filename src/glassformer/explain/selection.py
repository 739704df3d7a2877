"""What a picture shows first: a word, and the head that has most to say about it."""

from dataclasses import dataclass

from glassformer.errors import GlassformerError, check_count
from glassformer.explain.query_token import Focus, attentions, keys_of
from glassformer.explain.ranking import Scored, by_score
from glassformer.explain.trace import Trace


@dataclass(frozen=True)
class Selection:
    focus: Focus
    keys: list[int] | None
    layer: int
    head: int
    ranking: list[Scored]


def select(
    trace: Trace, focus: Focus, to: str | None = None, layer: int | None = None, head: int | None = None
) -> Selection:
    """The best head with this `layer` and `head`, where they are given."""
    if layer is not None:
        check_count("The layer", layer, least=0, most=len(attentions(trace.plan, focus.view)) - 1)
    if head is not None:
        check_count("The head", head, least=0, most=attentions(trace.plan, focus.view)[layer or 0].heads - 1)
    keys = None if to is None else keys_of(trace, focus, to)
    ranking = by_score(trace, focus, keys)
    for its_layer, its_head, _ in ranking:
        if layer in (None, its_layer) and head in (None, its_head):
            return Selection(focus, keys, its_layer, its_head, ranking)
    raise GlassformerError(f"The trace has no weights of layer {layer}. Keep them, or choose another layer.")
