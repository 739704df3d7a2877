"""The options of published configs whose weights are too large to test with."""

_DEEPSEEK = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
_DEEPSEEK |= {"max_position_embeddings": 163840, "rope_theta": 10000, "moe_layer_freq": 1, "rms_norm_eps": 1e-6}
_YARN = {"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096, "beta_fast": 32, "beta_slow": 1}

DEEPSEEK_V2_LITE = _DEEPSEEK | {
    **{"model_type": "deepseek_v2", "architectures": ["DeepseekV2ForCausalLM"], "vocab_size": 102400},
    **{"hidden_size": 2048, "intermediate_size": 10944, "num_hidden_layers": 27, "first_k_dense_replace": 1},
    **{"num_attention_heads": 16, "num_key_value_heads": 16, "q_lora_rank": None},
    **{"n_routed_experts": 64, "num_experts_per_tok": 6, "n_shared_experts": 2, "moe_intermediate_size": 1408},
    **{"scoring_func": "softmax", "topk_method": "greedy", "n_group": 1, "topk_group": 1, "norm_topk_prob": False},
    **{"routed_scaling_factor": 1.0, "rope_scaling": _YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}},
}
DEEPSEEK_V3 = _DEEPSEEK | {
    **{"model_type": "deepseek_v3", "architectures": ["DeepseekV3ForCausalLM"], "vocab_size": 129280},
    **{"hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61, "first_k_dense_replace": 3},
    **{"num_attention_heads": 128, "num_key_value_heads": 128, "q_lora_rank": 1536, "num_nextn_predict_layers": 1},
    **{"n_routed_experts": 256, "num_experts_per_tok": 8, "n_shared_experts": 1, "moe_intermediate_size": 2048},
    **{"scoring_func": "sigmoid", "topk_method": "noaux_tc", "n_group": 8, "topk_group": 4, "norm_topk_prob": True},
    **{"routed_scaling_factor": 2.5, "rope_scaling": _YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
}

_QWEN = {"vocab_size": 151936, "hidden_size": 2048, "rope_theta": 1e6, "decoder_sparse_step": 1, "rms_norm_eps": 1e-6}
QWEN_MOE = _QWEN | {  # Qwen1.5-MoE-A2.7B
    **{"model_type": "qwen2_moe", "architectures": ["Qwen2MoeForCausalLM"], "max_position_embeddings": 8192},
    **{"num_hidden_layers": 24, "num_attention_heads": 16, "num_key_value_heads": 16, "intermediate_size": 5632},
    **{"num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408, "norm_topk_prob": False},
    **{"shared_expert_intermediate_size": 5632, "use_sliding_window": False, "max_window_layers": 21},
}
QWEN3_30B = _QWEN | {
    **{"model_type": "qwen3_moe", "architectures": ["Qwen3MoeForCausalLM"], "max_position_embeddings": 40960},
    **{"num_hidden_layers": 48, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128},
    **{"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": True},
    **{"intermediate_size": 6144, "use_sliding_window": False, "max_window_layers": 48, "mlp_only_layers": []},
}
QWEN_YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
