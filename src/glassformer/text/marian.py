"""Marian's tokenizer: SentencePiece cuts the text, and a separate vocabulary numbers the pieces."""

import re
from pathlib import Path

import sentencepiece

from glassformer.text.tokenizer import Span, Tokenizer


class MarianTokenizer(Tokenizer):
    """One side of a translator: the source language or the target."""

    def __init__(self, model: Path, vocabulary: dict[str, int], names: dict[str, str], tidy_spaces: bool) -> None:
        self._splitter = sentencepiece.SentencePieceProcessor(model_proto=model.read_bytes())
        self._vocabulary = vocabulary
        self._pieces = {token: piece for piece, token in vocabulary.items()}
        self._unknown, self._end = vocabulary[names["unk_token"]], vocabulary[names["eos_token"]]
        self.unknown_id, self.end_id = self._unknown, self._end
        specials = [name for name in names.values() if name in vocabulary]
        self.special_ids = frozenset(vocabulary[name] for name in specials)
        self.tidy_spaces = tidy_spaces
        self.language_codes = tuple(piece[2:-2] for piece in vocabulary if re.fullmatch(r">>[^\W\d]\w+<<", piece))
        # Never cut: special tokens, and a leading code such as >>cmn_Hans<< that picks the language.
        self._whole = re.compile("(" + "|".join([r"^>>.*?<<", *map(re.escape, specials)]) + ")")

    def split(self, text: str) -> tuple[list[int], list[Span]]:
        pieces: list[str] = []
        offsets: list[Span] = []
        at = 0
        for index, part in enumerate(self._whole.split(text)):
            if index % 2:
                cut = {"pieces": [part], "offsets": [(0, len(part))]}
            else:
                cut = self._splitter.encode(part, return_type="offset_mapping")
            pieces += cut["pieces"]  # type: ignore[arg-type]
            offsets += [(at + start, at + end) for start, end in cut["offsets"]]  # type: ignore[attr-defined]
            at += len(part)
        ids = [self._vocabulary.get(piece, self._unknown) for piece in pieces]
        return [*ids, self._end], [*offsets, (0, 0)]

    def spell(self, token: int, *, first: bool = False) -> bytes:
        return self._pieces.get(token, "").replace("▁", " ").encode()

    def _polish(self, text: str, finished: bool) -> str:
        return super()._polish(text.strip(), finished)
