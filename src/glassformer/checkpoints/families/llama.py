"""Llama, from which today's other decoders differ in a few things each."""

from glassformer.checkpoints.families.family import (
    HEADLESS,
    Architecture,
    Config,
    Family,
    Fields,
    Names,
    activation,
    activation_name,
    label_head,
    last_token_labels,
    unsupported,
    within,
)
from glassformer.checkpoints.families.rotary import rotary_fields
from glassformer.nn.spec import Spec


def llama_fields(config: Config) -> Fields:
    return rotary_fields(config) | {
        "vocabulary": config["vocab_size"],
        "width": config["hidden_size"],
        "heads": config["num_attention_heads"],
        "kv_heads": config.get("num_key_value_heads") or 0,
        "head_size": config.get("head_dim") or 0,
        "decoder_layers": config["num_hidden_layers"],
        "ffn_width": config["intermediate_size"],
        "norm": "rms",
        "norm_eps": config["rms_norm_eps"],
        "activation": activation(config["hidden_act"]),
        "gated": True,
        "qkv_bias": config["attention_bias"],
        "attention_output_bias": config["attention_bias"],
        "ffn_bias": config["mlp_bias"],
    }


def llama_config(spec: Spec) -> Config:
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

DEFAULTS = {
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


def llama_names(changes: Names) -> Names:
    """With `changes` to the names within a block."""
    ends = {"decoder.tokens": "model.embed_tokens", "decoder.output_norm": "model.norm"}
    return ends | within("decoder.blocks.{n}.", "model.layers.{n}.", _BLOCK | changes)


LLAMA = Family(
    name="Llama",
    class_prefix="Llama",
    tokenizer="LlamaTokenizer",
    prefix="model.",
    defaults=DEFAULTS | {"eos_token_id": 2},
    required={"rope_interleaved": False},
    fields=llama_fields,
    config=llama_config,
    names=lambda plan: llama_names({}),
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
