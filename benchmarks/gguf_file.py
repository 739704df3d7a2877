"""A Llama or Granite checkpoint as a file for llama.cpp. It holds no vocabulary: the benchmark gives it ids."""

import ctypes
import json
from pathlib import Path

import gguf
import llama_cpp as llama
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file


def gguf_file(model: str, precision: str, folder: Path) -> Path:
    """`precision` is F32, BF16, Q8_0, Q4_0 or Q4_K_M."""
    path = folder / f"{model}-{precision}.gguf"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    if precision == "F32":
        _write(model, partial)
    else:
        options = llama.llama_model_quantize_default_params()
        options.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{precision}")
        if llama.llama_model_quantize(bytes(gguf_file(model, "F32", folder)), bytes(partial), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp could not quantise {model}.")
    return partial.rename(path)


def _write(model: str, path: Path) -> None:
    config = json.loads(Path(hf_hub_download(model, "config.json")).read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, config["model_type"])
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    if has_experts := config["model_type"] == "granitemoe":
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])
    architecture = gguf.MODEL_ARCH.GRANITE_MOE if has_experts else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, weight in load_file(hf_hub_download(model, "model.safetensors")).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp turns neighbouring channels, not two halves
            weight = weight.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)
        if name.endswith("input_linear.weight"):  # and it keeps the experts' gate and up apart
            for part, half in zip(("gate", "up"), weight.chunk(2, dim=1), strict=True):
                writer.add_tensor(f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight", half.float().numpy())
            continue
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
