"""A mixture of experts: many feed-forward networks, of which a router chooses a few for each token.

    y = Σ weightᵢ · expertᵢ(x) over the chosen experts i,  + shared(x)

The model can then hold many weights, while each token pays for few.
"""

import torch
from torch import Tensor, nn

from glassformer.nn.feed_forward import FeedForward
from glassformer.nn.layers import make_linear
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.plan import MixturePlan, RoutingPlan


def router_scores(logits: Tensor, plan: RoutingPlan) -> Tensor:
    """[..., E]: how well each expert suits the token, from 0 to 1."""
    return logits.sigmoid() if plan.scoring == "sigmoid" else logits.softmax(dim=-1)


def route(logits: Tensor, balancing_bias: Tensor | None, plan: RoutingPlan) -> Tensor:
    """The router's logits [..., E] -> each expert's weight [..., E], which is 0 unless it is chosen."""
    scores = router_scores(logits, plan)
    # Training raises an idle expert's bias. That helps it to be chosen, but is no part of its weight.
    merit = scores if balancing_bias is None else scores + balancing_bias
    if plan.groups > 1:  # a large model keeps each group on one machine, and a token should visit few
        by_group = merit.unflatten(-1, (plan.groups, -1))  # [..., groups, E / groups]
        worth = by_group.topk(plan.judged_by).values.sum(dim=-1)  # [..., groups]: its best expert, or its best two
        is_open = among_best(worth, plan.active_groups)
        merit = by_group.masked_fill(~is_open[..., None], -torch.inf).flatten(-2)
    weights = scores * among_best(merit, plan.active)
    if plan.normalise:
        weights = weights / (weights.sum(dim=-1, keepdim=True) + 1e-20)
    return weights * plan.scale


def among_best(x: Tensor, count: int) -> Tensor:
    """True at the `count` greatest of each row. In a tie, the earlier wins."""
    best = x.argsort(dim=-1, descending=True, stable=True)[..., :count]
    return torch.zeros_like(x, dtype=torch.bool).scatter(-1, best, True)


class Mixture(nn.Module):
    balancing_bias: Tensor | None

    def __init__(self, plan: MixturePlan) -> None:
        super().__init__()
        self.routing = plan.routing
        self.register_buffer("balancing_bias", torch.zeros(len(plan.experts)) if plan.balancing_bias else None)
        self.router = make_linear(plan.router)
        self.experts = nn.ModuleList(FeedForward(expert) for expert in plan.experts)
        self.shared = FeedForward(plan.shared) if plan.shared else None
        self.shared_gate = make_linear(plan.shared_gate) if plan.shared_gate else None

    def forward(self, x: Tensor, taps: Taps = NO_TAPS) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        logits = taps("router", self.router(x).float())  # [B, T, E]
        routing = taps("routing", route(logits, self.balancing_bias, self.routing))  # [B, T, E]

        tokens = x.flatten(0, -2)  # [B·T, W]
        by_expert = routing.flatten(0, -2).T.to(x.dtype)  # [E, B·T]
        y = torch.zeros_like(tokens)
        for expert, weights in zip(self.experts, by_expert, strict=True):
            taken = weights.nonzero()[:, 0]  # the tokens that chose this expert
            if len(taken) or self.training:  # optimisers and other processes wait for a gradient, if only of zeros
                y.index_add_(0, taken, weights[taken, None] * expert(tokens.index_select(0, taken)))
        y = y.view_as(x)

        if self.shared is None:
            return y
        return y + self.shared(x) * (1 if self.shared_gate is None else self.shared_gate(x).sigmoid())
