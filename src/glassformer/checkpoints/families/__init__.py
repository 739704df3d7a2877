"""One table for each family of checkpoints: its config as a Spec, and its tensors' names as ours."""

import re

from glassformer.checkpoints.families.bart import BART, MARIAN
from glassformer.checkpoints.families.bert import BERT, ROBERTA, XLM_ROBERTA
from glassformer.checkpoints.families.distilbert import DISTILBERT
from glassformer.checkpoints.families.family import Config, Family, unsupported
from glassformer.checkpoints.families.gpt2 import GPT2
from glassformer.checkpoints.families.llama import LLAMA, QWEN2, QWEN3
from glassformer.checkpoints.families.own import OWN
from glassformer.checkpoints.families.t5 import MT5, T5
from glassformer.errors import GlassformerError

# By the model_type of config.json.
FAMILIES = {
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": XLM_ROBERTA,
    "distilbert": DISTILBERT,
    "gpt2": GPT2,
    "llama": LLAMA,
    "qwen2": QWEN2,
    "qwen3": QWEN3,
    "t5": T5,
    "mt5": MT5,
    "bart": BART,
    "marian": MARIAN,
    "glassformer": OWN,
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
    family = FAMILIES.get(str(with_model_type(config).get("model_type")))
    if family is None:
        raise GlassformerError(
            f"The architecture {config.get('model_type')!r} (model_type in config.json) is not supported. "
            f"Choose a model of one of these families: {', '.join(f.name for f in FAMILIES.values())}."
        )
    for key in _NEVER_IMPLEMENTED:
        if config.get(key):
            raise unsupported(key, config[key])
    for key, value in family.required.items():
        if config.get(key) not in (None, value):
            raise unsupported(key, config[key])
    return family
