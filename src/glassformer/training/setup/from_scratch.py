"""A new model: a tokenizer learned from the data, a shape that suits the time, and random weights."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import config_for
from glassformer.checkpoints.files import json_bytes
from glassformer.data.records import Task
from glassformer.errors import GlassformerError, check_count
from glassformer.nn.planning import make_plan
from glassformer.nn.positions import fixed_sinusoids
from glassformer.nn.spec import RotaryScaling, Spec
from glassformer.nn.transformer import Transformer
from glassformer.text.chat_template import CHATML, CHATML_END, CHATML_START
from glassformer.text.pipeline import UNSEEN_BYTES
from glassformer.text.schemes import frame_texts
from glassformer.text.tokenizer_training import END, PAD, ROLES, START, drop_opening_space, learn_tokenizer
from glassformer.training.objectives import OBJECTIVES
from glassformer.training.options import Options
from glassformer.training.recipe import Budget, dropout_for

MOST_PARAMETERS = 10**10

# Width and layers. An encoder-decoder has three quarters of the layers in each stack.
_SIZES = ((64, 2), (96, 2), (96, 3), (96, 4), (128, 4), (192, 4), (256, 4), (384, 6), (512, 8), (768, 12), (1024, 24))
_TOKENS_A_WEIGHT = {"translate": 2.0, "lm": 4.5}  # the fewest that a run should see; 6 for other tasks
_WEIGHTS_A_DATA_TOKEN = 10  # the most
_CHARACTERS_A_STEP = 8000  # about

_NO_BIASES = {"qkv_bias": False, "attention_output_bias": False, "ffn_bias": False}
_ROTARY = {"positions": "rotary", "norm": "rms", "rotary_base": 1000.0, **_NO_BIASES}
DECODER_SHAPE: dict[str, Any] = _ROTARY | {"activation": "silu", "gated": True, "tied_head": False}  # Llama
_SHAPES: dict[str, dict[str, Any]] = {
    "decoder": DECODER_SHAPE,
    "encoder": {"norm_place": "post", "embedding_norm": True, "segments": 2, "norm_eps": 1e-12},  # BERT
    "encoder-decoder": _ROTARY | {"activation": "relu"},
}
_ORIGINAL = {"positions": "sinusoidal", "norm_place": "post", "activation": "relu", "dropout": 0.1}
_CONTEXTS: dict[Task, int] = {"lm": 256, "mlm": 128, "translate": 256, "classify": 512, "entities": 512, "chat": 512}
_CONTEXTS |= {"embed": 256, "answer": 384}


def new_tokenizer(budget: Budget, texts: list[str], characters: int) -> Tokenizer:
    """`texts` are a sample of the data's `characters`. A small corpus has too few of each word to learn it."""
    task, options = budget.task, budget.options
    size = options.spec_fields().get("vocabulary")
    by_character = task in ("lm", "mlm") and characters < 5_000_000 and size is None
    if options.tokenizer == "characters" or (options.tokenizer is None and by_character):
        if size is not None:
            raise GlassformerError("vocabulary is the size of a BPE tokenizer. Leave it out, or use --tokenizer bpe.")
        size = 0
    elif size is None:
        size = len(set().union(*map(set, texts))) + _merges(budget, characters)
    check_count("vocabulary", size, least=0, most=1_000_000)
    tokenizer = learn_tokenizer(texts, size, (CHATML_START, CHATML_END) if task == "chat" else ())
    if "encoder" in OBJECTIVES[task].kinds:
        frame_texts(tokenizer, [START], [END])
    elif task == "translate":
        frame_texts(tokenizer, [], [END])
        if not any(text.startswith(" ") for text in texts):
            drop_opening_space(tokenizer)
    return tokenizer


def _merges(budget: Budget, characters: int) -> int:
    """Each token must be met often enough to be learned, and in a short run a large head would take all the time."""
    if budget.options.steps:
        characters = min(characters, budget.options.steps * _CHARACTERS_A_STEP)
    affordable = math.sqrt(budget.seconds * budget.operations_a_second) / 4000 if budget.seconds else math.inf
    return int(min(3 * math.sqrt(characters), affordable, 32_000))


