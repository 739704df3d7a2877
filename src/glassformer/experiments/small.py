"""Small networks for experiments and lessons: making them, and scoring them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.nn.spec import Spec
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.distributed import World
from glassformer.training.loop.examples import Batch, Example
from glassformer.training.loop.update import Stepper
from glassformer.training.recipe import Recipe
from glassformer.training.setup.from_scratch import DECODER_SHAPE, initialise

_SCORED_TOKENS = 8192  # at once


def plain_recipe(steps: int) -> Recipe:
    """As `train` has it for a short run from scratch."""
    return Recipe(
        task="lm",
        seed=0,
        fine_tuning=False,
        seconds=None,
        steps=steps,
        epochs=None,
        least_steps=0,
        each_line=False,
        length=0,
        batch_tokens=0,
        frozen_layers=0,
        optimiser="muon",
        learning_rate=0.0,
        momentum=0.85,
        warm_up_steps=5,
        decay_share=0.6,
        weight_decay=0.05,
        dropout=0.0,
        label_smoothing=0.0,
        checks=0,
        valid_characters=0,
    )


def small_spec(*, width: int, **fields: Any) -> Spec:
    """The block of the decoder that `train` makes."""
    fields = {"width": width, "ffn_width": 2 * width, **DECODER_SHAPE, **fields}
    return Spec(**fields)


def new_transformer(spec: Spec) -> Transformer:
    return initialise(Transformer(spec))


def new_stepper(
    build: Callable[[], Transformer], recipe: Recipe, device: torch.device, dtype: torch.dtype, readable: bool
) -> Stepper:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        return Stepper(build().to(device), recipe, World(device), dtype, 2**31, readable)


def count_weights(network: Transformer) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def device_of(network: Transformer) -> torch.device:
    return next(network.parameters()).device


def answered(network: Transformer, examples: Sequence[Example]) -> Iterator[tuple[Tensor, Tensor]]:
    """Logits [N, V] and the right answers [N], a batch at a time."""
    ordered = sorted(examples, key=lambda one: one.lengths)
    while ordered:
        rows = max(_SCORED_TOKENS // sum(ordered[-1].lengths), 1)
        batch, ordered = Batch.of(ordered[-rows:], device_of(network)), ordered[:-rows]
        with torch.no_grad():
            logits = batch.logits(network)
        yield logits, batch.answers


def mean_loss(network: Transformer, examples: Sequence[Example]) -> float:
    """In nats."""
    return torch.cat([F.cross_entropy(*pair, reduction="none") for pair in answered(network, examples)]).mean().item()


def accuracy(network: Transformer, examples: Sequence[Example]) -> float:
    """From 0 to 100."""
    right = torch.cat([logits.argmax(dim=1) == answers for logits, answers in answered(network, examples)])
    return 100 * int(right.sum()) / len(right)
