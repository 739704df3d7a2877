"""Making a checkpoint ready for LoRA: the weights that stay frozen, and the factors at the start."""

from dataclasses import replace

import numpy as np

from glassformer.checkpoints.adapter import Adapter, is_adapted
from glassformer.checkpoints.arrays import Arrays
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.hub import lasting_name
from glassformer.errors import GlassformerError


def without_factors(base: Checkpoint, name: str) -> tuple[Checkpoint, Adapter]:
    """The weights that stay frozen, and the adapter to go on from: that of `base`, or an empty one."""
    if base.adapter is None:
        return base, Adapter(lasting_name(name), base.fingerprint, {})
    if not base.adapter.can_train:
        raise GlassformerError(
            f"{name} changes more than the blocks' linear layers and a label head, so LoRA cannot go on with it. "
            "Merge it with gf.load(ADAPTER).save(FOLDER), and start from that folder."
        )
    return replace(base, adapter=None), base.adapter


def with_factors(checkpoint: Checkpoint, earlier: Adapter, rank: int, seed: int) -> Checkpoint:
    """Ranks that `earlier` lacks get a random A and a B of zeros, so the model answers as it did."""
    random, known = np.random.default_rng(seed), {module: (a, b) for module, a, b in earlier.pairs()}
    if (least := max((len(a) for a, _ in known.values()), default=0)) > rank:
        raise GlassformerError(f"That adapter has rank {least}. To train it further, give --lora {least} or more.")
    factors: Arrays = {}
    for parts in checkpoint.weight_map.parts.values():
        first, (_, *inputs) = next(iter(parts.items()))
        if len(inputs) != 1 or not is_adapted(first):
            continue
        new_a = (random.uniform(-1, 1, (rank, *inputs)) / np.sqrt(inputs)).astype(np.float32)
        for name, (outputs, _) in parts.items():
            new_b, module = np.zeros((outputs, rank), np.float32), name.removesuffix(".weight")
            if module in known:
                a, b = known[module]
                new_a[: len(a)], new_b[:, : len(a)] = a, b
            factors |= {f"{module}.lora_a": new_a, f"{module}.lora_b": new_b}
    return replace(checkpoint, adapter=replace(earlier, factors=factors))
