"""MPNet: RoBERTa with no segments, and with T5's bias for distance beside its learned positions."""

from dataclasses import replace

from glassformer.checkpoints.families.bert import BERT, ROBERTA, bert_names, roberta_architectures
from glassformer.checkpoints.families.family import Config, Fields, within


def _fields(config: Config) -> Fields:
    return ROBERTA.fields({**config, "type_vocab_size": 0, "pad_token_id": 1}) | {"distance_bias": True}


_ATTENTION = {
    "self_attention.query": "attn.q",
    "self_attention.key": "attn.k",
    "self_attention.value": "attn.v",
    "self_attention.output": "attn.o",
    "self_norm": "LayerNorm",
}

MPNET = replace(
    ROBERTA,
    name="MPNet",
    class_prefix="MPNet",
    tokenizer="MPNetTokenizer",
    prefix="mpnet.",
    defaults={**BERT.defaults, "vocab_size": 30527},
    required={"relative_attention_num_buckets": 32},
    fields=_fields,
    names=lambda plan: (
        bert_names("mpnet.")
        | within("encoder.blocks.{n}.", "mpnet.encoder.layer.{n}.attention.", _ATTENTION)
        | {"encoder.relative_bias": "mpnet.encoder.relative_attention_bias"}
    ),
    architectures=roberta_architectures("mpnet."),
    spare=("mpnet.pooler.*", "lm_head.*"),
)
