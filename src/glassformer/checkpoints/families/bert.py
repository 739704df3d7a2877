"""BERT, and RoBERTa and XLM-R, which are BERT with other heads and other first positions."""

from dataclasses import replace

from glassformer.checkpoints.families.family import (
    HEADLESS,
    SPAN,
    Architecture,
    Config,
    Family,
    Fields,
    Names,
    activation,
    activation_name,
    label_head,
    within,
)
from glassformer.nn.spec import Spec


def _fields(config: Config) -> Fields:
    return {
        "vocabulary": config["vocab_size"],
        "width": config["hidden_size"],
        "heads": config["num_attention_heads"],
        "encoder_layers": config["num_hidden_layers"],
        "ffn_width": config["intermediate_size"],
        "context": config["max_position_embeddings"],
        "segments": config["type_vocab_size"],
        "embedding_norm": True,
        "norm_place": "post",
        "norm_eps": config["layer_norm_eps"],
        "activation": activation(config["hidden_act"]),
        "dropout": config["hidden_dropout_prob"],
    }


def _config(spec: Spec) -> Config:
    return {
        "vocab_size": spec.vocabulary,
        "hidden_size": spec.width,
        "num_attention_heads": spec.heads,
        "num_hidden_layers": spec.encoder_layers,
        "intermediate_size": spec.ffn_width,
        "max_position_embeddings": spec.context,
        "type_vocab_size": max(spec.segments, 1),
        "layer_norm_eps": spec.norm_eps,
        "hidden_act": activation_name(spec.activation),
        "hidden_dropout_prob": spec.dropout,
    }


def _roberta_fields(config: Config) -> Fields:
    offset = config["pad_token_id"] + 1  # positions start after the padding index
    return _fields(config) | {"position_offset": offset, "context": config["max_position_embeddings"] - offset}


def bert_names(prefix: str) -> Names:
    embeddings = {
        "tokens": "word_embeddings",
        "positions": "position_embeddings",
        "segments": "token_type_embeddings",
        "input_norm": "LayerNorm",
    }
    block = {
        "self_attention.query": "attention.self.query",
        "self_attention.key": "attention.self.key",
        "self_attention.value": "attention.self.value",
        "self_attention.output": "attention.output.dense",
        "self_norm": "attention.output.LayerNorm",
        "ffn.up": "intermediate.dense",
        "ffn.down": "output.dense",
        "ffn_norm": "output.LayerNorm",
    }
    return within("encoder.", prefix + "embeddings.", embeddings) | within(
        "encoder.blocks.{n}.", prefix + "encoder.layer.{n}.", block
    )


_DEFAULTS = {
    "vocab_size": 30522,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.1,
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
    "layer_norm_eps": 1e-12,
    "tie_word_embeddings": True,
}

_TOKEN_LABELS = Architecture(lambda config: label_head("token-label", config), {"head.output": "classifier"})

_MASKED_TOKENS = Architecture(
    lambda config: {"head": "masked-token", "head_activation": activation(config["hidden_act"]), "head_bias": True},
    within(
        "head.", "cls.predictions.", {"hidden": "transform.dense", "norm": "transform.LayerNorm", "output": "decoder"}
    ),
    ties={
        "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
        "cls.predictions.decoder.bias": "cls.predictions.bias",
    },
)

BERT = Family(
    name="BERT",
    class_prefix="Bert",
    tokenizer="BertTokenizer",
    prefix="bert.",
    defaults=_DEFAULTS,
    required={"is_decoder": False, "position_embedding_type": "absolute"},
    fields=_fields,
    config=_config,
    names=lambda plan: bert_names("bert."),
    architectures={
        "ForMaskedLM": _MASKED_TOKENS,
        "ForPreTraining": _MASKED_TOKENS,
        "ForSequenceClassification": Architecture(
            lambda config: label_head("sentence-label", config, hidden="tanh"),
            {"head.hidden": "bert.pooler.dense", "head.output": "classifier"},
        ),
        "ForTokenClassification": _TOKEN_LABELS,
        "ForQuestionAnswering": SPAN,
        "Model": HEADLESS,
    },
    spare=("bert.pooler.*", "cls.seq_relationship.*", "cls.predictions.*"),
    derived=("*.position_ids", "*.token_type_ids"),
)


def roberta_architectures(prefix: str) -> dict[str, Architecture]:
    return {
        "ForMaskedLM": Architecture(
            lambda config: {"head": "masked-token", "head_activation": "gelu", "head_bias": True},
            within("head.", "lm_head.", {"hidden": "dense", "norm": "layer_norm", "output": "decoder"}),
            ties={
                "lm_head.decoder.weight": f"{prefix}embeddings.word_embeddings.weight",
                "lm_head.decoder.bias": "lm_head.bias",
            },
        ),
        "ForSequenceClassification": Architecture(
            lambda config: label_head("sentence-label", config, hidden="tanh"),
            {"head.hidden": "classifier.dense", "head.output": "classifier.out_proj"},
        ),
        "ForTokenClassification": _TOKEN_LABELS,
        "ForQuestionAnswering": SPAN,
        "Model": HEADLESS,
    }


ROBERTA = replace(
    BERT,
    name="RoBERTa",
    class_prefix="Roberta",
    tokenizer="RobertaTokenizer",
    prefix="roberta.",
    defaults=_DEFAULTS | {"vocab_size": 50265, "pad_token_id": 1},
    fields=_roberta_fields,
    config=None,
    names=lambda plan: bert_names("roberta."),
    architectures=roberta_architectures("roberta."),
    spare=("roberta.pooler.*", "lm_head.*"),
)

XLM_ROBERTA = replace(
    ROBERTA,
    name="XLM-R",
    class_prefix="XLMRoberta",
    tokenizer="XLMRobertaTokenizer",
    defaults=_DEFAULTS | {"pad_token_id": 1},
)
