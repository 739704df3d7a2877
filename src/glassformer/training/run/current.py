"""The network in training as a checkpoint, to be saved, and as a model, to be asked."""

from collections.abc import Mapping
from dataclasses import replace

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.engines.interface import Engine
from glassformer.engines.pytorch import TorchEngine
from glassformer.engines.runner import Runner
from glassformer.engines.runtime import Runtime
from glassformer.model import Model
from glassformer.nn.taps import Edit
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.update import Stepper


def following(checkpoint: Checkpoint, network: Transformer) -> Checkpoint:
    """With the network's own tensors, so that it changes as they do."""
    tensors = network.state_dict()
    factors = {name: tensors.pop(name) for name in [*tensors] if ".lora_" in name}
    return replace(
        checkpoint, stored=tensors, adapter=checkpoint.adapter and replace(checkpoint.adapter, factors=factors)
    )


def model_now(name: str, checkpoint: Checkpoint, stepper: Stepper) -> Model:
    if checkpoint.adapter:
        return Model(name, _Unmerged(checkpoint, stepper))
    return Model(name, Runtime(checkpoint, str(stepper.world.device), readable=stepper.readable))


class _Unmerged(Runtime):
    """Runs the very network that is learning. Merging would make a copy of the whole model, in fp32."""

    def __init__(self, checkpoint: Checkpoint, stepper: Stepper) -> None:
        super().__init__(checkpoint, str(stepper.world.device))
        self._own_engine = TorchEngine(Runner(stepper.network, stepper.readable, is_lent=True))
        self._own_engine.batch_tokens = stepper.micro_tokens

    def engine(self, edits: Mapping[str, Edit] | None = None) -> Engine:
        return self._own_engine
