"""The usual edits, ready made: a head, a link, an expert, the position code or the causal mask switched off."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from glassformer.errors import GlassformerError, check_choice, check_count
from glassformer.explain.edits import Edits
from glassformer.explain.query_token import attentions, tap_name, views_of
from glassformer.nn.taps import Edit
from glassformer.plan import Plan

Head = tuple[str, int, int]  # attention, layer, head
Link = tuple[str, int, int, int, int]  # the same, then the positions of a query and a key
Expert = tuple[str, int, int]  # stack, layer, expert

_POSITION_TAPS = {"learned": "positions", "sinusoidal": "positions", "rotary": "angles", "relative": "bias"}


def switch_off(
    plan: Plan, heads: Sequence[Head], links: Sequence[Link], experts: Sequence[Expert], positions: bool, mask: bool
) -> Edits:
    """A silenced head or expert adds nothing. The weight of a cut link goes to the other keys, as with a mask."""
    if not all(isinstance(items, Iterable) for items in (heads, links, experts)):
        raise GlassformerError('heads, links and experts each take a list, such as [("decoder", 1, 0)].')
    edits: dict[str, Edit] = {}
    for name, places in _by_tap(plan, heads, "mixed", ("head",)).items():
        edits[name] = partial(_fill, places, 0.0)
    for name, places in _by_tap(plan, links, "scores", ("head", "query", "key")).items():
        edits[name] = partial(_cut, places)
    for name, numbers in _experts_by_tap(plan, experts).items():
        edits[name] = partial(_silence_experts, numbers)
    if positions:
        codes = {plan.first_stack.position_code, "relative" if plan.first_stack.relative_bias else "none"} - {"none"}
        if not codes:
            raise GlassformerError("This model has no position code to switch off.")
        edits |= {f"*.{_POSITION_TAPS[code]}": torch.zeros_like for code in sorted(codes)}
    if mask:
        if "decoder" not in plan.stacks:
            raise GlassformerError("Only a decoder has a causal mask. An encoder sees the whole text already.")
        edits["decoder.mask"] = torch.zeros_like
    return edits


def _by_tap(
    plan: Plan, items: Sequence[Head | Link], tap: str, axes: tuple[str, ...]
) -> dict[str, list[tuple[int, ...]]]:
    places: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    for item in items:
        if not isinstance(item, tuple | list) or len(item) != 2 + len(axes):
            raise GlassformerError(f"Give a list of (attention, layer, {', '.join(axes)}), not {items!r}.")
        view, layer, *place = item
        check_choice("The attention of this model", view, views_of(plan))
        check_count("The layer", layer, least=0, most=len(attentions(plan, view)) - 1)
        for axis, index in zip(axes, place, strict=True):
            size = attentions(plan, view)[layer].heads if axis == "head" else plan.context
            check_count(f"The {axis}", index, least=0, most=size - 1)
        places[tap_name(view, layer, tap)].append(tuple(place))
    return places


def _experts_by_tap(plan: Plan, experts: Sequence[Expert]) -> dict[str, list[int]]:
    numbers: dict[str, list[int]] = defaultdict(list)
    for item in experts:
        if not plan.mixtures:
            raise GlassformerError("This model has no experts to switch off. poet-experts has.")
        if not isinstance(item, tuple | list) or len(item) != 3:
            raise GlassformerError(f"Give a list of (stack, layer, expert), not {experts!r}.")
        stack, layer, expert = item
        check_choice("The stack of this model", stack, list(plan.stacks))
        check_count("The layer", layer, least=0, most=len(attentions(plan, stack)) - 1)
        if (mixture := plan.mixtures.get(f"{stack}.{layer}")) is None:
            raise GlassformerError(f"Layer {layer} has one plain feed-forward network, and no experts. Choose another.")
        check_count("The expert", expert, least=0, most=len(mixture.experts) - 1)
        numbers[f"{stack}.{layer}.ffn.routing"].append(expert)
    return numbers


def _silence_experts(numbers: list[int], routing: Tensor) -> Tensor:
    """Its tokens go to no other expert instead, so the change is this one's alone."""
    routing[:, numbers] = 0
    return routing


def _cut(places: Sequence[tuple[int, ...]], scores: Tensor) -> Tensor:
    """The mask is finite, so a query with all its links cut would otherwise turn to the keys that it hides."""
    return _fill(places, -torch.inf, scores.masked_fill(scores < torch.finfo(scores.dtype).min / 4, -torch.inf))


def _fill(places: Sequence[tuple[int, ...]], value: float, tensor: Tensor) -> Tensor:
    for place in places:
        if all(index < size for index, size in zip(place, tensor.shape, strict=False)):  # a text grows as it is written
            tensor[place] = value
    return tensor
