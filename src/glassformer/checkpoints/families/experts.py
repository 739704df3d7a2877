"""How DeepSeek and Qwen store their experts."""

import numpy as np

from glassformer.checkpoints.families.family import Names, within

_MATRICES = {"gate": "gate_proj", "up": "up_proj", "down": "down_proj"}
_STACKS = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}


def expert_names(shared: str) -> Names:
    routed = within("ffn.experts.{e}.", "mlp.experts.{e}.", _MATRICES)
    return {"ffn.router": "mlp.gate"} | routed | within("ffn.shared.", f"mlp.{shared}.", _MATRICES)


def unstack(name: str, tensor: np.ndarray) -> dict[str, np.ndarray]:
    """They publish a tensor for each expert. `transformers` stacks a layer's, and may save them so."""
    experts, _, stack = name.rpartition(".")
    if not (experts.endswith(".experts") and stack in _STACKS and tensor.ndim == 3):
        return {name: tensor}
    return {
        f"{experts}.{number}.{matrix}.weight": part
        for number, expert in enumerate(tensor)
        for matrix, part in zip(_STACKS[stack], np.array_split(expert, len(_STACKS[stack])), strict=True)
    }
