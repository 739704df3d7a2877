"""Writing config.json: for a new Spec, and for a checkpoint that gets another head."""

from dataclasses import replace
from typing import Any

from glassformer.checkpoints.families import FAMILIES, family_of
from glassformer.checkpoints.families.family import Architecture, Config, Family
from glassformer.checkpoints.families.own import OWN
from glassformer.checkpoints.weights import WeightMap
from glassformer.errors import GlassformerError, check_count
from glassformer.nn.planning import make_plan
from glassformer.nn.spec import HeadKind, Spec
from glassformer.text.tags import BEGINS_WITH_B

# The plan makes tables of these sizes. Every other size must be that of a stored tensor.
MOST_SIZES = {"context": 1 << 24, "relative_distance": 1 << 16, "width": 1 << 20, "head_size": 1 << 20}
MOST_EXPERTS = 100_000  # in all layers together. DeepSeek-V3 has 15,000

# Keys of our own, for what a model was trained on: pairs of texts, and windows of so many tokens.
TAKES_PAIRS, WINDOW_TOKENS = "takes_pairs", "window_tokens"
LABEL_SETTINGS = ("problem_type", BEGINS_WITH_B, TAKES_PAIRS, WINDOW_TOKENS)  # how the head is used
CROSS_ENCODER_KEYS = ("sbert_ce_default_activation_function", "sentence_transformers")
_HEAD_KEYS = (
    "id2label",
    "label2id",
    "num_labels",
    "_num_labels",
    "finetuning_task",
    *LABEL_SETTINGS,
    *CROSS_ENCODER_KEYS,
)


def config_for(spec: Spec) -> dict[str, Any]:
    """In the layout of the first family that reads it back as the same Spec. Glassformer's own always does."""
    for model_type, family in FAMILIES.items():
        if family.config is None or family is OWN:
            continue
        try:
            stated = {"model_type": model_type, "tie_word_embeddings": spec.tied_head, **family.config(spec)}
            config = with_head(stated | {"pad_token_id": spec.pad_token}, spec.head or "none", spec.labels)
            if config and same_model(described(config)[0], spec):
                return config
        except GlassformerError:  # the family reads it as no possible model
            continue
    return _own_config(spec)


def with_head(config: Config, head: HeadKind, labels: tuple[str, ...]) -> dict[str, Any] | None:
    """None if the config's family has no such head."""
    family = family_of(config)
    new = {key: value for key, value in config.items() if key not in _HEAD_KEYS}
    if family is OWN:
        spec = described(config)[0]
        ties = {name: config["spec"][name] for name in ("shared_embeddings", "tied_head")}
        same = head == spec.head
        changes: dict[str, Any] = (
            {} if same else {"head_activation": None, "head_scale": 1.0, "head_bias": bool(labels) or head == "span"}
        )
        return new | _own_config(replace(spec, head=head, labels=labels, **ties, **changes))
    if labels:
        new |= {"id2label": {str(n): label for n, label in enumerate(labels)}}
        new |= {"label2id": {label: n for n, label in enumerate(labels)}}
    for ending, architecture in family.architectures.items():
        if architecture.fields({**family.defaults, **new})["head"] == head:
            return new | {"architectures": [family.class_prefix + ending]}
    return None


def with_vocabulary(config: Config, size: int) -> dict[str, Any]:
    if family_of(config) is OWN:
        return {**config, "spec": config["spec"] | {"vocabulary": size}}
    return {**config, "vocab_size": size}


def described(config: Config) -> tuple[Spec, WeightMap]:
    """The model that a config names, with no two tensors tied, and where its weights are stored."""
    family = family_of(config)
    return spec_and_map(family, family.architectures[class_ending(family, config)], {**family.defaults, **config})


def class_ending(family: Family, config: Config) -> str:
    name = (config.get("architectures") or ["Model"])[0]
    ending = next((ending for ending in family.architectures if name.endswith(ending)), None)
    if ending is None:
        raise GlassformerError(
            f"The architecture {name} is not supported. Choose a {family.name} checkpoint whose class "
            f"ends in one of: {', '.join(family.architectures)}."
        )
    return ending


def spec_and_map(
    family: Family, architecture: Architecture, config: Config, tensors: float = 1e4
) -> tuple[Spec, WeightMap]:
    """`tensors` is how many are stored."""
    fields: dict[str, Any] = family.fields(config) | architecture.fields(config)
    try:
        spec = Spec(**fields, shared_embeddings=False, tied_head=False)
    except GlassformerError as error:
        raise GlassformerError(f"config.json describes no possible model: {error} Check the file.") from error
    for name, most in MOST_SIZES.items():
        check_count(f"The {name} that config.json asks for", getattr(spec, name), least=0, most=most)
    if sum(spec.stacks.values()) > tensors:  # before planning a million layers
        raise GlassformerError("config.json asks for more layers than there are weights. Check both files.")
    check_count(
        "The experts that config.json asks for", spec.experts * sum(spec.stacks.values()), least=0, most=MOST_EXPERTS
    )
    return spec, WeightMap.of(family, architecture, config, make_plan(spec))


def _own_config(spec: Spec) -> dict[str, Any]:
    assert OWN.config is not None
    return {"model_type": "glassformer", "architectures": ["GlassformerModel"], **OWN.config(spec)}


def same_model(first: Spec, second: Spec) -> bool:
    """Whether one config serves both. Ties are found from the weights, and dropout changes no answer."""
    one, other = (replace(spec, shared_embeddings=False, tied_head=False, dropout=0) for spec in (first, second))
    return one == other
