"""How a checkpoint turns token vectors into one vector: the settings of sentence-transformers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from glassformer.checkpoints.files import MODULE_CONFIGS, inside, json_bytes, matching, read_json, reading
from glassformer.errors import check_count

Role = Literal["text", "query", "document"]

# In the order that the older layout, a flag for each, joins them.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


@dataclass(frozen=True)
class SentenceSettings:
    is_stated: bool = False  # the checkpoint was made for embedding, and says how
    pooling: tuple[str, ...] = ("mean",)  # several are joined end to end
    normalize: bool = False
    max_tokens: int | None = None  # the most that it reads at once
    lower_case: bool = False
    prompts: Mapping[Role, str] = field(default_factory=dict)  # put before a text
    pools_prompt: bool = True
    activation: str | None = None  # of a reranker's score
    unsupported: tuple[str, ...] = ()  # steps that would change the vector and are not implemented


def read_sentence_settings(folder: Path, context: int) -> SentenceSettings:
    modules = read_json(folder / "modules.json", list)
    if not modules:
        return SentenceSettings()
    with reading(folder / "modules.json"):
        paths = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
        pooling = read_json(inside(folder, paths["Pooling"]) / "config.json") if "Pooling" in paths else {}
        modes = pooling.get("pooling_mode") or [mode for mode, flag in POOLING_FLAGS.items() if pooling.get(flag)]
        modes = [modes] if isinstance(modes, str) else modes
        model = read_json(folder / "config_sentence_transformers.json")
        named = model.get("prompts") or {}
        prompts: dict[Role, str] = {
            "text": named.get(model.get("default_prompt_name")) or "",
            "query": named.get("query") or "",
            "document": named.get("document") or named.get("passage") or named.get("corpus") or "",
        }
        if not prompts["query"] + prompts["document"]:
            prompts = dict.fromkeys(prompts, prompts["text"])
        text = read_json(folder / "sentence_bert_config.json")
        limit = text.get("max_seq_length") or read_json(folder / "tokenizer_config.json").get("model_max_length")
        max_tokens = int(min(limit or context, context))
        check_count("The checkpoint's max_seq_length", max_tokens, least=3)

        unsupported = [f"a {kind} module" for kind in paths if kind not in ("Transformer", "Pooling", "Normalize")]
        unsupported += [f"{mode} pooling" for mode in modes if mode not in POOLING_FLAGS]
        unsupported += ["settings for its pooling, which are missing"] * (not pooling)
        unsupported += ["truncate_dim"] * bool(model.get("truncate_dim"))
        return SentenceSettings(
            is_stated="Pooling" in paths,
            pooling=tuple(modes or ["mean"]),
            normalize="Normalize" in paths,
            max_tokens=max_tokens,
            lower_case=bool(text.get("do_lower_case")),
            prompts={role: str(prompt) for role, prompt in prompts.items()},
            pools_prompt=bool(pooling.get("include_prompt", True)),
            activation=model.get("activation_fn"),
            unsupported=tuple(unsupported),
        )


def mean_pooling_files(width: int, max_tokens: int) -> dict[Path, bytes]:
    """What makes a folder a model of sentence-transformers, in the layout that all its versions read."""
    steps = {"Transformer": "", "Pooling": "1_Pooling"}
    files = {
        "modules.json": [
            {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for number, (kind, path) in enumerate(steps.items())
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": width}
        | {flag: mode == "mean" for mode, flag in POOLING_FLAGS.items()},
        "sentence_bert_config.json": {"max_seq_length": max_tokens, "do_lower_case": False},
    }
    return {Path(name): json_bytes(content) for name, content in files.items()}


def model_below(folder: Path) -> Path | None:
    """Early versions kept the model itself in a folder of its own, such as 0_Transformer, below these settings."""
    with reading(folder / "modules.json"):
        first = next((module["path"] for module in read_json(folder / "modules.json", list)), "")
        return inside(folder, first) if first and (inside(folder, first) / "config.json").is_file() else None


def settings_above(folder: Path) -> dict[Path, bytes]:
    """For a model in such a folder, the files that today's layout would have beside it."""
    above = folder.parent
    if not folder.name.startswith("0_") or model_below(above) != folder:
        return {}
    with reading(above):
        model, *others = read_json(above / "modules.json", list)
        paths = matching(above, (MODULE_CONFIGS, "config_sentence_transformers.json"))
        settings = {path.relative_to(above): read_json(path) for path in paths if path.parent != folder}
        for path in matching(folder, ("sentence_*_config.json",)):  # each family once had its own name for it
            settings[Path("sentence_bert_config.json")] = read_json(path)
        settings[Path("modules.json")] = [
            model | {"path": "", "type": "sentence_transformers.models.Transformer"},
            *others,
        ]
        return {path: json_bytes(content) for path, content in settings.items()}
