"""Learning a tokenizer from the user's text. It loses nothing, and needs no word segmenter.

Its tokens are characters, then any pairs that BPE merges. A character that it never saw is spelled in bytes.
"""

import json
from collections.abc import Iterable
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from glassformer.text.pipeline import MASK

PAD, START, END = "<|pad|>", "<|start|>", "<|end|>"
ROLES = {"pad_token": PAD, "bos_token": START, "eos_token": END, "mask_token": MASK}

# Merges stay inside these: a word with the space before it, or a run of spaces. A Chinese character stands alone.
_WORDS = r" ?(?:(?!\p{Han})[\p{L}\p{M}]){1,32}| ?[\p{N}\p{P}\p{S}]| {2,32}(?![^ ])|[\s\S]"
_LAST_BYTE = 0xF4  # of UTF-8


def learn_tokenizer(texts: list[str], merged_to: int, extra: Iterable[str] = ()) -> Tokenizer:
    """BPE merges until there are `merged_to` ordinary tokens; 0 keeps characters. `extra` are special tokens."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Split(Regex(_WORDS), behavior="isolated")
    trainer = trainers.BpeTrainer(vocab_size=merged_to, min_frequency=2, show_progress=False)
    learner.train_from_iterator(texts, trainer)
    learned: dict[str, Any] = json.loads(learner.to_str())["model"]
    pieces = sorted(learned["vocab"], key=learned["vocab"].get)
    merges = [tuple(pair) for pair in learned["merges"]]

    special = [*ROLES.values(), *extra]
    spelled = [f"<0x{byte:02X}>" for byte in range(_LAST_BYTE + 1) if byte > 0x7F or chr(byte) not in learned["vocab"]]
    vocabulary = {piece: token for token, piece in enumerate([*special, *pieces, *spelled])}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    tokenizer.pre_tokenizer = learner.pre_tokenizer
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    # A word's token holds the space before it, so [MASK] stands for both.
    takes_space = sum(piece.startswith(" ") for piece in pieces) > len(pieces) / 10
    tokenizer.add_special_tokens(
        [AddedToken(name, lstrip=name == MASK and takes_space, normalized=False) for name in special]
    )
    return tokenizer


def drop_opening_space(tokenizer: Tokenizer) -> None:
    """A model may open its answer with " Mary", if it has met the word mostly inside sentences."""
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)])
