"""Llama, and Qwen2 and Qwen3, which differ from it in biases and in normalising q and k."""

from dataclasses import replace

from glassformer.checkpoints.families.family import (
    HEADLESS,
    Architecture,
    Config,
    Family,
    Fields,
    activation,
    activation_name,
    label_head,
    last_token_labels,
    unsupported,
    within,
)
from glassformer.nn.spec import RotaryScaling, Spec


def _rotary(config: Config) -> Fields:
    """Older configs have rope_theta and rope_scaling; newer ones put both in rope_parameters."""
    rope = {**config, **(config.get("rope_scaling") or config.get("rope_parameters") or {})}
    if rope.get("partial_rotary_factor") not in (None, 1):
        raise unsupported("partial_rotary_factor", rope["partial_rotary_factor"])
    match rope.get("rope_type", rope.get("type", "default")):
        case "default":
            scaling = None
        case "linear":
            scaling = RotaryScaling(factor=rope["factor"])
        case "llama3":
            scaling = RotaryScaling(
                factor=rope["factor"],
                original_context=rope.get("original_max_position_embeddings", config["max_position_embeddings"]),
                slow_turns=rope["low_freq_factor"],
                fast_turns=rope["high_freq_factor"],
            )
        case kind:
            raise unsupported("the kind of rotary scaling (rope_type)", kind)
    return {"positions": "rotary", "rotary_base": rope["rope_theta"], "rotary_scaling": scaling}


def _fields(config: Config) -> Fields:
    return _rotary(config) | {
        "vocabulary": config["vocab_size"],
        "width": config["hidden_size"],
        "heads": config["num_attention_heads"],
        "kv_heads": config.get("num_key_value_heads") or 0,
        "head_size": config.get("head_dim") or 0,
        "decoder_layers": config["num_hidden_layers"],
        "ffn_width": config["intermediate_size"],
        "context": config["max_position_embeddings"],
        "norm": "rms",
        "norm_eps": config["rms_norm_eps"],
        "activation": activation(config["hidden_act"]),
        "gated": True,
        "qkv_bias": config["attention_bias"],
        "attention_output_bias": config["attention_bias"],
        "ffn_bias": config["mlp_bias"],
    }


def _config(spec: Spec) -> Config:
    if spec.width % spec.heads:
        raise unsupported("hidden_size", spec.width)  # `transformers` insists, whatever head_dim says
    return {
        "vocab_size": spec.vocabulary,
        "hidden_size": spec.width,
        "num_attention_heads": spec.heads,
        "num_key_value_heads": spec.kv_heads,
        "head_dim": spec.head_size,
        "num_hidden_layers": spec.decoder_layers,
        "intermediate_size": spec.ffn_width,
        "max_position_embeddings": spec.context,
        "rms_norm_eps": spec.norm_eps,
        "hidden_act": activation_name(spec.activation),
        "attention_bias": spec.qkv_bias,
        "mlp_bias": spec.ffn_bias,
        "rope_theta": spec.rotary_base,
    }


def _qwen_fields(config: Config) -> Fields:
    layers = range(config["num_hidden_layers"])
    windowed = config.get("use_sliding_window") and config.get("max_window_layers", 28) in layers
    if "sliding_attention" in (config.get("layer_types") or ["sliding_attention"] * bool(windowed)):
        raise unsupported("use_sliding_window", True)
    return _fields(config) | {"ffn_bias": False}


_BLOCK = {
    "self_norm": "input_layernorm",
    "self_attention.query": "self_attn.q_proj",
    "self_attention.key": "self_attn.k_proj",
    "self_attention.value": "self_attn.v_proj",
    "self_attention.query_norm": "self_attn.q_norm",
    "self_attention.key_norm": "self_attn.k_norm",
    "self_attention.output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn.gate": "mlp.gate_proj",
    "ffn.up": "mlp.up_proj",
    "ffn.down": "mlp.down_proj",
}

_DEFAULTS = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "intermediate_size": 11008,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_theta": 10_000.0,
    "tie_word_embeddings": False,
}
_QWEN_DEFAULTS = _DEFAULTS | {"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768}

LLAMA = Family(
    name="Llama",
    class_prefix="Llama",
    tokenizer="LlamaTokenizer",
    prefix="model.",
    defaults=_DEFAULTS | {"eos_token_id": 2},
    required={"rope_interleaved": False},
    fields=_fields,
    config=_config,
    names=lambda plan: (
        {"decoder.tokens": "model.embed_tokens", "decoder.output_norm": "model.norm"}
        | within("decoder.blocks.{n}.", "model.layers.{n}.", _BLOCK)
    ),
    architectures={
        "ForCausalLM": Architecture(
            lambda config: {"head": "next-token"},
            {"head.output": "lm_head"},
            ties={"lm_head.weight": "model.embed_tokens.weight"},
        ),
        "ForSequenceClassification": Architecture(last_token_labels, {"head.output": "score"}),
        "ForTokenClassification": Architecture(
            lambda config: label_head("token-label", config), {"head.output": "score"}
        ),
        "Model": HEADLESS,
    },
    derived=("*.rotary_emb.inv_freq",),
)

QWEN2 = replace(
    LLAMA,
    name="Qwen2",
    class_prefix="Qwen2",
    tokenizer="Qwen2Tokenizer",
    defaults=_QWEN_DEFAULTS,
    config=None,  # `transformers` would put Qwen's own steps around our tokenizer
    fields=lambda config: _qwen_fields(config) | {"qkv_bias": True, "attention_output_bias": False},
)

QWEN3 = replace(
    QWEN2,
    name="Qwen3",
    class_prefix="Qwen3",
    defaults=_QWEN_DEFAULTS | {"head_dim": 128},
    fields=lambda config: _qwen_fields(config) | {"qk_norm": True},
)
