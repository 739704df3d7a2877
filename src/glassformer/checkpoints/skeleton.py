"""A network with shapes but no storage."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from glassformer.nn.spec import Spec
from glassformer.nn.transformer import Transformer


def skeleton(spec: Spec) -> Transformer:
    with torch.device("meta"), _SkipInitialisation():
        return Transformer(spec)


class _SkipInitialisation(TorchFunctionMode):
    """Drawing random numbers on the meta device makes PyTorch import its compiler, which takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if getattr(func, "__module__", "") == "torch.nn.init" else func(*args, **(kwargs or {}))
