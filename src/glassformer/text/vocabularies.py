"""Readers for the vocabulary files of checkpoints that have no tokenizer.json."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, normalizers

Settings = dict[str, Any]  # tokenizer_config.json, on top of the scheme's defaults


def word_pieces(folder: Path, settings: Settings) -> Tokenizer:
    # Only a line feed ends a line: Chinese BERT has U+2028 as a token.
    lines = (folder / "vocab.txt").read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    vocabulary = {piece: token for token, piece in enumerate(lines)}
    return Tokenizer(models.WordPiece(vocabulary, unk_token=settings["unk_token"]))


def byte_pairs(folder: Path, settings: Settings) -> Tokenizer:
    return Tokenizer(models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt")))


def t5_pieces(folder: Path, settings: Settings) -> Tokenizer:
    model = _sentencepiece(folder / "spiece.model")
    sentinels = [f"<extra_id_{number}>" for number in reversed(range(settings["extra_ids"]))]
    pieces = [(piece.piece, piece.score) for piece in model.pieces] + [(name, 0.0) for name in sentinels]
    tokenizer = _unigram(model, pieces, unknown=2)
    tokenizer.add_special_tokens(sentinels)
    return tokenizer


def xlm_roberta_pieces(folder: Path, settings: Settings) -> Tokenizer:
    """The model was trained on fairseq's numbering: four special tokens first, and the mask last."""
    model = _sentencepiece(folder / "sentencepiece.bpe.model")
    first = [(settings[role], 0.0) for role in ("bos_token", "pad_token", "eos_token", "unk_token")]
    pieces = [(piece.piece, piece.score) for piece in model.pieces[3:]]
    return _unigram(model, [*first, *pieces, (settings["mask_token"], 0.0)], unknown=3)


def llama_pieces(folder: Path, settings: Settings) -> Tokenizer:
    """The file lists no merges. Any two pieces that spell a third may merge; earlier results go first."""
    model = _sentencepiece(folder / "tokenizer.model")
    vocabulary = {piece.piece: token for token, piece in enumerate(model.pieces)}
    cuts = ((piece[:at], piece[at:]) for piece in vocabulary for at in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in vocabulary and right in vocabulary]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, fuse_unk=True, byte_fallback=True))
    tokenizer.add_special_tokens([piece.piece for piece in model.pieces if piece.type == piece.CONTROL])
    tokenizer.add_tokens([piece.piece for piece in model.pieces if piece.type == piece.USER_DEFINED])
    return tokenizer


def _sentencepiece(path: Path) -> Any:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # slow to import, and seldom needed

    return ModelProto.FromString(path.read_bytes())


def _unigram(model: Any, pieces: list[tuple[str, float]], unknown: int) -> Tokenizer:
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=unknown, byte_fallback=False))
    if model.normalizer_spec.precompiled_charsmap:
        tokenizer.normalizer = normalizers.Precompiled(model.normalizer_spec.precompiled_charsmap)
    return tokenizer
