"""Glassformer's own layout, for a Spec that no other family can state: the Spec itself, and our tensors' names."""

from dataclasses import asdict

from glassformer.checkpoints.families.family import Architecture, Config, Family, Fields, Names, name_pattern
from glassformer.errors import GlassformerError
from glassformer.nn.planning import make_plan
from glassformer.nn.spec import RotaryScaling, Spec
from glassformer.plan import Plan, tensor_shapes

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


def _names(plan: Plan) -> Names:
    patterns = (name_pattern(name)[0] for name in tensor_shapes(plan))
    return {pattern: pattern for pattern in patterns}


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
    ties=lambda config, _: make_plan(Spec(**config["spec"] | _fields(config))).ties,
)
