"""A checkpoint as a PyTorch module."""

from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from glassformer.checkpoints.arrays import as_tensors
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import needing_memory
from glassformer.nn.lora import LoraLinear
from glassformer.nn.spec import Spec
from glassformer.nn.transformer import Transformer


@needing_memory("the model's weights")
def make_network(
    checkpoint: Checkpoint, device: torch.device | str, dtype: torch.dtype = torch.float32, copy: bool = False
) -> Transformer:
    """Weights that are stored as `dtype` stay mapped on the CPU, unless they are to be a `copy` that may change."""
    network, weights = skeleton(checkpoint.spec), checkpoint.weights
    for name, _ in list(network.named_parameters()):  # lists a tied tensor once
        layout = torch.contiguous_format if copy else torch.preserve_format
        _set_weight(network, name, weights[name].to(device, dtype, copy=copy, memory_format=layout))
    for name, _ in list(network.named_buffers()):  # a router's bias, which decides between close scores
        module, _, kind = name.rpartition(".")
        setattr(network.get_submodule(module), kind, weights[name].to(device, torch.float32, copy=True))
    network.tie_weights()
    if dtype != torch.float32:
        _widen_sensitive_steps(network, checkpoint, device)
    return network.eval()


@needing_memory("the model's weights")
def make_lora_network(checkpoint: Checkpoint, device: torch.device | str, narrow: bool) -> Transformer:
    """Only the adapter's factors and a label head learn. With `narrow`, frozen matrices stay in their stored type."""
    assert checkpoint.adapter
    network, weights, learns_head = (
        skeleton(checkpoint.spec),
        as_tensors(checkpoint.stored),
        checkpoint.plan.head.labels,
    )
    for name, _ in [*network.named_parameters(), *network.named_buffers()]:
        module, _, kind = name.rpartition(".")
        owner, learns = network.get_submodule(module), bool(learns_head) and name.startswith("head.")
        is_large = kind == "weight" and (isinstance(owner, nn.Linear) or module.endswith(".tokens"))
        tensor = weights[name].to(device, None if narrow and is_large and not learns else torch.float32)
        setattr(owner, kind, nn.Parameter(tensor, learns) if kind in ("weight", "bias") else tensor.clone())
    network.tie_weights()
    for stack in network.plan.stacks:
        network.get_submodule(f"{stack}.tokens").register_forward_hook(lambda *call: call[-1].float())

    shared: dict[int, nn.Parameter] = {}  # layers that are stored as one have one A
    for module, a, b in checkpoint.adapter.pairs():
        own_a = shared.setdefault(a.ctypes.data, nn.Parameter(torch.tensor(a, device=device)))
        frozen: Any = network.get_submodule(module)
        network.set_submodule(module, LoraLinear(frozen, own_a, nn.Parameter(torch.tensor(b, device=device))))
    return network.eval()


def _widen_sensitive_steps(network: Transformer, checkpoint: Checkpoint, device: torch.device | str) -> None:
    """GPT-2's logits lie near -100, where bf16's steps are 0.5 apart. So the last norm and the head are fp32.

    So are routers, where a small error would choose another expert.
    """
    plan = checkpoint.plan
    wide = [f"{plan.last_stack.name}.output_norm", *(one.router.name for one in plan.mixtures.values())]
    for name, _ in list(network.named_parameters(remove_duplicate=False)):
        if name.startswith(("head.", *(f"{module}." for module in wide))):
            _set_weight(network, name, checkpoint.weights[name].to(device, torch.float32))
    for module in wide:
        network.get_submodule(module).register_forward_pre_hook(lambda _, inputs: inputs[0].float())


def _set_weight(network: Transformer, name: str, tensor: torch.Tensor) -> None:
    module, _, kind = name.rpartition(".")
    setattr(network.get_submodule(module), kind, nn.Parameter(tensor))


def skeleton(spec: Spec) -> Transformer:
    """A network with shapes but no storage."""
    with torch.device("meta"), _SkipInitialisation():
        return Transformer(spec)


class _SkipInitialisation(TorchFunctionMode):
    """Drawing random numbers on the meta device makes PyTorch import its compiler, which takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if getattr(func, "__module__", "") == "torch.nn.init" else func(*args, **(kwargs or {}))
