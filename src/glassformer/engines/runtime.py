"""Which engine runs a model's call, and on which weights. Each is imported when it is needed, with its library."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from glassformer.checkpoints.arrays import as_arrays
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.files import FileStamps
from glassformer.engines.interface import Engine
from glassformer.engines.machine import keep_to_quota
from glassformer.engines.program import write_program
from glassformer.errors import GlassformerError, log

if TYPE_CHECKING:
    import torch

    from glassformer.engines.runner import Runner
    from glassformer.nn.taps import Edit
    from glassformer.nn.transformer import Transformer


class Runtime:
    """The weights are the checkpoint's until the user gets hold of a network. Then they are that network's, as it
    stands at each call.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str,
        precision: str = "fp32",
        readable: bool = False,
        files: FileStamps | None = None,
        lent: Transformer | None = None,
        graph: bool = False,
    ) -> None:
        self.checkpoint, self.precision, self.readable, self.lent = checkpoint, precision, readable, lent
        self.graph = graph
        self._device, self._files, self._lock = device, files, threading.RLock()
        self._runner: Runner | None = None
        self._engine: Engine | None = None
        self._digests: list[int] = []  # of the lent weights that the engine was made from
        self._unchanged: list[int] = []  # and of the checkpoint's
        self._has_warned = False

    @property
    def device(self) -> str:
        return self._device if self.lent is None else str(next(self.lent.parameters()).device)

    def lend(self) -> Transformer:
        import torch

        with self._lock:
            if self.lent is None:
                with torch.inference_mode(False):  # or it could never be trained
                    self.lent = self._network(torch.float32, copy=True)
                self.lent.readable = self.readable
                self._runner, self._digests = None, _digests(self.lent) if self._device == "cpu" else []
                self._unchanged = self._digests
            return self.lent

    def engine(self, edits: Mapping[str, Edit] | None = None) -> Engine:
        if (is_custom := bool(self._departures())) or edits:
            from glassformer.engines.edited import EditedEngine
            from glassformer.engines.whole_text import WholeTextEngine
            from glassformer.nn.taps import Taps

            return (WholeTextEngine if is_custom else EditedEngine)(self.runner(), Taps(edits=edits or {}))
        with self._lock:
            if self.readable or self.graph or self.device != "cpu":
                from glassformer.engines.graph import GraphEngine
                from glassformer.engines.pytorch import TorchEngine

                if self._engine is None or self.lent is not None:  # a chat's cache belongs to one engine's weights
                    is_graph = self.graph and self.lent is None  # or it would be compiled again at every call
                    self._engine, self._digests = (GraphEngine if is_graph else TorchEngine)(self.runner()), []
                return self._engine
            digests = _digests(self.lent)
            if self._engine is None or digests != self._digests:
                self._engine, self._digests = self._compile(None if digests == self._unchanged else self.lent), digests
            return self._engine

    def runner(self) -> Runner:
        """For running nn/ itself."""
        import torch

        from glassformer.engines.runner import Runner

        with self._lock:
            is_narrow = self.precision == "bf16" and self._device != "cpu" and self.lent is None
            if self.precision != "fp32" and not is_narrow and not self._has_warned:
                log.warning(
                    "Traces, edits and modules of your own use the fp32 weights, so they differ a little from %s.",
                    self.precision,
                )
                self._has_warned = True
            if self.lent is not None:
                return Runner(self.lent, self.readable, is_lent=True, is_custom=bool(self._departures()))
            if self._runner is None:
                self._runner = Runner(self._network(torch.bfloat16 if is_narrow else torch.float32), self.readable)
            return self._runner

    def to_save(self) -> Checkpoint:
        if self.lent is None:
            return self.checkpoint
        if found := self._departures():
            more = f", and {len(found) - 3} more" if len(found) > 3 else ""
            raise GlassformerError(
                f"This network cannot be saved as a checkpoint, which holds only a Spec and its weights: "
                f"{', '.join(found[:3])}{more}. Undo that, or keep model.network.state_dict() with torch.save."
            )
        return replace(self.checkpoint, stored=as_arrays(self.lent.state_dict()), adapter=None)

    def _network(self, dtype: torch.dtype, copy: bool = False) -> Transformer:
        from glassformer.checkpoints.networks import make_network

        keep_to_quota()
        return make_network(self.checkpoint, self._device, dtype, copy)

    def _departures(self) -> list[str]:
        if self.lent is None:
            return []
        from glassformer.checkpoints.departures import departures

        return departures(self.lent)

    def _compile(self, changed: Transformer | None) -> Engine:
        from glassformer.engines.cpu.engine import CompiledEngine

        if changed is None:
            checkpoint = self.checkpoint
            return CompiledEngine(write_program(checkpoint.plan), checkpoint.arrays, self.precision, self._files)
        weights = {name: x.copy() for name, x in as_arrays(changed.state_dict()).items()}  # some are read only later
        return CompiledEngine(write_program(changed.plan), weights, self.precision)


def _digests(network: Transformer | None) -> list[int]:
    """The numbers themselves are read, since PyTorch's count of changes misses those made through `.data`."""
    if network is None:
        return []
    import torch
    from xxhash import xxh3_64_intdigest

    tensors = network.state_dict(keep_vars=True).values()
    digests = {x: xxh3_64_intdigest(x.detach().contiguous().view(torch.uint8).numpy().data) for x in set(tensors)}
    return [digests[x] for x in tensors]
