"""IBM's Granite mixtures of experts: Llama with four multipliers, and each layer's experts in two tensors."""

from dataclasses import replace

import numpy as np

from glassformer.checkpoints.families.family import Config, Fields
from glassformer.checkpoints.families.llama import DEFAULTS, LLAMA, llama_fields, llama_names


def _fields(config: Config) -> Fields:
    """It takes the softmax of the chosen experts' logits, which is the same as normalising their shares of all."""
    return llama_fields(config) | {
        "experts": config["num_local_experts"],
        "active_experts": config["num_experts_per_tok"],
        "ffn_bias": False,
        "embedding_scale": config["embedding_multiplier"],
        "score_scale": config["attention_multiplier"],
        "residual_scale": config["residual_multiplier"],
    }


_BLOCK = {
    "ffn.router": "block_sparse_moe.router.layer",
    "ffn.experts.{e}.gate": "block_sparse_moe.input_linear",
    "ffn.experts.{e}.up": "block_sparse_moe.input_linear",
    "ffn.experts.{e}.down": "block_sparse_moe.output_linear",
}
_AS_PUBLISHED = {
    "router.weight": "router.layer.weight",
    "experts.gate_up_proj": "input_linear.weight",
    "experts.down_proj": "output_linear.weight",
}


def _respell(name: str, tensor: np.ndarray) -> dict[str, np.ndarray]:
    """`transformers` has other names for them, and may save them so."""
    layer, mixture, own = name.partition("block_sparse_moe.")
    return {layer + mixture + _AS_PUBLISHED.get(own, own): tensor}


_MULTIPLIERS = ("embedding_multiplier", "attention_multiplier", "residual_multiplier", "logits_scaling")
_WRITER = replace(
    LLAMA.architectures["ForCausalLM"],
    fields=lambda config: {"head": "next-token", "head_scale": 1 / config["logits_scaling"]},
)

GRANITE_MOE = replace(
    LLAMA,
    name="Granite-MoE",
    class_prefix="GraniteMoe",
    tokenizer="PreTrainedTokenizerFast",
    defaults=DEFAULTS
    | dict.fromkeys(_MULTIPLIERS, 1.0)
    | {"eos_token_id": 2, "num_local_experts": 8, "num_experts_per_tok": 2},
    fields=_fields,
    config=None,
    names=lambda plan: llama_names(_BLOCK),
    architectures={**LLAMA.architectures, "ForCausalLM": _WRITER},
    stacked=("*put_linear.weight",),
    respell=_respell,
)
