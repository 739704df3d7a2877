"""One table for each family of checkpoints: its config as a Spec, and its tensors' names as ours."""

import re

from glassformer.checkpoints.families.bart import BART, MARIAN
from glassformer.checkpoints.families.bert import BERT, ROBERTA, XLM_ROBERTA
from glassformer.checkpoints.families.deepseek import DEEPSEEK_V2, DEEPSEEK_V3
from glassformer.checkpoints.families.distilbert import DISTILBERT
from glassformer.checkpoints.families.family import FP8_REMEDY, Config, Family, unsupported
from glassformer.checkpoints.families.gpt2 import GPT2
from glassformer.checkpoints.families.granite import GRANITE_MOE
from glassformer.checkpoints.families.llama import LLAMA
from glassformer.checkpoints.families.mpnet import MPNET
from glassformer.checkpoints.families.own import OWN
from glassformer.checkpoints.families.qwen import QWEN2, QWEN2_MOE, QWEN3, QWEN3_MOE
from glassformer.checkpoints.families.t5 import MT5, T5
from glassformer.errors import GlassformerError

# By the model_type of config.json.
FAMILIES = {
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": XLM_ROBERTA,
    "distilbert": DISTILBERT,
    "mpnet": MPNET,
    "gpt2": GPT2,
    "llama": LLAMA,
    "qwen2": QWEN2,
    "qwen3": QWEN3,
    "qwen2_moe": QWEN2_MOE,
    "qwen3_moe": QWEN3_MOE,
    "deepseek_v2": DEEPSEEK_V2,
    "deepseek_v3": DEEPSEEK_V3,
    "granitemoe": GRANITE_MOE,
    "t5": T5,
    "mt5": MT5,
    "bart": BART,
    "marian": MARIAN,
    "glassformer": OWN,
}

_LATER_DESIGNS = {
    "deepseek_v32": "DeepSeek-V3.2 attends only to the tokens that an indexer picks",
    "deepseek_v4": "DeepSeek-V4 attends to compressed runs of tokens, and has several residual streams",
}
_NEVER_IMPLEMENTED = ("quantization_config", "pruned_heads", "add_cross_attention", "per_layer_config")


def with_model_type(config: Config) -> Config:
    """Configs from before 2020 name none. Then their class tells it, or keys that only BERT and GPT-2 had."""
    if "model_type" in config:
        return config
    named = str(config.get("architectures") or "")
    found = [name for name, family in FAMILIES.items() if re.search(f"'{family.class_prefix}(For|Model|LM)", named)]
    if not named and config.get("type_vocab_size") not in (None, 1) and "embedding_size" not in config:
        found = ["bert"]
    if not named and {"n_embd", "n_ctx"} <= config.keys() and "afn" not in config:
        found = ["gpt2"]
    return {"model_type": found[0], **config} if found else config


def family_of(config: Config) -> Family:
    """The config's family, provided that everything it asks for is implemented."""
    model_type = str(with_model_type(config).get("model_type"))
    if design := _LATER_DESIGNS.get(model_type):
        raise GlassformerError(f"{design}, which is not implemented. Choose DeepSeek-V2, V3 or R1.")
    if (family := FAMILIES.get(model_type)) is None:
        raise GlassformerError(
            f"The architecture {config.get('model_type')!r} (model_type in config.json) is not supported. "
            f"Choose a model of one of these families: {', '.join(f.name for f in FAMILIES.values())}."
        )
    if "fp8" in str(config.get("quantization_config")):
        raise GlassformerError(f"This checkpoint's quantization_config says fp8. {FP8_REMEDY}")
    for key in _NEVER_IMPLEMENTED:
        if config.get(key):
            raise unsupported(key, config[key])
    for key, value in family.required.items():
        if config.get(key) not in (None, value):
            raise unsupported(key, config[key])
    return family
