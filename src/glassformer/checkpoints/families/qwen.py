"""Qwen2 and Qwen3, which differ from Llama in biases and in normalising q and k, and their mixtures of experts."""

from dataclasses import replace

from glassformer.checkpoints.families.experts import expert_names, unstack
from glassformer.checkpoints.families.family import Config, Fields, count_layers, unsupported
from glassformer.checkpoints.families.llama import DEFAULTS, LLAMA, llama_fields, llama_names

_QWEN2 = {"qkv_bias": True, "attention_output_bias": False, "ffn_bias": False}
_QWEN3 = {"qk_norm": True, "ffn_bias": False}


def _dense(config: Config) -> Fields:
    windowed = config.get("use_sliding_window") and config.get("max_window_layers", 28) in range(count_layers(config))
    if "sliding_attention" in (config.get("layer_types") or ["sliding_attention"] * bool(windowed)):
        raise unsupported("use_sliding_window", True)
    return llama_fields(config)


def _mixture(config: Config) -> Fields:
    if not (experts := config.get("num_local_experts", config["num_experts"])):
        return _dense(config)
    listed, step = config.get("mlp_only_layers") or (), config["decoder_sparse_step"]
    return _dense(config) | {
        "experts": experts,
        "active_experts": config["num_experts_per_tok"],
        "expert_width": config["moe_intermediate_size"],
        "dense_layers": [layer for layer in range(count_layers(config)) if layer in listed or (layer + 1) % step],
        "normalise_routing": config["norm_topk_prob"],
    }


def _qwen2_mixture(config: Config) -> Fields:
    fields = _mixture(config) | _QWEN2 | {"qkv_bias": config["qkv_bias"]}
    shared = {"shared_expert_width": config["shared_expert_intermediate_size"], "shared_expert_gate": True}
    return fields | shared if "experts" in fields else fields


_DEFAULTS = DEFAULTS | {"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768}
_MIXTURE_DEFAULTS = _DEFAULTS | {
    "hidden_size": 2048,
    "num_hidden_layers": 24,
    "decoder_sparse_step": 1,
    "norm_topk_prob": False,
}

QWEN2 = replace(
    LLAMA,
    name="Qwen2",
    class_prefix="Qwen2",
    tokenizer="Qwen2Tokenizer",
    defaults=_DEFAULTS,
    config=None,  # `transformers` would put Qwen's own steps around our tokenizer
    fields=lambda config: _dense(config) | _QWEN2,
)

QWEN3 = replace(
    QWEN2,
    name="Qwen3",
    class_prefix="Qwen3",
    defaults=_DEFAULTS | {"head_dim": 128},
    fields=lambda config: _dense(config) | _QWEN3,
)

QWEN2_MOE = replace(
    QWEN2,
    name="Qwen2-MoE",
    class_prefix="Qwen2Moe",
    defaults=_MIXTURE_DEFAULTS
    | {"num_attention_heads": 16, "num_key_value_heads": 16, "intermediate_size": 5632, "qkv_bias": True}
    | {
        "num_experts": 60,
        "num_experts_per_tok": 4,
        "moe_intermediate_size": 1408,
        "shared_expert_intermediate_size": 5632,
    },
    required={"use_sliding_window": False},
    fields=_qwen2_mixture,
    names=lambda plan: llama_names(expert_names("shared_expert") | {"ffn.shared_gate": "mlp.shared_expert_gate"}),
    respell=unstack,
)

QWEN3_MOE = replace(
    QWEN2_MOE,
    name="Qwen3-MoE",
    class_prefix="Qwen3Moe",
    defaults=_MIXTURE_DEFAULTS
    | {"num_key_value_heads": 4, "intermediate_size": 6144}
    | {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768},
    fields=lambda config: _mixture(config) | _QWEN3,
)