def new_checkpoint(budget: Budget, tokenizer: Tokenizer, labels: tuple[str, ...], longest_target: int) -> Checkpoint:
    spec, chats = _choose_spec(budget, tokenizer.get_vocab_size(), labels), budget.task == "chat"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(budget.options.seed or 0)
        weights = initialise(Transformer(spec)).state_dict()

    ids = {"bos_token_id": START, "eos_token_id": CHATML_END if chats else END, "pad_token_id": PAD}
    generation: dict[str, Any] = {key: tokenizer.token_to_id(name) for key, name in ids.items()}
    config = config_for(spec) | generation | {"pad_token_id": None if labels else generation["pad_token_id"]}
    if spec.kind == "encoder-decoder":
        generation |= {"decoder_start_token_id": generation["bos_token_id"], "num_beams": 4}
        generation |= {"max_new_tokens": min(2 * longest_target + 8, spec.context)}
    elif budget.options.each_line:  # it learns to stop by itself
        generation |= {"max_length": spec.context}
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": spec.context, **ROLES}
    settings[UNSEEN_BYTES] = True
    if spec.segments > 1:  # or `transformers` would leave a pair's segments out
        settings["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    files = {"tokenizer.json": tokenizer.to_str().encode(), "tokenizer_config.json": json_bytes(settings)}
    if spec.head == "next-token":
        files["generation_config.json"] = json_bytes(generation)
    if chats:
        files["chat_template.jinja"] = CHATML.encode()
    checkpoint = Checkpoint.assemble(config, {Path(name): content for name, content in files.items()}, weights)
    return replace(checkpoint, spec=spec)  # not every config can state the dropout


def _choose_spec(budget: Budget, vocabulary: int, labels: tuple[str, ...]) -> Spec:
    """The largest that the run can teach and the data can fill."""
    if budget.options.preset == "deepseek" and "decoder" not in OBJECTIVES[budget.task].kinds:
        raise GlassformerError(f"--preset deepseek makes a decoder, which cannot learn {budget.task}. Leave it out.")
    given = _given_fields(budget.options)
    specs = _possible_specs(budget, given, {"vocabulary": vocabulary, "labels": labels})
    fitting = [
        spec
        for spec, plan in zip(specs, map(make_plan, specs), strict=True)
        if (weights := plan.parameters - vocabulary * spec.width) <= _WEIGHTS_A_DATA_TOKEN * budget.data_tokens
        and budget.tokens(plan) >= _TOKENS_A_WEIGHT.get(budget.task, 6.0) * weights
    ]
    spec = fitting[-1] if fitting else specs[0]
    if spec.kind not in (kinds := OBJECTIVES[budget.task].kinds):
        raise GlassformerError(
            f"{budget.task} needs {' or '.join(kinds)} layers, but this Spec is of the kind {spec.kind}."
        )
    if not (plan := make_plan(spec)).mixtures and spec.experts:
        raise GlassformerError("dense_layers lists every layer, so none would have experts. List fewer.")
    if (parameters := plan.parameters) > MOST_PARAMETERS:
        raise GlassformerError(f"This Spec has {parameters:,} weights; the limit is {MOST_PARAMETERS:,}. Shrink it.")
    has_dropout = "dropout" in given or budget.options.preset == "original"
    return spec if has_dropout else replace(spec, dropout=dropout_for(budget, plan))


def _possible_specs(budget: Budget, given: dict[str, Any], from_data: dict[str, Any]) -> list[Spec]:
    """One for each size that agrees with the user's fields."""
    specs, errors = [], []
    for width, layers in _SIZES:
        usual = _usual_fields(budget, given.get("width", width), given.get("layers", layers), given)
        try:
            specs.append(
                Spec(**{name: value for name, value in (usual | given | from_data).items() if name != "layers"})
            )
        except GlassformerError as error:
            errors.append(error)
    if not specs:
        raise errors[0]
    return specs


def _usual_fields(budget: Budget, width: int, layers: int, given: dict[str, Any]) -> dict[str, Any]:
    objective = OBJECTIVES[budget.task]
    is_deepseek = budget.options.preset == "deepseek"
    is_decoder = is_deepseek or (objective.head.endswith("label") and given.get("decoder_layers"))
    kind = "decoder" if is_decoder else objective.kinds[0]
    each = layers if "layers" in given or kind != "encoder-decoder" else max(layers * 3 // 4, 2)
    head_size = next((size for size in (64, 32, 16, 8) if width % size == 0 and width >= 3 * size), width)
    usual: dict[str, Any] = {f"{stack}_layers": each for stack in kind.split("-")}
    usual |= {"width": width, "heads": width // head_size, "head": objective.head}
    usual["context"] = max(_CONTEXTS[budget.task], budget.options.length or 0)
    if budget.options.preset == "original":
        return usual | _ORIGINAL | {"embedding_scale": width**0.5, "head_bias": objective.head.endswith("label")}
    usual |= _SHAPES[kind]
    if kind == "encoder":
        hidden = {"masked-token": given.get("activation", "gelu"), "sentence-label": "tanh"}.get(objective.head)
        return usual | {"head_activation": hidden, "head_bias": objective.head != "none"}
    if kind == "decoder":
        usual["ffn_width"] = 2 * width if width <= 256 else 8 * width // 3 // 64 * 64
        return usual | _deepseek_fields(usual | given) if is_deepseek else usual
    return usual | {"ffn_width": 3 * width, "embedding_scale": width**0.5}


def _deepseek_fields(sizes: dict[str, Any]) -> dict[str, Any]:
    """What turns a decoder of these sizes into DeepSeek-V3's shape. Either half may have been set to 0."""
    for name in ("heads", "ffn_width", "decoder_layers"):
        check_count(name, sizes[name])
    size = max(sizes["width"] // sizes["heads"] // 4, 1) * 4
    latent = {"head_size": size + size // 2, "rotary_size": size // 2, "value_size": size, "rotary_interleaved": True}
    latent |= {"latent_size": max(sizes["width"] // 4, size), "query_latent_size": sizes["width"] // 2}
    width, dense = sizes.get("expert_width") or max(sizes["ffn_width"] // 4, 1), (0,) * (sizes["decoder_layers"] > 1)
    experts: dict[str, Any] = {"experts": 8, "expert_width": width, "shared_expert_width": width, "dense_layers": dense}
    experts["router"] = "sigmoid"
    return {**(latent if sizes.get("latent_size") != 0 else {}), **(experts if sizes.get("experts") != 0 else {})}


def _given_fields(options: Options) -> dict[str, Any]:
    given, names = options.spec_fields(), ["layers", *(field.name for field in fields(Spec))]
    for name, value in given.items():
        if name not in names:
            raise GlassformerError(f"A Spec has no field {name!r}. {_suggestion(name, names)}")
        if name in ("head", "labels", "pad_token", "decoder_vocabulary"):
            raise GlassformerError(f"{name} follows from the task and the data. Leave it out.")
        if name.endswith(("layers", "experts", "width", "context", "size", "distance")) and name != "dense_layers":
            most = 1000 if name.endswith(("layers", "experts")) else 1 << 20
            check_count(name, value, least=int(name in ("layers", "width")), most=most)
    if isinstance(scaling := given.get("rotary_scaling"), dict):
        try:
            given["rotary_scaling"] = RotaryScaling(**scaling)
        except TypeError as error:
            raise GlassformerError(f"rotary_scaling is not right: {error}.") from error
    elif scaling is not None and not isinstance(scaling, RotaryScaling):
        raise GlassformerError("rotary_scaling must be a table, such as {factor = 2}.")
    if given.get("active_experts") == 1 and given.setdefault("normalise_routing", False):
        raise GlassformerError(
            "A lone expert's normalised weight is always 1, so its router could not learn. Leave normalise_routing out."
        )
    return given


def _suggestion(name: str, names: Sequence[str]) -> str:
    close = get_close_matches(name, names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Its fields are {', '.join(names)}."


@torch.no_grad()
def initialise(network: Transformer) -> Transformer:
    """Vectors keep their size from layer to layer, and each block begins by adding nothing."""
    plan, scale = network.plan, network.plan.last_stack.embedding_scale
    table_size = 0.5 / plan.width**0.5 if "head.output.weight" in plan.ties else 1 / scale
    for name, tensor in network.named_parameters():
        if name.endswith(("output.weight", ".down.weight", "segments.weight")):
            tensor.zero_()
        elif name.endswith("tokens.weight"):
            tensor.normal_(std=table_size)
        elif name.endswith("positions.weight"):  # neighbours look alike from the start
            tensor.copy_(fixed_sinusoids(*tensor.shape) * table_size * scale * 2**0.5)
        elif tensor.dim() == 2 and "relative_bias" not in name:
            tensor.normal_(std=(3 * tensor.shape[1]) ** -0.5)
    return network
