"""What a family's table holds."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glassformer.errors import GlassformerError, check_count
from glassformer.nn.spec import Activation, Spec
from glassformer.plan import Plan

Config = Mapping[str, Any]  # config.json, on top of the family's defaults
Fields = dict[str, Any]  # arguments of Spec
# Our module or tensor -> theirs. "{n}" stands for a layer's number, and "{e}" for an expert's. Several of our
# modules that name one of theirs are fused there, in this order.
Names = dict[str, str]

MOST_LABELS, MOST_LAYERS = 1_000_000, 10_000
FP8_REMEDY = "fp8 weights are not supported. Choose the same model's release in bf16, or convert it to that."

_ACTIVATIONS: dict[str, Activation] = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_accurate"), "gelu-tanh"),
    **dict.fromkeys(("silu", "swish"), "silu"),
    "relu": "relu",
    "tanh": "tanh",
}


@dataclass(frozen=True)
class Architecture:
    """One class of `transformers`: the family's stacks with a certain head."""

    fields: Callable[[Config], Fields]
    names: Names = field(default_factory=dict)
    # Their tensor -> the tensor that it shares its values with, unless the config unties them.
    ties: Names = field(default_factory=dict)


@dataclass(frozen=True)
class Family:
    name: str
    class_prefix: str  # of its classes in `transformers`
    tokenizer: str  # the tokenizer class, where the files name none
    prefix: str  # begins the names of the stacks' tensors, unless the model was saved without a head
    defaults: Config  # what a key that config.json leaves out means
    fields: Callable[[Config], Fields]
    names: Callable[[Plan], Names]
    architectures: Mapping[str, Architecture]  # by the end of the class's name; the bare "Model" is last
    config: Callable[[Spec], Config] | None = None  # `fields` backwards, for models trained from scratch
    required: Config = field(default_factory=dict)  # keys whose other values are not implemented
    transposed: tuple[str, ...] = ()  # patterns of matrices stored as [inputs, outputs]
    optional_row: str | None = None  # a bias stored as [1, outputs], or left out where it is all zeros
    stacked: tuple[str, ...] = ()  # patterns of tensors that hold all experts, [experts, outputs, inputs]
    # One stored tensor -> the same numbers in the layout that `names` has, where a family has several.
    respell: Callable[[str, np.ndarray], dict[str, np.ndarray]] = lambda name, tensor: {name: tensor}
    # Patterns of trained tensors that may go unused; saving keeps them. "{layers}" stands for how many there are.
    spare: tuple[str, ...] = ()
    derived: tuple[str, ...] = ()  # patterns of tensors that are computed, not trained
    # Adjusts an architecture's ties to the config.
    ties: Callable[[Config, Names], Names] = lambda config, ties: ties if config["tie_word_embeddings"] else {}

    @property
    def top_level(self) -> set[str]:
        """What the names of its tensors begin with."""
        head_names = [name for head in self.architectures.values() for name in head.names.values()]
        return {name.partition(".")[0] for name in (self.prefix, *head_names)}

    def standard(self, name: str) -> str:
        """With the prefix, which a model without a head is saved without."""
        return name if name.partition(".")[0] in self.top_level else self.prefix + name


HEADLESS = Architecture(lambda config: {"head": "none"})
SPAN = Architecture(lambda config: {"head": "span", "head_bias": True}, {"head.output": "qa_outputs"})


def activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise unsupported("the activation", name)
    return _ACTIVATIONS[name]


def activation_name(ours: Activation) -> str:
    return next(name for name, same in _ACTIVATIONS.items() if same == ours)


def label_head(kind: str, config: Config, *, bias: bool = True, hidden: Activation | None = None) -> Fields:
    check_count("num_labels in config.json", count := config.get("num_labels", 2), least=0, most=MOST_LABELS)
    names = config.get("id2label") or {str(n): f"LABEL_{n}" for n in range(count)}
    labels = tuple(str(names[str(number)]) for number in range(len(names)))
    return {"head": kind, "labels": labels, "head_bias": bias, "head_activation": hidden}


def count_layers(config: Config) -> int:
    """Before anything is listed for each."""
    check_count("num_hidden_layers in config.json", config["num_hidden_layers"], most=MOST_LAYERS)
    return config["num_hidden_layers"]


def last_token_labels(config: Config) -> Fields:
    """A decoder's sentence-label head."""
    return label_head("sentence-label", config, bias=False) | {"pad_token": config.get("pad_token_id")}


def within(ours: str, theirs: str, names: Names) -> Names:
    """`names` with a prefix on each side."""
    return {ours + our_name: theirs + their_name for our_name, their_name in names.items()}


def name_pattern(ours: str) -> tuple[str, dict[str, str]]:
    """One of our tensors' names with "{n}" and "{e}" in place of its numbers, and those numbers."""
    numbers = dict(zip("ne", re.findall(r"\.(\d+)\.", ours), strict=False))
    for letter, number in numbers.items():
        ours = ours.replace(f".{number}.", f".{{{letter}}}.", 1)
    return ours, numbers


def unsupported(option: str, value: object) -> GlassformerError:
    return GlassformerError(
        f"This checkpoint sets {option} to {value!r}, which changes its results and is not implemented. "
        "Choose a checkpoint without it."
    )
