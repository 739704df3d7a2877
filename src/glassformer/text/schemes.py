"""How each tokenizer class of `transformers` prepares text.

For these classes `transformers` keeps the vocabulary of a checkpoint's tokenizer.json but sets the steps
around it from the class and tokenizer_config.json. Doing likewise gives the same ids.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, normalizers, pre_tokenizers, processors

from glassformer.text import vocabularies
from glassformer.text.vocabularies import Settings

_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class Scheme:
    files: tuple[str, ...]  # the vocabulary, where there is no tokenizer.json
    read: Callable[[Path, Settings], Tokenizer]  # reads those files
    set_steps: Callable[[Tokenizer, Settings], None]
    defaults: Settings


def _numbered(tokenizer: Tokenizer, names: list[str]) -> list[tuple[str, int]]:
    added = {token.content: number for number, token in tokenizer.get_added_tokens_decoder().items()}
    return [(name, added[name]) for name in names]


def frame_texts(
    tokenizer: Tokenizer, before: list[str], after: list[str], between: list[str] | None = None, segment: int = 1
) -> None:
    """Make the tokenizer put these special tokens around every text. In a pair, `after` also parts the texts unless
    others go `between`, and the second text has this `segment`.
    """
    special, second = _numbered(tokenizer, [*before, *after]), [f"{name}:{segment}" for name in ("$B", *after)]
    pair = [*before, "$A", *(after if between is None else between), *second]
    tokenizer.post_processor = processors.TemplateProcessing([*before, "$A", *after], pair, special)


def _frame_as_asked(tokenizer: Tokenizer, settings: Settings) -> None:
    if tokenizer.post_processor is None:  # a tokenizer.json's own word on this is final
        before, after = (
            [settings[f"{role}_token"]] if settings.get(f"add_{role}_token") else [] for role in ("bos", "eos")
        )
        frame_texts(tokenizer, before, after, between=after + before)


def _frame_as_llama_asks(tokenizer: Tokenizer, settings: Settings) -> None:
    """DeepSeek's tokenizer.json adds no start token, and leaves that to `add_bos_token`. Its makers' code runs on
    `transformers` 4, whose Llama tokenizer follows that setting. Version 5 drops it.
    """
    if settings.get("add_bos_token") and not tokenizer.num_special_tokens_to_add(False):
        tokenizer.post_processor = None
    _frame_as_asked(tokenizer, settings)


def _bert(tokenizer: Tokenizer, settings: Settings) -> None:
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=settings.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    frame_texts(tokenizer, [settings["cls_token"]], [settings["sep_token"]])


def _mpnet(tokenizer: Tokenizer, settings: Settings) -> None:
    _bert(tokenizer, settings)
    frame_texts(tokenizer, [settings["cls_token"]], [settings["sep_token"]], [settings["sep_token"]] * 2, segment=0)


def _gpt2(tokenizer: Tokenizer, settings: Settings) -> None:
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(settings.get("add_prefix_space")))
    tokenizer.decoder = decoders.ByteLevel()
    _frame_as_asked(tokenizer, settings)


def _roberta(tokenizer: Tokenizer, settings: Settings) -> None:
    _gpt2(tokenizer, settings)
    end, start = _numbered(tokenizer, [settings["sep_token"], settings["cls_token"]])
    prefix_space = bool(settings.get("add_prefix_space"))
    tokenizer.post_processor = processors.RobertaProcessing(end, start, add_prefix_space=prefix_space)


def _qwen2(tokenizer: Tokenizer, settings: Settings) -> None:
    _gpt2(tokenizer, settings)
    tokenizer.normalizer = normalizers.NFC()
    words = pre_tokenizers.Split(Regex(_QWEN_WORDS), behavior="isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=bool(settings.get("add_prefix_space")), use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])


def _llama(tokenizer: Tokenizer, settings: Settings) -> None:
    _frame_as_llama_asks(tokenizer, settings)
    if isinstance(tokenizer.decoder, decoders.ByteLevel):
        return  # some checkpoints name this class but ship Llama 3's kind of tokenizer
    prefix_space = settings.get("add_prefix_space") is not False
    where = "never" if not prefix_space else "always" if settings.get("legacy") else "first"
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=where, split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=int(prefix_space))])


def _mark_words(tokenizer: Tokenizer, prefix_space: bool) -> None:
    """SentencePiece's way: its own table of replacements, then ▁ before each word."""
    old = tokenizer.normalizer
    steps = [old[index] for index in range(len(old))] if isinstance(old, normalizers.Sequence) else [old]
    tokenizer.normalizer = next((step for step in steps if isinstance(step, normalizers.Precompiled)), None)
    where = "always" if prefix_space else "never"
    words = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=where)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(words)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=where)


def _t5(tokenizer: Tokenizer, settings: Settings) -> None:
    _mark_words(tokenizer, prefix_space=True)
    frame_texts(tokenizer, [], [settings["eos_token"]])


def _xlm_roberta(tokenizer: Tokenizer, settings: Settings) -> None:
    _mark_words(tokenizer, settings.get("add_prefix_space", True))
    frame_texts(tokenizer, [settings["bos_token"]], [settings["eos_token"]], [settings["eos_token"]] * 2, segment=0)


def _roles(**names: str) -> Settings:
    return {f"{role}_token": name for role, name in names.items()}


_END_OF_TEXT = "<|endoftext|>"
_PAIR_FILES = ("vocab.json", "merges.txt")
_BERT_ROLES = _roles(unk="[UNK]", sep="[SEP]", pad="[PAD]", cls="[CLS]", mask="[MASK]")
_FAIRSEQ_ROLES = _roles(bos="<s>", eos="</s>", sep="</s>", cls="<s>", unk="<unk>", pad="<pad>", mask="<mask>")
T5_ROLES = _roles(eos="</s>", unk="<unk>", pad="<pad>")

_BERT = Scheme(("vocab.txt",), vocabularies.word_pieces, _bert, _BERT_ROLES)
_ROBERTA = Scheme(_PAIR_FILES, vocabularies.byte_pairs, _roberta, _FAIRSEQ_ROLES)

SCHEMES = {
    "BertTokenizer": _BERT,
    "DistilBertTokenizer": _BERT,
    "MPNetTokenizer": Scheme(("vocab.txt",), vocabularies.word_pieces, _mpnet, _FAIRSEQ_ROLES | _roles(unk="[UNK]")),
    "RobertaTokenizer": _ROBERTA,
    "BartTokenizer": _ROBERTA,
    "XLMRobertaTokenizer": Scheme(
        ("sentencepiece.bpe.model",), vocabularies.xlm_roberta_pieces, _xlm_roberta, _FAIRSEQ_ROLES
    ),
    "GPT2Tokenizer": Scheme(
        _PAIR_FILES, vocabularies.byte_pairs, _gpt2, _roles(unk=_END_OF_TEXT, bos=_END_OF_TEXT, eos=_END_OF_TEXT)
    ),
    "Qwen2Tokenizer": Scheme(
        _PAIR_FILES, vocabularies.byte_pairs, _qwen2, _roles(unk=_END_OF_TEXT, pad=_END_OF_TEXT, eos=_END_OF_TEXT)
    ),
    "LlamaTokenizer": Scheme(
        ("tokenizer.model",), vocabularies.llama_pieces, _llama, _roles(unk="<unk>", bos="<s>", eos="</s>")
    ),
    **dict.fromkeys(
        ("T5Tokenizer", "MT5Tokenizer"),
        Scheme(("spiece.model",), vocabularies.t5_pieces, _t5, T5_ROLES | {"extra_ids": 100}),
    ),
}
