"""Calling a network to get an answer from it, not to train it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.engines.fused import fused_kernels
from glassformer.nn.calling import call
from glassformer.nn.kernels import using
from glassformer.nn.transformer import Transformer

_SWITCHING_MODES = threading.RLock()


@dataclass(frozen=True)
class Runner:
    network: Transformer
    readable: bool = False  # the formulas run as they are written
    is_lent: bool = False  # the user holds it too, and may be in the middle of training it
    is_custom: bool = False  # it is no longer what its plan says

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def __call__(self, module: nn.Module, *inputs: Tensor, gradients: bool = False, **options: Any) -> Tensor:
        """`module` is the network or a part of it."""
        mode = _without_dropout(self.network) if self.is_lent else nullcontext()
        with mode, torch.set_grad_enabled(gradients), using({} if self.readable else fused_kernels()):
            return call(module, *inputs, **options)


@contextmanager
def _without_dropout(network: nn.Module) -> Iterator[None]:
    with _SWITCHING_MODES:
        training = [module for module in network.modules() if module.training]
        try:
            network.eval()
            yield
        finally:
            for module in training:
                module.training = True
