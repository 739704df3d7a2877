"""What a picture shows first: a word, and the head that has most to say about it."""

from dataclasses import dataclass

from glassformer.errors import GlassformerError, check_count
from glassformer.explain.focus import Focus, keys_of
from glassformer.explain.ranking import rank_for
from glassformer.explain.trace import Trace


@dataclass(frozen=True)
class Selection:
    focus: Focus
    keys: list[int] | None
    layer: int
    head: int


def select(
    trace: Trace, focus: Focus, to: str | None = None, layer: int | None = None, head: int | None = None
) -> Selection:
    """The best head with this `layer` and `head`, where they are given."""
    check_head(trace, focus, layer, head)
    keys = None if to is None else keys_of(trace, focus, to)
    for rank in rank_for(trace, focus, keys):
        if layer in (None, rank.layer) and head in (None, rank.head):
            return Selection(focus, keys, rank.layer, rank.head)
    raise GlassformerError(f"The trace has no weights of layer {layer}. Keep them, or choose another layer.")


def check_head(trace: Trace, focus: Focus, layer: int | None, head: int | None) -> None:
    if layer is not None:
        check_count("The layer", layer, least=0, most=trace.spec.stacks[focus.stack] - 1)
    if head is not None:
        check_count("The head", head, least=0, most=trace.spec.of_stack(focus.stack).heads - 1)
