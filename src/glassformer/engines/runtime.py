"""Which engine runs a model's call, and on which weights."""

import threading
from dataclasses import replace

import torch
from xxhash import xxh3_64_intdigest

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.departures import departures
from glassformer.checkpoints.files import FileStamps
from glassformer.engines.edited import EditedEngine
from glassformer.engines.interface import Engine
from glassformer.engines.program import write_program
from glassformer.engines.pytorch import TorchEngine
from glassformer.engines.runner import Runner
from glassformer.engines.whole_text import WholeTextEngine
from glassformer.errors import GlassformerError, log
from glassformer.nn.taps import Taps
from glassformer.nn.transformer import Transformer


class Runtime:
    """The weights are the checkpoint's until the user gets hold of a network. Then they are that network's, as it
    stands at each call.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        precision: str = "fp32",
        readable: bool = False,
        files: FileStamps | None = None,
        lent: Transformer | None = None,
    ) -> None:
        self.checkpoint, self.precision, self.readable, self.lent = checkpoint, precision, readable, lent
        self._device, self._files, self._lock = device, files, threading.RLock()
        self._runner: Runner | None = None
        self._engine: Engine | None = None
        self._digests: list[int] = []  # of the lent weights that the engine was made from
        self._unchanged: list[int] = []  # and of the checkpoint's
        self._has_warned = False

    @property
    def device(self) -> torch.device:
        return self._device if self.lent is None else next(self.lent.parameters()).device

    def lend(self) -> Transformer:
        with self._lock:
            if self.lent is None:
                with torch.inference_mode(False):  # or it could never be trained
                    self.lent = self.checkpoint.network(self._device, copy=True)
                self.lent.readable = self.readable
                self._runner, self._digests = None, _digests(self.lent) if self._device.type == "cpu" else []
                self._unchanged = self._digests
            return self.lent

    def engine(self, taps: Taps | None = None) -> Engine:
        """`taps` hold a call's edits."""
        is_custom = self.lent is not None and bool(departures(self.lent))
        if is_custom or taps:
            return (WholeTextEngine if is_custom else EditedEngine)(self.runner(), taps or Taps())
        with self._lock:
            if self.readable or self.device.type != "cpu":
                if self._engine is None or self.lent is not None:  # a chat's cache belongs to one engine's weights
                    self._engine, self._digests = TorchEngine(self.runner()), []
                return self._engine
            digests = _digests(self.lent)
            if self._engine is None or digests != self._digests:
                self._engine, self._digests = self._compile(None if digests == self._unchanged else self.lent), digests
            return self._engine

    def runner(self) -> Runner:
        """For running nn/ itself."""
        with self._lock:
            is_narrow = self.precision == "bf16" and self._device.type != "cpu" and self.lent is None
            if self.precision != "fp32" and not is_narrow and not self._has_warned:
                log.warning(
                    "Traces, edits and modules of your own use the fp32 weights, so they differ a little from %s.",
                    self.precision,
                )
                self._has_warned = True
            if self.lent is not None:
                return Runner(self.lent, self.readable, is_lent=True, is_custom=bool(departures(self.lent)))
            if self._runner is None:
                network = self.checkpoint.network(self._device, torch.bfloat16 if is_narrow else torch.float32)
                self._runner = Runner(network, self.readable)
            return self._runner

    def to_save(self) -> Checkpoint:
        if self.lent is None:
            return self.checkpoint
        if found := departures(self.lent):
            more = f", and {len(found) - 3} more" if len(found) > 3 else ""
            raise GlassformerError(
                f"This network cannot be saved as a checkpoint, which holds only a Spec and its weights: "
                f"{', '.join(found[:3])}{more}. Undo that, or keep model.network.state_dict() with torch.save."
            )
        return replace(self.checkpoint, weights={name: x.cpu() for name, x in self.lent.state_dict().items()})

    def _compile(self, changed: Transformer | None) -> Engine:
        from glassformer.engines.cpu.engine import CompiledEngine  # Numba takes a while to import

        if changed is None:
            checkpoint = self.checkpoint
            return CompiledEngine(write_program(checkpoint.plan), checkpoint.weights, self.precision, self._files)
        weights = {name: x.clone() for name, x in changed.state_dict().items()}  # it reads some of them only later
        return CompiledEngine(write_program(changed.plan), weights, self.precision)


def _digests(network: Transformer | None) -> list[int]:
    """The numbers themselves are read, since PyTorch's count of changes misses those made through `.data`."""
    if network is None:
        return []
    tensors = network.state_dict(keep_vars=True).values()
    digests = {x: xxh3_64_intdigest(x.detach().contiguous().view(torch.uint8).numpy().data) for x in set(tensors)}
    return [digests[x] for x in tensors]
