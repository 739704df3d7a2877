"""One update of the weights."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glassformer.nn.kernels import Kernels, using
from glassformer.nn.layers import dropout
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.balancing import Balancer
from glassformer.training.loop.distributed import World
from glassformer.training.loop.dropout import Noise
from glassformer.training.loop.examples import Batch, Example, Loss, padded_tokens
from glassformer.training.loop.kernels import CrossEntropy, cpu_kernels
from glassformer.training.loop.optimisers import make_optimisers
from glassformer.training.loop.recomputing import recomputing
from glassformer.training.recipe import Recipe


class SummedLoss(nn.Module):
    def __init__(
        self, network: Transformer, label_smoothing: float, readable: bool = False, own: Loss | None = None
    ) -> None:
        """Cross-entropy, unless an objective has a loss of its `own`."""
        super().__init__()
        self.own = own
        self.network, self.label_smoothing, self.readable = network, label_smoothing, readable

    def forward(self, batch: Batch, taps: Taps = NO_TAPS) -> Tensor:
        if self.own:
            return self.own(self.network, batch, taps)
        logits = batch.logits(self.network, taps)
        if batch.weights is not None:
            return (F.cross_entropy(logits.float(), batch.answers, reduction="none") * batch.weights).sum()
        if logits.is_cpu and not self.readable:
            return CrossEntropy.apply(logits, batch.answers, self.label_smoothing)
        return F.cross_entropy(logits.float(), batch.answers, reduction="sum", label_smoothing=self.label_smoothing)


@dataclass(frozen=True)
class Outcome:
    loss: float  # this process's part of the batch's mean
    is_finite: bool  # if not, the weights were left as they were
    padded_tokens: int  # in the whole batch


class Stepper:
    def __init__(
        self,
        network: Transformer,
        recipe: Recipe,
        world: World,
        dtype: torch.dtype,
        micro_tokens: int,
        readable: bool,
        loss: Loss | None = None,
    ) -> None:
        self.network, self.world = network.train(), world
        for tensor in network.parameters():  # they may be views of a mapped file
            if tensor.requires_grad:
                tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
        if recipe.frozen_layers:
            _freeze(network.last_stack, recipe.frozen_layers)
        self._recipe, self._dtype, self.micro_tokens, self.readable = recipe, dtype, micro_tokens, readable
        self._noise = Noise(recipe.dropout, recipe.seed, world.device)
        self._autocast = dtype == torch.bfloat16 and (readable or world.device.type != "cpu")
        self._loss = world.share_gradients(SummedLoss(network, recipe.label_smoothing, readable, loss))
        self.balancer = Balancer(network, recipe.balance, world)
        self.optimisers = make_optimisers(network, recipe, dtype)

    def update(self, examples: Sequence[Example], usual_answers: float | None, step: int, rate_share: float) -> Outcome:
        """Learn from one batch, at this share of the peak rates. However it is cut up, each answer counts alike."""
        world, answers = self.world, max(sum(one.asked for one in examples), 1)
        weight = world.size / (usual_answers or answers)  # processes' gradients are averaged
        keys = Noise.keys(len(examples), self._recipe.seed, step)
        padded = padded_tokens(examples)
        count = world.size * math.ceil(padded / world.size / self.micro_tokens)
        parts = [slice(first, None, count) for first in range(world.rank, min(count, len(examples)), world.size)]
        if not parts:  # fewer examples than processes, but each must take part in the averaging
            parts, weight = [slice(0, 1)], 0.0

        total = torch.zeros((), device=world.device)
        for part in parts:
            self._noise.begin(keys[part])
            batch, taps = Batch.of(examples[part], world.device), self.balancer.taps()
            with world.holding_gradients(self._loss, part != parts[-1]):
                with self._forward_pass(max(sum(one.lengths) for one in examples[part])):
                    loss = self._loss(batch, taps)
                penalty = self.balancer.watch(batch, taps, is_spare=weight == 0)
                ((loss + penalty) * weight).backward()
            total += loss.detach() * (weight > 0)

        is_finite = math.isfinite(nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).item())
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * rate_share
            if is_finite:
                optimiser.step()
            optimiser.zero_grad()
        self.balancer.finish_step(rate_share)
        return Outcome(total.item() / answers, is_finite, padded)

    @contextmanager
    def _forward_pass(self, longest: int) -> Iterator[None]:
        """A text that is longer than a pass may be cannot be cut up, so its blocks are run twice instead."""
        kernels, is_too_long = self._kernels(), longest > self.micro_tokens

        @contextmanager
        def as_before(places: Tensor) -> Iterator[None]:
            self._noise.places = places
            with using(self.readable, kernels):
                yield

        with (
            torch.autocast(self.world.device.type, torch.bfloat16) if self._autocast else nullcontext(),
            using(self.readable, kernels),
            recomputing(self.network, lambda: as_before(self._noise.places)) if is_too_long else nullcontext(),
        ):
            yield

    def _kernels(self) -> Kernels:
        """Dropout takes its masks from the noise under either engine, so that both learn the same."""
        kernels: Kernels = {dropout: lambda x, _: self._noise.drop(x) if self._recipe.dropout else x}
        if self.readable or self.world.device.type != "cpu":
            return kernels
        # Only a softmax over the head's outputs ignores what they all share.
        has_softmax = self.network.plan.head.kind not in ("none", "span") and self._recipe.problem == "single-label"
        return {**kernels, **cpu_kernels(self._dtype, self.network.head.output.weight if has_softmax else None)}


def _freeze(stack: nn.Module, layers: int) -> None:
    """The backward pass then ends above these blocks, which saves two thirds of their cost."""
    stack.requires_grad_(False)
    for part in (*list(stack.get_submodule("blocks").children())[layers:], stack.get_submodule("output_norm")):
        part.requires_grad_()
