"""BART, and Marian, which is BART with sinusoidal positions and no norm on its embeddings."""

from dataclasses import replace

from glassformer.checkpoints.families.family import (
    Architecture,
    Config,
    Family,
    Fields,
    Names,
    activation,
    label_head,
    within,
)


def _fields(config: Config) -> Fields:
    return {
        "vocabulary": config["vocab_size"],
        "width": config["d_model"],
        "heads": config["encoder_attention_heads"],
        "decoder_heads": config["decoder_attention_heads"],
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
        "ffn_width": config["encoder_ffn_dim"],
        "decoder_ffn_width": config["decoder_ffn_dim"],
        "context": config["max_position_embeddings"],
        "embedding_scale": config["d_model"] ** 0.5 if config["scale_embedding"] else 1.0,
        "norm_place": "post",
        "activation": activation(config["activation_function"]),
        "dropout": config["dropout"],
    }


def _marian_fields(config: Config) -> Fields:
    shared = config["share_encoder_decoder_embeddings"]
    decoder_vocabulary = 0 if shared else config.get("decoder_vocab_size") or 0
    return _fields(config) | {"positions": "sinusoidal", "decoder_vocabulary": decoder_vocabulary}


def _marian_ties(config: Config, ties: Names) -> Names:
    if not config["share_encoder_decoder_embeddings"]:
        ties = {"lm_head.weight": "model.decoder.embed_tokens.weight"}
    return ties if config["tie_word_embeddings"] else {}


def _stack(name: str) -> Names:
    attention = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}
    block = {
        **within("self_attention.", "self_attn.", attention),
        **within("cross_attention.", "encoder_attn.", attention),
        "self_norm": "self_attn_layer_norm",
        "cross_norm": "encoder_attn_layer_norm",
        "ffn.up": "fc1",
        "ffn.down": "fc2",
        "ffn_norm": "final_layer_norm",
    }
    ends = {"tokens": "embed_tokens", "positions": "embed_positions", "input_norm": "layernorm_embedding"}
    return within(f"{name}.", f"model.{name}.", ends | within("blocks.{n}.", "layers.{n}.", block))


_DEFAULTS = {
    "d_model": 1024,
    "encoder_attention_heads": 16,
    "decoder_attention_heads": 16,
    "encoder_layers": 12,
    "decoder_layers": 12,
    "encoder_ffn_dim": 4096,
    "decoder_ffn_dim": 4096,
    "max_position_embeddings": 1024,
    "scale_embedding": False,
    "activation_function": "gelu",
    "dropout": 0.1,
    "tie_word_embeddings": True,
}

_TABLES = ("model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight")
_WRITER = Architecture(
    lambda config: {"head": "next-token", "head_bias": True},
    {"head.output.weight": "lm_head.weight", "head.output.bias": "final_logits_bias"},
    ties=dict.fromkeys((*_TABLES, "lm_head.weight"), "model.shared.weight"),
)
_LABELLER = Architecture(
    lambda config: label_head("sentence-label", {"num_labels": 3, **config}, hidden="tanh"),
    within("head.", "classification_head.", {"hidden": "dense", "output": "out_proj"}),
    ties=dict.fromkeys(_TABLES, "model.shared.weight"),
)

BART = Family(
    name="BART",
    class_prefix="Bart",
    tokenizer="RobertaTokenizer",
    prefix="model.",
    defaults=_DEFAULTS
    | {"vocab_size": 50265, "eos_token_id": 2, "forced_eos_token_id": 2, "decoder_start_token_id": 2},
    required={"normalize_before": False, "add_final_layer_norm": False},
    fields=lambda config: _fields(config) | {"position_offset": 2, "embedding_norm": True},
    names=lambda plan: _stack("encoder") | _stack("decoder"),
    architectures={"ForSequenceClassification": _LABELLER, "ForConditionalGeneration": _WRITER, "Model": _WRITER},
    optional_row="final_logits_bias",
    spare=("model.shared.weight",),
    derived=("*.version",),
)

MARIAN = replace(
    BART,
    name="Marian",
    class_prefix="Marian",
    tokenizer="MarianTokenizer",
    defaults=_DEFAULTS
    | {"vocab_size": 58101, "eos_token_id": 0, "forced_eos_token_id": 0, "decoder_start_token_id": 58100}
    | {"share_encoder_decoder_embeddings": True},
    fields=_marian_fields,
    architectures={"MTModel": _WRITER, "Model": _WRITER},
    ties=_marian_ties,
    derived=("*.embed_positions.weight",),
)
