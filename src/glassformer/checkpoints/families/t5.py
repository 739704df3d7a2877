"""T5, Flan-T5 and mT5."""

from dataclasses import replace

from glassformer.checkpoints.families.family import Architecture, Config, Family, Fields, Names, activation, within
from glassformer.plan import StackPlan

# Relative positions have no last row, so T5 has no limit of its own. It was trained on 512 tokens.
CONTEXT = 4096


def _fields(config: Config) -> Fields:
    feed_forward = config["feed_forward_proj"]
    usual_activation = "gelu_new" if feed_forward == "gated-gelu" else feed_forward.removeprefix("gated-")
    return {
        "vocabulary": config["vocab_size"],
        "width": config["d_model"],
        "heads": config["num_heads"],
        "head_size": config["d_kv"],
        "encoder_layers": config["num_layers"],
        "decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "ffn_width": config["d_ff"],
        "context": max(CONTEXT, config.get("n_positions") or 0),
        "positions": "relative",
        "relative_buckets": config["relative_attention_num_buckets"],
        "relative_distance": config["relative_attention_max_distance"],
        "norm": "rms",
        "norm_eps": config["layer_norm_epsilon"],
        "scale_scores": False,
        "qkv_bias": False,
        "attention_output_bias": False,
        "ffn_bias": False,
        "activation": activation(config.get("dense_act_fn", usual_activation)),
        "gated": config.get("is_gated_act", feed_forward.startswith("gated-")),
        "dropout": config["dropout_rate"],
    }


def _head(config: Config) -> Fields:
    """T5 shrinks its output before a tied head. Flan-T5 has a head of its own, and does not."""
    scaled = config.get("scale_decoder_outputs", config["tie_word_embeddings"])
    return {"head": "next-token", "head_scale": config["d_model"] ** -0.5 if scaled else 1.0}


def _stack(stack: StackPlan, ffn_index: int) -> Names:
    ffn = {"gate": "wi_0", "up": "wi_1" if getattr(stack.blocks[0].ffn, "gate", None) else "wi", "down": "wo"}
    attention = {"query": "q", "key": "k", "value": "v", "output": "o"}
    block = {
        **within("self_attention.", "0.SelfAttention.", attention),
        **within("cross_attention.", "1.EncDecAttention.", attention),
        **within("ffn.", f"{ffn_index}.DenseReluDense.", ffn),
        "self_norm": "0.layer_norm",
        "cross_norm": "1.layer_norm",
        "ffn_norm": f"{ffn_index}.layer_norm",
    }
    ends = {
        "tokens": "embed_tokens",
        "relative_bias": "block.0.layer.0.SelfAttention.relative_attention_bias",
        "output_norm": "final_layer_norm",
    }
    return within(f"{stack.name}.", f"{stack.name}.", ends | within("blocks.{n}.", "block.{n}.layer.", block))


_SHARED = {"encoder.embed_tokens.weight": "shared.weight", "decoder.embed_tokens.weight": "shared.weight"}

T5 = Family(
    name="T5",
    class_prefix="T5",
    tokenizer="T5Tokenizer",
    prefix="",
    defaults={
        "vocab_size": 32128,
        "d_model": 512,
        "num_heads": 8,
        "d_kv": 64,
        "num_layers": 6,
        "d_ff": 2048,
        "relative_attention_num_buckets": 32,
        "relative_attention_max_distance": 128,
        "layer_norm_epsilon": 1e-6,
        "feed_forward_proj": "relu",
        "dropout_rate": 0.1,
        "tie_word_embeddings": True,
        "eos_token_id": 1,
        "decoder_start_token_id": 0,
    },
    fields=_fields,
    names=lambda plan: _stack(plan.first_stack, 1) | _stack(plan.last_stack, 2),
    architectures=dict.fromkeys(
        ("ForConditionalGeneration", "WithLMHeadModel", "Model"),
        Architecture(_head, {"head.output": "lm_head"}, ties=_SHARED | {"lm_head.weight": "shared.weight"}),
    ),
    ties=lambda config, ties: ties if config["tie_word_embeddings"] else _SHARED,
    spare=("shared.weight", "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"),
)

# Its output is never shrunk, whatever the config says of ties.
MT5 = replace(
    T5,
    name="mT5",
    class_prefix="MT5",
    defaults={**T5.defaults, "vocab_size": 250112, "num_heads": 6, "num_layers": 8, "d_ff": 1024}
    | {"feed_forward_proj": "gated-gelu"},
    architectures={
        ending: replace(architecture, fields=lambda config: {"head": "next-token"})
        for ending, architecture in T5.architectures.items()
    },
)
