"""Where a network is no longer what its Spec says. Only its weights may differ, if it is to be compiled or saved."""

from functools import lru_cache

from torch import nn

from glassformer.checkpoints.networks import skeleton
from glassformer.errors import GlassformerError
from glassformer.nn import layers
from glassformer.nn.transformer import Transformer

# PyTorch's own modules compute what these spell out.
_ALIKE = {
    nn.Linear: layers.Linear,
    nn.LayerNorm: layers.LayerNorm,
    nn.RMSNorm: layers.RMSNorm,
    nn.Dropout: layers.Dropout,
}

_MODES = ("training", "readable", "p", "inplace")  # they change no answer; the last two are dropout's

_as_planned = lru_cache(maxsize=4)(skeleton)


def departures(network: Transformer) -> list[str]:
    """Such as "decoder.blocks.0.ffn is a Sequential"."""
    if network.plan != (planned := _as_planned(network.spec)).plan:
        raise GlassformerError(
            "A network is not rebuilt when its spec is replaced. Make a gf.Transformer of the new Spec, "
            "load the weights into it, and give that to with_network."
        )
    return _compare("", planned, network)


def _compare(name: str, planned: nn.Module | None, actual: nn.Module | None) -> list[str]:
    if planned is None or actual is None:
        return [f"{name} has been removed" if actual is None else f"{name} is an added {type(actual).__name__}"]
    if difference := _difference(planned, actual):
        return [f"{name or 'the network'} {difference}"]
    ours, theirs, found = planned._modules, actual._modules, []  # named_children would list a shared block once
    for part in ours | theirs:
        if ours.get(part) is not theirs.get(part):  # or both are None
            found += _compare(f"{name}.{part}".lstrip("."), ours.get(part), theirs.get(part))
    return found


def _difference(planned: nn.Module, actual: nn.Module) -> str | None:
    if _ALIKE.get(type(actual), type(actual)) is not type(planned):
        return f"is a {type(actual).__name__}"
    if actual._forward_hooks or actual._forward_pre_hooks:  # PyTorch has no public way to ask
        return "has a forward hook"
    if _shapes(actual) != _shapes(planned):
        return f"has the tensors {_shapes(actual)}, not {_shapes(planned)}"
    settings = [key for key in vars(planned) if key[0] != "_" and key not in _MODES]
    changed = [key for key in settings if getattr(actual, key, ...) != getattr(planned, key)]
    changed += [key for key in vars(actual) if callable(getattr(type(actual), key, None))]
    return f"has another {changed[0]}" if changed else None


def _shapes(module: nn.Module) -> dict[str, list[int]]:
    tensors = (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
    return {name: list(tensor.shape) for name, tensor in tensors}
