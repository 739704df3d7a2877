"""How a checkpoint turns token vectors into one vector: the settings of sentence-transformers."""

from dataclasses import dataclass
from pathlib import Path

from glassformer.checkpoints.files import inside, read_json, reading
from glassformer.errors import check_count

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
    pooling: tuple[str, ...] = ("mean",)  # several are joined end to end
    normalize: bool = False
    max_tokens: int | None = None  # longer texts are cut to this
    lower_case: bool = False
    prompt: str = ""  # put before every text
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
        prompt = model.get("prompts", {}).get(model.get("default_prompt_name"), "")
        text = read_json(folder / "sentence_bert_config.json")
        limit = text.get("max_seq_length") or read_json(folder / "tokenizer_config.json").get("model_max_length")
        max_tokens = int(min(limit or context, context))
        check_count("The checkpoint's max_seq_length", max_tokens, least=3)

        unsupported = [f"a {kind} module" for kind in paths if kind not in ("Transformer", "Pooling", "Normalize")]
        unsupported += [f"{mode} pooling" for mode in modes if mode not in POOLING_FLAGS]
        unsupported += ["settings for its pooling, which are missing"] * (not pooling)
        unsupported += ["include_prompt=false"] * bool(prompt and not pooling.get("include_prompt", True))
        unsupported += ["truncate_dim"] * bool(model.get("truncate_dim"))
        return SentenceSettings(
            pooling=tuple(modes or ["mean"]),
            normalize="Normalize" in paths,
            max_tokens=max_tokens,
            lower_case=bool(text.get("do_lower_case")),
            prompt=prompt,
            unsupported=tuple(unsupported),
        )
