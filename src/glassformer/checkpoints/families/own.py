"""Glassformer's own layout, for a Spec that no other family can state: the Spec itself, and our tensors' names."""

import re
from dataclasses import asdict

from glassformer.checkpoints.families.family import Architecture, Config, Family, Fields, Names
from glassformer.checkpoints.skeleton import skeleton
from glassformer.errors import GlassformerError
from glassformer.nn import RotaryScaling, Spec

FORMAT_VERSION = 1


def _fields(config: Config) -> Fields:
    if config["format_version"] != FORMAT_VERSION:
        raise GlassformerError(
            f"This model is in format {config['format_version']}, and this Glassformer reads format "
            f"{FORMAT_VERSION}. Upgrade Glassformer."
        )
    # Ties are found from the weights, as in every family.
    fields = {name: value for name, value in config["spec"].items() if name not in ("shared_embeddings", "tied_head")}
    scaling = fields.get("rotary_scaling")
    return fields | {"rotary_scaling": scaling and RotaryScaling(**scaling)}


def _names(spec: Spec) -> Names:
    patterns = (re.sub(r"\.\d+\.", ".{n}.", name) for name in skeleton(spec).state_dict())
    return {pattern: pattern for pattern in patterns}


def _ties(config: Config, _: Names) -> Names:
    spec, ties = Spec(**config["spec"] | _fields(config)), {}
    table = f"{list(spec.stacks)[-1]}.tokens.weight"
    if spec.kind == "encoder-decoder" and spec.shared_embeddings:
        table = ties["decoder.tokens.weight"] = "encoder.tokens.weight"
    if spec.scores_tokens and spec.tied_head:
        ties["head.output.weight"] = table
    return ties


OWN = Family(
    name="Glassformer",
    tokenizer="PreTrainedTokenizerFast",
    prefix="",
    defaults={},
    fields=_fields,
    config=lambda spec: {"format_version": FORMAT_VERSION, "spec": asdict(spec)},
    class_prefix="Glassformer",
    names=_names,
    architectures={"Model": Architecture(lambda config: {})},
    ties=_ties,
)
