"""Calling a module whose place one of yours may have taken."""

from inspect import CO_VARKEYWORDS, unwrap
from typing import Any

from torch import Tensor, nn


def call(module: nn.Module, *inputs: Tensor, **extras: Any) -> Tensor:
    """module(*inputs, **extras), less the extras that its forward does not name. So nn.Identity() fits anywhere."""
    return module(*inputs, **{name: value for name, value in extras.items() if names_argument(module, name)})


def names_argument(module: nn.Module, name: str) -> bool:
    forward = vars(module).get("forward", type(module).forward)
    code = getattr(unwrap(forward), "__code__", None)  # inspect.signature would cost more than a small layer does
    if not code or code.co_flags & CO_VARKEYWORDS:
        return True
    return name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
