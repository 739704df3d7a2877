"""How gradients change the weights: Muon for the blocks of a new model, AdamW for all else."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.nn.transformer import Transformer
from glassformer.training.recipe import Recipe

_NEWTON_SCHULZ = ((3.4445, -4.7750, 2.0315),) * 5  # the steps of Jordan et al., "Muon" (2024)


class Muon(torch.optim.Optimizer):
    """Momentum, with each matrix's update made orthogonal, so that it learns along all directions at one pace.

    Each group holds matrices of one shape and is updated as one batch. torch.optim.Muon takes them one by one and
    always in bf16, which is slow on a CPU.
    """

    def __init__(self, groups: list[list[nn.Parameter]], dtype: torch.dtype, **defaults: float) -> None:
        super().__init__([{"params": group} for group in groups], defaults)
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices, rate, momentum = group["params"], group["lr"], group["momentum"]
            gradients = torch.stack([matrix.grad for matrix in matrices])  # [matrices, outputs, inputs]
            state = self.state[matrices[0]]
            if not state:
                state["average"] = torch.zeros_like(gradients)
            average = state["average"].lerp_(gradients, 1 - momentum)
            updates = orthogonalise(gradients.lerp_(average, momentum).to(self._dtype))  # Nesterov's look ahead
            outputs, inputs = matrices[0].shape
            size = rate * max(1, outputs / inputs) ** 0.5
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - rate * group["weight_decay"]).add_(update, alpha=-size)


def orthogonalise(x: Tensor) -> Tensor:
    """Push every singular value of each matrix [..., rows, columns] towards 1, by Newton-Schulz steps."""
    if x.shape[-2] > x.shape[-1]:
        return orthogonalise(x.mT).mT
    x = x / x.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-12)
    for a, b, c in _NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def make_optimisers(network: Transformer, recipe: Recipe, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Each group's "peak" is its greatest rate."""
    by_shape: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
    by_settings: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
    for name, tensor in network.named_parameters():
        if not tensor.requires_grad:
            continue
        in_block = tensor.dim() == 2 and ".blocks." in name and ".router." not in name
        if in_block and recipe.optimiser == "muon":
            by_shape[tensor.shape].append(tensor)
        else:
            by_settings[_adam_rate(network, recipe, name, tensor), recipe.weight_decay * in_block].append(tensor)

    groups = [{"params": tensors, "lr": rate, "weight_decay": decay} for (rate, decay), tensors in by_settings.items()]
    fused = next(network.parameters()).device.type in ("cpu", "cuda")
    betas = (0.9, 0.999) if recipe.fine_tuning else (0.8, 0.97)
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, betas=betas, fused=fused)]
    if by_shape:
        settings = {"lr": recipe.learning_rate, "momentum": recipe.momentum, "weight_decay": recipe.weight_decay}
        optimisers.append(Muon(list(by_shape.values()), dtype, **settings))
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["peak"] = group["lr"]
    return optimisers


def _adam_rate(network: Transformer, recipe: Recipe, name: str, tensor: Tensor) -> float:
    """Adam moves each number by about its rate, so that should suit the size of the numbers."""
    plan = network.plan
    if recipe.fine_tuning:
        rate = recipe.learning_rate / (20 if recipe.optimiser == "muon" else 1)
        return rate * (10 if plan.head.labels and name.startswith("head.output") and not recipe.lora else 1)
    rate = recipe.learning_rate * (1 / 3 if recipe.optimiser == "muon" else 1)
    if ".router." in name:  # at Muon's pace, the balancing could not keep up with it
        return rate * 0.3
    is_table = name.endswith(("tokens.weight", "positions.weight", "segments.weight"))
    has_unit_size = is_table and "head.output.weight" not in plan.ties and plan.last_stack.embedding_scale == 1
    return rate * (10 if has_unit_size or "relative_bias" in name else 1)
