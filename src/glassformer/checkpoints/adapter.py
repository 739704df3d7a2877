"""An adapter: the changes that LoRA has learned for another model, its base."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glassformer.checkpoints.arrays import Arrays, Either, as_arrays, widened


@dataclass(frozen=True)
class Adapter:
    base: str  # its name or folder
    fingerprint: str  # of the base's weights
    factors: Either  # "MODULE.lora_a" [rank, inputs] and "MODULE.lora_b" [outputs, rank], by our modules' names.
    # Layers that are stored as one have the very same A.
    can_train: bool = True  # beyond these and a label head, it changes nothing

    def pairs(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each module, with its A and its B."""
        factors = as_arrays(self.factors)
        for module in (name.removesuffix(".lora_a") for name in factors if name.endswith(".lora_a")):
            yield module, factors[f"{module}.lora_a"], factors[f"{module}.lora_b"]

    def merged_into(self, weights: Arrays) -> Arrays:
        return weights | {
            f"{module}.weight": merged(weights[f"{module}.weight"], a, b) for module, a, b in self.pairs()
        }


def merged(weight: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In fp32, since much of a small change would be lost in the steps of bf16."""
    return widened(weight) + b @ a


def is_adapted(name: str) -> bool:
    """Whether training gives this matrix of ours factors. Routers and routed experts are no linear layers to peft."""
    return ".blocks." in name and not any(part in name for part in (".experts.", ".router.", ".shared_gate."))
