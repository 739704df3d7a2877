"""GPT-2."""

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
    within,
)
from glassformer.nn.spec import Spec


def _fields(config: Config) -> Fields:
    return {
        "vocabulary": config["vocab_size"],
        "width": config["n_embd"],
        "heads": config["n_head"],
        "decoder_layers": config["n_layer"],
        "ffn_width": config.get("n_inner") or 0,
        "context": config["n_positions"],
        "norm_eps": config["layer_norm_epsilon"],
        "activation": activation(config["activation_function"]),
        "scale_scores": config["scale_attn_weights"],
        "scale_by_layer": config["scale_attn_by_inverse_layer_idx"],
        "dropout": config["resid_pdrop"],
    }


def _config(spec: Spec) -> Config:
    return {
        "vocab_size": spec.vocabulary,
        "n_embd": spec.width,
        "n_head": spec.heads,
        "n_layer": spec.decoder_layers,
        "n_inner": spec.ffn_width,
        "n_positions": spec.context,
        "layer_norm_epsilon": spec.norm_eps,
        "activation_function": activation_name(spec.activation),
        "scale_attn_weights": spec.scale_scores,
        "scale_attn_by_inverse_layer_idx": spec.scale_by_layer,
        "resid_pdrop": spec.dropout,
    }


_BLOCK = {
    "self_norm": "ln_1",
    "self_attention.query": "attn.c_attn",
    "self_attention.key": "attn.c_attn",
    "self_attention.value": "attn.c_attn",
    "self_attention.output": "attn.c_proj",
    "ffn_norm": "ln_2",
    "ffn.up": "mlp.c_fc",
    "ffn.down": "mlp.c_proj",
}

GPT2 = Family(
    name="GPT-2",
    class_prefix="GPT2",
    tokenizer="GPT2Tokenizer",
    prefix="transformer.",
    defaults={
        "vocab_size": 50257,
        "n_embd": 768,
        "n_head": 12,
        "n_layer": 12,
        "n_positions": 1024,
        "layer_norm_epsilon": 1e-5,
        "activation_function": "gelu_new",
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "resid_pdrop": 0.1,
        "tie_word_embeddings": True,
        "eos_token_id": 50256,
    },
    fields=_fields,
    config=_config,
    names=lambda plan: (
        within("decoder.", "transformer.", {"tokens": "wte", "positions": "wpe", "output_norm": "ln_f"})
        | within("decoder.blocks.{n}.", "transformer.h.{n}.", _BLOCK)
    ),
    architectures={
        "LMHeadModel": Architecture(
            lambda config: {"head": "next-token"},
            {"head.output": "lm_head"},
            ties={"lm_head.weight": "transformer.wte.weight"},
        ),
        "ForSequenceClassification": Architecture(last_token_labels, {"head.output": "score"}),
        "ForTokenClassification": Architecture(
            lambda config: label_head("token-label", config), {"head.output": "classifier"}
        ),
        "Model": HEADLESS,
    },
    transposed=("*.c_*.weight",),
    derived=("*.attn.bias", "*.attn.masked_bias"),
)
