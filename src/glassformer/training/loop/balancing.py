"""Evening out the experts' load. Left alone, an expert that is chosen learns, is chosen more, and the others starve.

An expert's load is the tokens that it takes, as a multiple of an even share. There are two remedies:

    a bias      DeepSeek-V3's router has one. After each step it rises for an idle expert and falls for a busy one
    a penalty   for other routers: Σ (load - 1) · score, over experts and tokens, is added to the loss

The penalty takes the load of the steps before, over all processes. So it is a plain sum over tokens, and comes to the
same however a batch is cut up.
"""

from typing import Any

import torch
from torch import Tensor

from glassformer.nn.experts import router_scores
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.distributed import World
from glassformer.training.loop.examples import Batch

Load = dict[str, list[float]]  # a layer, such as "decoder.1" -> each expert's

BIAS_RATE, PENALTY = 0.005, 0.01
_RECENT = 0.25  # one step's part in the recent load


class Balancer:
    """For a network with no experts, it does nothing."""

    def __init__(self, network: Transformer, strength: float, world: World) -> None:
        self._mixtures, self._strength, self._world = network.plan.mixtures, strength, world
        self._tensors: dict[str, Any] = network.state_dict(keep_vars=True)
        self._taken: dict[str, Tensor] = {}  # by each expert in this step, [E]
        self.load: Load = {layer: [1.0] * len(mixture.experts) for layer, mixture in self._mixtures.items()}

    def taps(self) -> Taps:
        return Taps(keep=("*.ffn.router", "*.ffn.routing")) if self._mixtures else NO_TAPS

    def watch(self, batch: Batch, taps: Taps, is_spare: bool) -> Tensor | float:
        """Note where a pass sent its tokens, unless it `is_spare`: a repeat that only keeps a process in step.

        Returns its penalty.
        """
        penalty: Tensor | float = 0.0
        for layer, mixture in self._mixtures.items():
            logits, routing = (
                batch.without_padding(layer, taps.recorded[f"{layer}.ffn.{tap}"]) for tap in ("router", "routing")
            )
            self._taken[layer] = self._taken.get(layer, 0) + routing.count_nonzero(dim=0) * (not is_spare)
            if self._strength and not mixture.balancing_bias:
                excess = logits.new_tensor(self.load[layer]) - 1
                penalty += self._strength * PENALTY * (router_scores(logits, mixture.routing) * excess).sum()
        return penalty

    def finish_step(self, rate_share: float) -> None:
        for layer, mixture in self._mixtures.items():
            taken = torch.tensor(self._world.add_up(*self._taken.pop(layer).tolist()), dtype=torch.float64)
            load = taken / taken.mean().clamp(min=1e-9)
            self.load[layer] = load.new_tensor(self.load[layer]).lerp(load, _RECENT).tolist()
            is_frozen = not self._tensors[f"{mixture.router.name}.weight"].requires_grad
            if mixture.balancing_bias and not is_frozen:
                bias = self._tensors[mixture.balancing_bias.name]
                # It settles as the weights do, but never stops: the last load is the one that the model keeps.
                bias += self._strength * BIAS_RATE * max(rate_share, 0.1) * (1 - load).clamp(-1, 1).to(bias)
