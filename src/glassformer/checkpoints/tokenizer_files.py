"""Reading a checkpoint's tokenizer and chat template."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, normalizers

from glassformer.checkpoints.files import read_json, reading
from glassformer.errors import GlassformerError
from glassformer.text.chat_template import ChatTemplate
from glassformer.text.pipeline import UNSEEN_BYTES, PipelineTokenizer
from glassformer.text.schemes import SCHEMES, T5_ROLES, Scheme
from glassformer.text.tokenizer import Tokenizer
from glassformer.text.vocabularies import Settings

_ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


@dataclass(frozen=True)
class Tokenizers:
    source: Tokenizer
    target: Tokenizer  # for what a decoder writes: the same, but for Marian
    chat_template: ChatTemplate | None = None
    languages: tuple[str, str] = ("", "")  # the codes of a translator's source and target, where it states them
    language_codes: tuple[str, ...] = ()  # by which Marian is told its target, where it has several

    @cached_property
    def turn_end(self) -> int | None:
        """The special token with which the template closes an assistant's turn, if there is one."""
        ids = self.source.split_chat(self.chat_template.closing)[0] if self.chat_template else []
        return next(
            (token for token in ids if token in self.source.special_ids and token != self.source.unknown_id), None
        )


def read_tokenizers(folder: Path, usual_class: str, lower_case: bool) -> Tokenizers:
    """`usual_class` serves where the files name none; `lower_case` is a sentence-transformers setting."""
    settings = read_json(folder / "tokenizer_config.json")
    if "added_tokens_decoder" not in settings:  # the older layout
        settings |= read_json(folder / "special_tokens_map.json")
    class_name = str(settings.get("tokenizer_class") or usual_class).removesuffix("Fast")
    scheme = SCHEMES.get(class_name)
    with reading(folder / "(tokenizer files)"):
        settings = (scheme.defaults if scheme else T5_ROLES if class_name == "MarianTokenizer" else {}) | settings
        names = {role: _content(settings[role]) for role in _ROLES if settings.get(role)}
        tidy_spaces = bool(settings.get("clean_up_tokenization_spaces"))
        if class_name == "MarianTokenizer":
            return _read_marian(folder, settings, names, tidy_spaces)

        pipeline = _read_vocabulary(folder, class_name, scheme, settings | names)
        _add_tokens(pipeline, folder, settings)
        if scheme:
            scheme.set_steps(pipeline, settings | names)
        if lower_case:
            steps = [normalizers.Lowercase(), pipeline.normalizer]
            pipeline.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        tokenizer = PipelineTokenizer(pipeline, names, tidy_spaces, bool(settings.get(UNSEEN_BYTES)))
        source = _read_chat_template(folder, settings)
        markers = {added.content: added.special for added in tokenizer.markers}
        template = ChatTemplate(source, names, markers) if source else None
        return Tokenizers(tokenizer, tokenizer, template, _languages(settings))


def _read_vocabulary(folder: Path, class_name: str, scheme: Scheme | None, settings: Settings) -> tokenizers.Tokenizer:
    if (path := folder / "tokenizer.json").is_file():
        with reading(path):
            pipeline = tokenizers.Tokenizer.from_buffer(path.read_bytes())
        pipeline.no_padding()
        pipeline.no_truncation()
        return pipeline
    if scheme is None:
        raise GlassformerError(f"{folder} has no tokenizer.json, which a {class_name} needs. Copy it there.")
    _require(folder, scheme.files)
    with reading(folder / scheme.files[0]):
        return scheme.read(folder, settings)


def _add_tokens(pipeline: tokenizers.Tokenizer, folder: Path, settings: Settings) -> None:
    """Register the tokens that are matched whole, in the order of their ids."""
    extra = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or []
    special = [settings[role] for role in _ROLES if settings.get(role)]
    special += extra.values() if isinstance(extra, dict) else extra
    special_names = {_content(token) for token in special}

    if "added_tokens_decoder" in settings:
        listed = {int(number): _added(token) for number, token in settings["added_tokens_decoder"].items()}
    else:
        listed = {
            number: AddedToken(name, special=name in special_names, normalized=name not in special_names)
            for name, number in read_json(folder / "added_tokens.json").items()
        } | pipeline.get_added_tokens_decoder()
    tokens = [token for _, token in sorted(listed.items())]
    known = {token.content for token in (*tokens, *pipeline.get_added_tokens_decoder().values())}
    tokens += [_added(token) for token in special if _content(token) not in known]
    for token in tokens:
        token.special = token.special or token.content in special_names
    pipeline.add_tokens(tokens)


def _read_marian(folder: Path, settings: Settings, names: dict[str, str], tidy_spaces: bool) -> Tokenizers:
    from glassformer.text.marian import MarianTokenizer  # spares other models the import of SentencePiece

    target_vocabulary = "target_vocab.json" if settings.get("separate_vocabs") else "vocab.json"
    _require(folder, ("source.spm", "target.spm", "vocab.json", target_vocabulary))
    source, target = (
        MarianTokenizer(folder / model, read_json(folder / vocabulary), names, tidy_spaces)
        for model, vocabulary in (("source.spm", "vocab.json"), ("target.spm", target_vocabulary))
    )
    return Tokenizers(source, target, None, _languages(settings), source.language_codes)


def _languages(settings: Settings) -> tuple[str, str]:
    return str(settings.get("source_lang") or ""), str(settings.get("target_lang") or "")


def _read_chat_template(folder: Path, settings: Settings) -> str | None:
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text(encoding="utf-8")
    template = settings.get("chat_template")
    if isinstance(template, list):
        return {entry["name"]: entry["template"] for entry in template}.get("default")
    return template


def _require(folder: Path, names: tuple[str, ...]) -> None:
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise GlassformerError(
            f"{folder} has no tokenizer: it lacks {' and '.join(missing)}. Copy the tokenizer's files there."
        )


def _content(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else str(token["content"])


def _added(token: str | dict[str, Any]) -> AddedToken:
    if isinstance(token, str):
        return AddedToken(token, special=True)
    options = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")
    return AddedToken(**{option: token[option] for option in options if option in token})
