"""peft's adapter_config.json: which of its settings are honoured, and what they say about the model."""

import re
from typing import Any

from glassformer.checkpoints.arrays import Arrays
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import described, with_head, with_vocabulary
from glassformer.checkpoints.families.family import Config
from glassformer.errors import GlassformerError
from glassformer.nn.spec import HeadKind

_HEADS: dict[str, HeadKind] = {
    "CAUSAL_LM": "next-token",
    "SEQ_2_SEQ_LM": "next-token",
    "SEQ_CLS": "sentence-label",
    "TOKEN_CLS": "token-label",
    "QUESTION_ANS": "span",
    "FEATURE_EXTRACTION": "none",
}
# These are read here, show in the stored tensors, or matter only in training. Any other setting must be off.
_UNDERSTOOD = (
    "auto_mapping base_model_name_or_path bias eva_config exclude_modules fan_in_fan_out inference_mode "
    "layers_pattern layers_to_transform lora_alpha lora_dropout megatron_core modules_to_save peft_version "
    "qalora_group_size r rank_pattern alpha_pattern runtime_config target_modules use_rslora"
)
_CHOICES = {
    "peft_type": ("LORA",),
    "task_type": (None, *_HEADS),
    "revision": (None, "main"),
    "init_lora_weights": (True, False, "gaussian", "eva", "orthogonal"),  # the others change the base too
}


def check_settings(settings: Config) -> None:
    for key, value in {"peft_type": None, **settings}.items():
        is_harmless = value in _CHOICES[key] if key in _CHOICES else not value or key in _UNDERSTOOD.split()
        if not is_harmless:
            raise GlassformerError(
                f"This adapter sets {key} to {value!r}, which changes its results and is not implemented. "
                "Merge it with peft's merge_and_unload, and open the model that this gives."
            )


def scale_of(settings: Config, module: str, rank: int) -> float:
    """What B A is multiplied by."""
    patterns = settings.get("alpha_pattern") or {}
    own = (alpha for pattern, alpha in patterns.items() if re.match(rf"(.*\.)?({pattern})$", module))
    return next(own, settings.get("lora_alpha", 8)) / rank ** (0.5 if settings.get("use_rslora") else 1)


def model_config(settings: Config, base: Config, whole: Arrays, id2label: Config) -> Config:
    """peft keeps none. It follows from the base's, the task, and the sizes of the tensors that are stored `whole`."""
    config, (spec, _) = base, described(base)
    if head := _HEADS.get(settings.get("task_type") or ""):
        for_now = ("a", "b") if head.endswith("label") else ()
        config = config if head == spec.head else with_head(config, head, for_now) or {}
    elif named := (settings.get("auto_mapping") or {}).get("base_model_class"):
        config = {**config, "architectures": [named]}
    if not config:
        raise GlassformerError(f"Its base has no head for {settings['task_type']}. Check that it names the right one.")

    new_spec, weight_map = described(config)
    parts = weight_map.parts.items()
    rows = {ours: len(whole[theirs]) for theirs, own in parts for ours in own if theirs in whole}
    count = rows.get("head.output.weight", len(new_spec.labels))
    if new_spec.labels and (id2label or new_spec.head != spec.head or count != len(spec.labels)):
        labels = tuple(str(id2label[str(n)]) if id2label else f"LABEL_{n}" for n in range(len(id2label) or count))
        config = with_head(config, new_spec.head or "none", labels) or {}
    grown = [size for ours, size in rows.items() if ours.endswith(".tokens.weight")]
    return with_vocabulary(config, grown[0]) if grown else config


def settings_for(checkpoint: Checkpoint, rank: int, modules: list[str], whole: list[str]) -> dict[str, Any]:
    """`modules` have factors, and those of `whole` are stored as they are."""
    assert checkpoint.adapter
    plan = checkpoint.plan
    task = next((task for task, head in _HEADS.items() if head == plan.head.kind), None)
    task = "SEQ_2_SEQ_LM" if (task, plan.kind) == ("CAUSAL_LM", "encoder-decoder") else task
    own_class = {"base_model_class": checkpoint.config["architectures"][0], "parent_library": "transformers"}
    return {
        "peft_type": "LORA",
        "task_type": task,
        "auto_mapping": None if task else own_class,
        "base_model_name_or_path": checkpoint.adapter.base,
        "r": rank,
        "lora_alpha": rank,
        "target_modules": sorted({re.split(r"\.\d+\.", module, maxsplit=1)[1] for module in modules}),
        "modules_to_save": whole or None,
        "fan_in_fan_out": bool(checkpoint.family.transposed),
        "inference_mode": True,
    }
