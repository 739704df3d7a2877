"""DistilBERT: BERT without the sentence vectors, under other names."""

from glassformer.checkpoints.families.family import (
    HEADLESS,
    SPAN,
    Architecture,
    Config,
    Family,
    Fields,
    activation,
    label_head,
    within,
)


def _fields(config: Config) -> Fields:
    return {
        "vocabulary": config["vocab_size"],
        "width": config["dim"],
        "heads": config["n_heads"],
        "encoder_layers": config["n_layers"],
        "ffn_width": config["hidden_dim"],
        "context": config["max_position_embeddings"],  # a sinusoidal table is stored like a learned one
        "embedding_norm": True,
        "norm_place": "post",
        "norm_eps": 1e-12,
        "activation": activation(config["activation"]),
        "dropout": config["dropout"],
    }


_EMBEDDINGS = {"tokens": "word_embeddings", "positions": "position_embeddings", "input_norm": "LayerNorm"}
_BLOCK = {
    "self_attention.query": "attention.q_lin",
    "self_attention.key": "attention.k_lin",
    "self_attention.value": "attention.v_lin",
    "self_attention.output": "attention.out_lin",
    "self_norm": "sa_layer_norm",
    "ffn.up": "ffn.lin1",
    "ffn.down": "ffn.lin2",
    "ffn_norm": "output_layer_norm",
}

DISTILBERT = Family(
    name="DistilBERT",
    class_prefix="DistilBert",
    tokenizer="BertTokenizer",
    prefix="distilbert.",
    defaults={
        "vocab_size": 30522,
        "dim": 768,
        "n_heads": 12,
        "n_layers": 6,
        "hidden_dim": 3072,
        "max_position_embeddings": 512,
        "activation": "gelu",
        "dropout": 0.1,
        "tie_word_embeddings": True,
    },
    fields=_fields,
    names=lambda plan: (
        within("encoder.", "distilbert.embeddings.", _EMBEDDINGS)
        | within("encoder.blocks.{n}.", "distilbert.transformer.layer.{n}.", _BLOCK)
    ),
    architectures={
        "ForMaskedLM": Architecture(
            lambda config: {
                "head": "masked-token",
                "head_activation": activation(config["activation"]),
                "head_bias": True,
            },
            within("head.", "vocab_", {"hidden": "transform", "norm": "layer_norm", "output": "projector"}),
            ties={"vocab_projector.weight": "distilbert.embeddings.word_embeddings.weight"},
        ),
        "ForSequenceClassification": Architecture(
            lambda config: label_head("sentence-label", config, hidden="relu"),
            {"head.hidden": "pre_classifier", "head.output": "classifier"},
        ),
        "ForTokenClassification": Architecture(
            lambda config: label_head("token-label", config), {"head.output": "classifier"}
        ),
        "ForQuestionAnswering": SPAN,
        "Model": HEADLESS,
    },
    derived=("*.position_ids",),
)
