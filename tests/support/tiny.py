"""Tiny random checkpoints, written by `transformers`."""

import json
import shutil
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
import transformers as tf
from safetensors.torch import load, save_file

from support.vocabularies import write_vocabulary

_BERT = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 40}
_LLAMA = _BERT | {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1024}
_QWEN_MOE = _LLAMA | {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 14}
# As in the published configs, but with an original length that the tests' texts go past.
_YARN = {"rope_type": "yarn", "rope_theta": 10_000.0, "factor": 40.0, "original_max_position_embeddings": 64}
_DEEPSEEK = _LLAMA | {"num_key_value_heads": 4, "max_position_embeddings": 2560, "num_hidden_layers": 3}
_DEEPSEEK |= {"kv_lora_rank": 14, "qk_nope_head_dim": 6, "qk_rope_head_dim": 8, "v_head_dim": 5}
_DEEPSEEK |= {"first_k_dense_replace": 1, "n_routed_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 14}
_T5 = {"d_model": 24, "d_kv": 10, "d_ff": 40, "num_layers": 2, "num_heads": 3}
_BART = {"d_model": 24, "max_position_embeddings": 1024} | {
    f"{stack}_{key}": value
    for stack in ("encoder", "decoder")
    for key, value in {"layers": 2, "attention_heads": 3, "ffn_dim": 40}.items()
}

# Name -> the usual class, the vocabulary, and a small config.
FAMILIES = {
    "bert": ("BertForMaskedLM", "bert", _BERT | {"max_position_embeddings": 1024}),
    "roberta": ("RobertaForMaskedLM", "roberta", _BERT | {"max_position_embeddings": 1026}),
    "xlm-roberta": ("XLMRobertaForMaskedLM", "xlm-roberta", _BERT | {"max_position_embeddings": 1026}),
    "distilbert": (
        "DistilBertForMaskedLM",
        "bert",
        {"dim": 24, "n_layers": 2, "n_heads": 3, "hidden_dim": 40, "max_position_embeddings": 1024},
    ),
    "mpnet": ("MPNetForMaskedLM", "mpnet", _BERT | {"max_position_embeddings": 1026}),
    "gpt2": ("GPT2LMHeadModel", "gpt2", {"n_embd": 24, "n_layer": 2, "n_head": 3}),
    "llama": ("LlamaForCausalLM", "llama", _LLAMA),
    "qwen2": ("Qwen2ForCausalLM", "qwen2", _LLAMA),
    "qwen3": ("Qwen3ForCausalLM", "qwen2", _LLAMA | {"head_dim": 10}),
    "qwen2_moe": ("Qwen2MoeForCausalLM", "qwen2", _QWEN_MOE | {"shared_expert_intermediate_size": 30}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", "qwen2", _QWEN_MOE | {"head_dim": 10, "norm_topk_prob": True}),
    "deepseek_v2": (
        "DeepseekV2ForCausalLM",
        "gpt2",
        _DEEPSEEK | {"q_lora_rank": None, "rope_parameters": _YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}},
    ),
    "deepseek_v3": (
        "DeepseekV3ForCausalLM",
        "gpt2",
        _DEEPSEEK
        | {"q_lora_rank": 13, "n_group": 4, "topk_group": 2}
        | {"rope_parameters": _YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
    ),
    "granitemoe": (
        "GraniteMoeForCausalLM",
        "gpt2",
        _LLAMA
        | {"num_local_experts": 6, "num_experts_per_tok": 3, "tie_word_embeddings": True}
        | {"embedding_multiplier": 3.0, "attention_multiplier": 0.3, "residual_multiplier": 0.7, "logits_scaling": 1.5},
    ),
    "t5": ("T5ForConditionalGeneration", "t5", _T5),
    "flan-t5": (
        "T5ForConditionalGeneration",
        "t5",
        _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    ),
    "mt5": ("MT5ForConditionalGeneration", "t5", _T5 | {"num_decoder_layers": 2}),
    "bart": ("BartForConditionalGeneration", "roberta", _BART),
    "marian": ("MarianMTModel", "marian", _BART | {"activation_function": "swish", "scale_embedding": True}),
}
MIXTURES = [name for name in FAMILIES if "moe" in name or "deepseek" in name]
WRITERS = [name for name, (class_name, *_) in FAMILIES.items() if not class_name.endswith("ForMaskedLM")]


@dataclass
class Oracle:
    """A checkpoint as `transformers` runs it."""

    folder: Path | str
    model: tf.PreTrainedModel
    tokenizer: tf.PreTrainedTokenizerBase

    @classmethod
    def open(cls, folder, class_name=None):
        class_name = class_name or tf.AutoConfig.from_pretrained(folder).architectures[0]
        model, report = getattr(tf, class_name).from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="eager",
            experts_implementation="eager",
            output_loading_info=True,
        )
        assert not report["missing_keys"], "transformers left these weights random"
        return cls(folder, model.eval(), tf.AutoTokenizer.from_pretrained(folder))


class Workshop:
    def __init__(self, new_folder):
        self.new_folder = new_folder
        self.vocabulary = cache(self._vocabulary)
        self.usual = cache(self.build)  # shared between tests: never change it

    def _vocabulary(self, name):
        write_vocabulary(name, folder := self.new_folder())
        return folder

    def build(self, family, head=None, *, vocabulary=None, seed=0, generation=None, **changes):
        """`head` is the end of another class's name, such as "ForTokenClassification"."""
        class_name, usual_vocabulary, config = FAMILIES[family]
        config_class = getattr(tf, class_name).config_class
        model_class = getattr(tf, config_class.__name__.removesuffix("Config") + head if head else class_name)
        tokenizer = tf.AutoTokenizer.from_pretrained(self.vocabulary(vocabulary or usual_vocabulary))
        tokens = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")}
        if family in ("t5", "flan-t5", "mt5", "marian"):
            tokens["decoder_start_token_id"] = tokenizer.pad_token_id
        model = model_class(config_class(**deepcopy(config | tokens | {"vocab_size": len(tokenizer)} | changes)))
        if family in ("flan-t5", "mt5"):
            model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
        redraw(model, seed)
        folder = self.new_folder()
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        if generation:
            edit_json(folder / "generation_config.json", _from_model_config=False, **generation)
        return folder

    def copy(self, family):
        """The usual checkpoint, in a folder that a test may change."""
        return Path(shutil.copytree(self.usual(family), self.new_folder(), dirs_exist_ok=True))


@torch.no_grad()
def redraw(model, seed):
    """Weights as large as trained ones. With the default 0.02 and zero biases, wrong code would pass."""
    generator = torch.Generator().manual_seed(seed)
    tensors = dict(model.named_parameters()) | {n: b for n, b in model.named_buffers() if n.endswith("_bias")}
    for name, tensor in tensors.items():
        if model.config.model_type == "marian" and "embed_positions" in name:
            continue  # sines, which are not saved
        noise = torch.randn(tensor.shape, generator=generator)
        if "relative_attention_bias" in name:
            tensor.copy_(noise)
        elif name.endswith("bias"):
            tensor.copy_(0.2 * noise)
        elif tensor.dim() == 1:
            tensor.copy_(1 + 0.2 * noise)
        else:
            inputs = tensor.shape[0 if ".c_" in name else -1]
            tensor.copy_(noise * (0.5 if name.endswith(".q.weight") else 1.2) / inputs**0.5)


def edit_json(path, **changes):
    """Set keys; a value of ... removes its key."""
    content = (json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}) | changes
    path.write_text(json.dumps({key: value for key, value in content.items() if value is not ...}), encoding="utf-8")


def edit_weights(folder, change):
    path = folder / "model.safetensors"
    tensors = change(load(path.read_bytes()))  # Windows cannot replace a file that is mapped
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, path, metadata={"format": "pt"})
