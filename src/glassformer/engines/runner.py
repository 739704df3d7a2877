"""Calling a network to get an answer from it, not to train it."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.errors import GlassformerError, needing_memory
from glassformer.nn.calling import call, names_argument
from glassformer.nn.kernels import using
from glassformer.nn.taps import NO_TAPS, Taps, is_edited
from glassformer.nn.transformer import Transformer
from glassformer.plan.taps import tap_shapes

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

    def __call__(
        self,
        module: nn.Module,
        *inputs: Tensor,
        segments: Tensor | None = None,
        gradients: bool = False,
        **options: Any,
    ) -> Tensor:
        """`module` is the network or a part of it."""
        if segments is not None:
            if self.is_custom and not names_argument(module, "segments"):
                raise GlassformerError("A pair of texts needs segments, and your own forward lacks that argument.")
            options["segments"] = segments
        with self.answering(gradients), needing_memory("the model's activations, which grow with the text"):
            result = call(module, *inputs, **options)
        if self.is_custom:
            self._check_passed(options.get("taps", NO_TAPS))
        return result

    @contextmanager
    def answering(self, gradients: bool = False) -> Iterator[None]:
        mode = _without_dropout(self.network) if self.is_lent else nullcontext()
        with mode, torch.set_grad_enabled(gradients), using(self.readable):
            yield

    def check(self, taps: Taps) -> None:
        """Refuses a pattern that names no tap. Those of a custom network show only when it runs."""
        if not self.is_custom:
            _check_patterns(taps, self._planned_taps())

    def _check_passed(self, taps: Taps) -> None:
        _check_patterns(taps, taps.passed)
        for name in self._planned_taps() if taps.edits else ():
            has_block = ".".join([*name.split(".")[:2], "output"]) in taps.passed
            if has_block and name not in taps.passed and any(is_edited(name, pattern) for pattern in taps.edits):
                raise GlassformerError(
                    f"The tap {name} cannot be edited, for a module of your own does not pass taps on. "
                    "Give its forward that argument, or leave this tap out."
                )

    def _planned_taps(self) -> Collection[str]:
        return tap_shapes(self.network.plan, dict.fromkeys(self.network.plan.stacks, 1))


def _check_patterns(taps: Taps, names: Collection[str]) -> None:
    for patterns, matches in ((taps.keep, fnmatchcase), (taps.edits, is_edited)):
        for pattern in patterns:
            if not isinstance(pattern, str) or not any(matches(name, pattern) for name in names):
                nearest = ", ".join(get_close_matches(str(pattern), names, n=3, cutoff=0))
                remedy = f"The nearest are {nearest}." if names else "Its own forward must take taps, and pass them on."
                raise GlassformerError(f"No tap of this model matches {pattern!r}. {remedy}")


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
