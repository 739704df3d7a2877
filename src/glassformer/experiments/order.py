"""Attention without a position code, and with each kind."""

import random
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import get_args

import torch

from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Course, Side, compare
from glassformer.experiments.results import Result, facts_of, measure
from glassformer.experiments.small import accuracy, device_of, new_transformer, plain_recipe, small_spec
from glassformer.nn.spec import Positions
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.examples import Example, Numbers, numbers
from glassformer.training.loop.samplers import SortedSampler

_OPENINGS = ("", "今天", "那时", "其实", "也许", "后来", "听说")
_ADVERBS = ("", "也", "不", "还", "总是", "真的", "一直", "从不")
_VERBS = ("爱", "想", "帮", "找", "等", "喜欢", "相信", "记得", "羡慕", "担心")
_OTHERS = ("你", "他", "她", "小明", "小红")
# The label is read at the first token. Were that 我 or 你, it would give the order away.
_START = "^"
_CHARACTERS = sorted({_START, "我", *"".join((*_OPENINGS, *_ADVERBS, *_VERBS, *_OTHERS))})


@dataclass(frozen=True)
class Marks:
    accuracy: float
    gap: float


def run(bench: Bench) -> Result:
    pairs = _mirrored_pairs()
    tenth = len(pairs) // 10
    valid, test, train = (
        [example for pair in some for example in pair]
        for some in (pairs[:tenth], pairs[tenth : 2 * tenth], pairs[2 * tenth :])
    )
    shape = {"vocabulary": len(_CHARACTERS), "encoder_layers": 2, "heads": 4, "context": 12}
    shape_with_head = shape | {"head": "sentence-label", "labels": ("我 comes second", "我 comes first")}
    sides = [
        Side(positions, partial(new_transformer, small_spec(width=64, positions=positions, **shape_with_head)), 0.03)
        for positions in get_args(Positions)
    ]

    def mark(network: Transformer) -> Marks:
        return Marks(accuracy(network, test), _gap(network, "我爱你", "你爱我"))

    standings = compare(bench, sides, Course(plain_recipe(steps=150), partial(SortedSampler, train, 512), valid, mark))
    return Result(
        "Can attention tell who loves whom?",
        "An encoder says whether 我 comes before the other person, in sentences such as 我爱你 and 你爱我. Each test "
        "sentence has its mirror image. The gap is the distance between those two sentences' mean vectors, as a share "
        "of their length.",
        facts_of(standings),
        [
            measure("Right answers (%)", standings, lambda marks: marks.accuracy, ".1f", chance=50),
            measure("Gap between the pooled vectors", standings, lambda marks: marks.gap, ".4f"),
        ],
    )


def _mirrored_pairs() -> list[tuple[Example, Example]]:
    pairs = [
        (
            Example(_ids(f"{opening}我{adverb}{verb}{other}"), numbers([1])),
            Example(_ids(f"{opening}{other}{adverb}{verb}我"), numbers([0])),
        )
        for opening, adverb, verb, other in product(_OPENINGS, _ADVERBS, _VERBS, _OTHERS)
    ]
    random.Random(0).shuffle(pairs)
    return pairs


def _ids(text: str) -> Numbers:
    return numbers([_CHARACTERS.index(character) for character in _START + text])


def _gap(network: Transformer, *texts: str) -> float:
    ids = torch.tensor([_ids(text).tolist() for text in texts], device=device_of(network))
    first, second = network.encoder(ids).mean(dim=1)  # [W] each
    return float((first - second).norm() / first.norm())
