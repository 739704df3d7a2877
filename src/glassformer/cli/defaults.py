"""Which model a command uses: by its flags or, given none, by the verb and the text's language."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from glassformer.cli.options import Device, Draft, Engine, ModelName, Precision, with_flags
from glassformer.cli.output import notice
from glassformer.errors import GlassformerError
from glassformer.text.script import has_chinese

if TYPE_CHECKING:
    from glassformer.model import Model

_CHINESE_BERT = "google-bert/bert-base-chinese"
_WRITERS = ("openai-community/gpt2", "poet")
_READERS = ("google-bert/bert-base-uncased", "reader")
_EMBEDDERS = ("sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")

# For text without Chinese characters, and for text with them.
DEFAULTS: dict[str, tuple[str, str | None]] = {
    "predict": _WRITERS,
    "generate": _WRITERS,
    "translate": ("Helsinki-NLP/opus-mt-en-zh", "Helsinki-NLP/opus-mt-zh-en"),
    "chat": ("HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen2.5-0.5B-Instruct"),
    "fill": _READERS,
    "classify": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", None),
    "classify --labels": ("facebook/bart-large-mnli", "Qwen/Qwen2.5-0.5B-Instruct"),
    "answer": ("distilbert/distilbert-base-cased-distilled-squad", None),
    "entities": ("dslim/bert-base-NER", None),
    "embed": _EMBEDDERS,
    "search": _EMBEDDERS,
    "explain": _READERS,
}

# What each built-in model knows, and a larger one of its kind.
_BUILT_IN = {
    "poet": ("Tang verse", "Qwen/Qwen2.5-0.5B"),
    "reader": ("Tang verse and short everyday sentences", _CHINESE_BERT),
    "translator": ("short everyday sentences", "Helsinki-NLP/opus-mt-zh-en"),
}


@dataclass(frozen=True)
class ModelFlags:
    """The flags that say which model runs, and how."""

    model: ModelName = None
    engine: Engine = "auto"
    precision: Precision = "fp32"
    device: Device = "auto"
    draft: Draft = None

    def load(self, name: str) -> "Model":
        from glassformer.model import load

        draft: Literal[False] | str | None = False if self.draft == "off" else self.draft
        return load(name, engine=self.engine, precision=self.precision, device=self.device, draft=draft)

    def open(self, verb: str, texts: Sequence[str]) -> "Model":
        from glassformer.tasks.inputs import check_text

        check_text(texts[0])  # before a download that it would waste
        return self.load_default(_default(verb, texts)) if self.model is None else self.load(self.model)

    def load_default(self, name: str) -> "Model":
        from glassformer.checkpoints.hub import BUILTIN_FOLDER

        if name not in _BUILT_IN:
            notice(f"Using {name}. Choose another with -m.")
            return self.load(name)
        knows, larger = _BUILT_IN[name]
        notice(f"Using the built-in {name}, which knows only {knows}. For more: -m {larger}")
        return self.load(str(BUILTIN_FOLDER / name))  # not a folder of that name which happens to lie here


with_model_flags = with_flags(ModelFlags, without=["draft"])
with_writer_flags = with_flags(ModelFlags)


def _default(verb: str, texts: Sequence[str]) -> str:
    name = DEFAULTS[verb][any(map(has_chinese, texts))]
    if name is None:
        raise GlassformerError(
            f"No default model can {'find entities in' if verb == 'entities' else verb} Chinese. "
            "Name one with -m, or make one (with no network, use --from reader):\n"
            f"glassformer train {verb} FILE --from {_CHINESE_BERT} --out DIR"
        )
    return name
