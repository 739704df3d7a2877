"""DeepSeek-V2 and V3 (also R1): latent attention, and experts after the first layers. They differ in the router."""

from dataclasses import replace

from glassformer.checkpoints.families.experts import expert_names, unstack
from glassformer.checkpoints.families.family import Config, Fields, Names, count_layers, unsupported
from glassformer.checkpoints.families.llama import DEFAULTS, LLAMA, llama_config, llama_fields, llama_names
from glassformer.checkpoints.families.rotary import deepseek_score_gain
from glassformer.nn.spec import Spec
from glassformer.plan import Plan


def _fields(config: Config) -> Fields:
    head_size, gain = config["qk_nope_head_dim"] + config["qk_rope_head_dim"], deepseek_score_gain(config)
    return llama_fields(config) | {
        "head_size": head_size,
        "rotary_size": config["qk_rope_head_dim"],
        "value_size": config["v_head_dim"],
        "latent_size": config["kv_lora_rank"],
        "query_latent_size": config["q_lora_rank"] or 0,
        "score_scale": None if gain == 1 else gain * head_size**-0.5,
        "experts": config["n_routed_experts"],
        "active_experts": config["num_experts_per_tok"],
        "expert_width": config["moe_intermediate_size"],
        "shared_expert_width": config["moe_intermediate_size"] * (config["n_shared_experts"] or 0),  # they are one
        "dense_layers": tuple(range(min(config["first_k_dense_replace"], count_layers(config)))),
        "routing_scale": config["routed_scaling_factor"],
    }


def _groups(config: Config) -> Fields:
    return {"expert_groups": config["n_group"], "active_groups": config["topk_group"]}


def _v2_fields(config: Config) -> Fields:
    if (method := config["topk_method"]) not in ("greedy", "group_limited_greedy"):
        raise unsupported("topk_method", method)
    groups = {} if method == "greedy" else _groups(config)
    return _fields(config) | groups | {"rotary_interleaved": True, "normalise_routing": False}


def _v3_fields(config: Config) -> Fields:
    router = {"router": "sigmoid", "normalise_routing": bool(config["norm_topk_prob"])}
    return _fields(config) | _groups(config) | router | {"rotary_interleaved": bool(config["rope_interleave"])}


def _v3_config(spec: Spec) -> Config:
    if not (spec.shared_expert_width and spec.experts >= 2 * spec.expert_groups):  # `transformers` cannot run that
        raise unsupported("n_shared_experts", 0)
    return {key: value for key, value in llama_config(spec).items() if key != "head_dim"} | {
        "qk_nope_head_dim": spec.head_size - spec.rotary_size,
        "qk_rope_head_dim": spec.rotary_size,
        "rope_interleave": spec.rotary_interleaved,
        "v_head_dim": spec.value_size,
        "kv_lora_rank": spec.latent_size,
        "q_lora_rank": spec.query_latent_size or None,
        "n_routed_experts": spec.experts,
        "num_experts_per_tok": spec.active_experts,
        "moe_intermediate_size": spec.expert_width,
        "n_shared_experts": spec.shared_expert_width // (spec.expert_width or 1),
        "first_k_dense_replace": len(spec.dense_layers),
        "n_group": spec.expert_groups,
        "topk_group": spec.active_groups,
        "norm_topk_prob": spec.normalise_routing,
        "routed_scaling_factor": float(spec.routing_scale),
        "num_nextn_predict_layers": 0,
    }


_BLOCK = expert_names("shared_experts") | {
    "self_attention.query_down": "self_attn.q_a_proj",
    "self_attention.query_norm": "self_attn.q_a_layernorm",
    "self_attention.kv_down": "self_attn.kv_a_proj_with_mqa",
    "self_attention.latent_norm": "self_attn.kv_a_layernorm",
    "self_attention.kv_up": "self_attn.kv_b_proj",
    "ffn.balancing_bias": "mlp.gate.e_score_correction_bias",
}


def _names(plan: Plan) -> Names:
    attention = plan.last_stack.blocks[0].attentions["self"]
    return llama_names(_BLOCK | ({"self_attention.query": "self_attn.q_b_proj"} if attention.query_norm else {}))


_DEFAULTS = DEFAULTS | {
    "kv_lora_rank": 512,
    "q_lora_rank": 1536,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
_REQUIRED = {"moe_layer_freq": 1, "mlp_bias": False}

DEEPSEEK_V2 = replace(
    LLAMA,
    name="DeepSeek-V2",
    class_prefix="DeepseekV2",
    tokenizer="PreTrainedTokenizerFast",
    defaults=_DEFAULTS
    | {"vocab_size": 102400, "eos_token_id": 2, "first_k_dense_replace": 0, "moe_intermediate_size": 1407}
    | {"n_routed_experts": 64, "n_shared_experts": 2, "routed_scaling_factor": 1.0, "topk_method": "greedy"},
    # DeepSeek's own code and `transformers` disagree on what norm_topk_prob would do here. No release sets it.
    required=_REQUIRED | {"scoring_func": "softmax", "norm_topk_prob": False},
    fields=_v2_fields,
    config=None,
    names=_names,
    respell=unstack,
)

DEEPSEEK_V3 = replace(
    DEEPSEEK_V2,
    name="DeepSeek-V3",
    class_prefix="DeepseekV3",
    defaults=_DEFAULTS
    | {"vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61}
    | {"num_attention_heads": 128, "max_position_embeddings": 4096, "eos_token_id": 1, "rope_interleave": True}
    | {"first_k_dense_replace": 3, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1}
    | {"num_experts_per_tok": 8, "n_group": 8, "topk_group": 4, "norm_topk_prob": True, "routed_scaling_factor": 2.5},
    required=_REQUIRED | {"scoring_func": "sigmoid", "topk_method": "noaux_tc"},
    fields=_v3_fields,
    config=_v3_config,
    spare=("model.layers.{layers}.*",),  # after the last, one that learned to predict the token after the next
)
