"""Tokenizers that the `tokenizers` library runs: all but Marian's."""

import re
from functools import cached_property, partial

import tokenizers
from tokenizers import decoders, models, normalizers

from glassformer.errors import blaming
from glassformer.text.chat_template import TOKEN_BREAK
from glassformer.text.script import CHINESE_PUNCTUATION, HAN
from glassformer.text.tokenizer import Span, Tokenizer

MASK = "[MASK]"
# A key of tokenizer_config.json. If true, only characters that training never met are spelled in bytes.
UNSEEN_BYTES = "bytes_are_unseen"

# Some faults in a tokenizer's files show only with a text.
_cutting = partial(blaming, "The model's tokenizer failed", "Its files may be damaged: download or copy them again.")

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_CHINESE = f"[{HAN}{CHINESE_PUNCTUATION}]"
_SPACE_BY_CHINESE = re.compile(f"(?<={_CHINESE}) | (?={_CHINESE})")


def _byte_alphabet() -> dict[str, int]:
    """Byte-level vocabularies write a visible byte as itself, and the others as U+0100 onwards."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in visible]
    return {chr(byte): byte for byte in visible} | {chr(256 + n): byte for n, byte in enumerate(others)}


_BYTE_OF_LETTER = _byte_alphabet()


class PipelineTokenizer(Tokenizer):
    def __init__(
        self, pipeline: tokenizers.Tokenizer, names: dict[str, str], tidy_spaces: bool, unseen_bytes: bool
    ) -> None:
        """`names` holds the spelling of each role's token, such as "mask_token"."""
        self._pipeline, self._unseen_bytes = pipeline, unseen_bytes
        self._added = pipeline.get_added_tokens_decoder()
        self._mask = names.get("mask_token")
        self._spellings: dict[tuple[int, bool], bytes] = {}
        self._word_pieces = isinstance(pipeline.model, models.WordPiece)
        self._byte_level = _is_byte_level(pipeline.decoder)
        self.special_ids = frozenset(token for token, added in self._added.items() if added.special)
        self.markers = [added for added in self._added.values() if added.special or _is_markup(added.content)]
        self.unknown_id, self.mask_id, self.end_id = (
            pipeline.token_to_id(names[role]) if role in names else None
            for role in ("unk_token", "mask_token", "eos_token")
        )
        if self._byte_level:
            self.unknown_id = None  # every byte is known; GPT-2 lends the role to its end token
        self.tidy_spaces = tidy_spaces and not isinstance(pipeline.model, models.BPE)

    def split(self, text: str) -> tuple[list[int], list[Span]]:
        if self._mask in (None, MASK) or MASK not in text:
            encoding = _encode(self._pipeline, text)
            return encoding.ids, encoding.offsets
        # [MASK] stands for the model's own mask token. Offsets still point into the user's text.
        mask, places, end = self._mask or MASK, [], 0
        for match in re.finditer(re.escape(MASK), text):
            places += [*range(end, match.start()), *[match.start()] * len(mask)]
            end = match.end()
        places += range(end, len(text) + 1)
        encoding = _encode(self._pipeline, text.replace(MASK, mask))
        return encoding.ids, [(places[start], places[end]) for start, end in encoding.offsets]

    @cached_property
    def joint(self) -> tuple[list[int], int]:
        with _cutting():
            pair = self._pipeline.encode("a", "a")
        if None not in (owners := pair.sequence_ids):  # its files may frame a text, and say nothing of pairs
            return super().joint
        second = owners.index(1)
        return pair.ids[owners.index(0) + owners.count(0) : second], pair.type_ids[second]

    def is_unknown(self, token: int) -> bool:
        if self._unseen_bytes:
            return bool(_BYTE_TOKEN.fullmatch(self._pipeline.id_to_token(token) or ""))
        return super().is_unknown(token)

    def bare_ids(self, texts: list[str]) -> list[list[int]]:
        with _cutting():
            return [one.ids for one in self._pipeline.encode_batch_fast(texts, add_special_tokens=False)]

    def copy_pipeline(self) -> tokenizers.Tokenizer:
        return tokenizers.Tokenizer.from_str(self._pipeline.to_str())

    def split_chat(self, rendered: str) -> tuple[list[int], list[Span]]:
        pipeline = self._pipeline_with_breaks if TOKEN_BREAK in rendered else self._pipeline
        encoding = _encode(pipeline, rendered, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def spell(self, token: int, *, first: bool = False) -> bytes:
        if (token, first) not in self._spellings:
            self._spellings[token, first] = self._spell(token, first)
        return self._spellings[token, first]

    def piece(self, token: int) -> bytes:
        name = self._pipeline.id_to_token(token)
        if name is None:  # some embedding tables have spare rows
            return f"<unused {token}>".encode()
        if token in self._added or self._word_pieces or self._pipeline.decoder is None:
            return name.encode()
        return self.spell(token)

    def _spell(self, token: int, first: bool) -> bytes:
        name, decoder = self._pipeline.id_to_token(token), self._pipeline.decoder
        if name is None:
            return b""
        if self._byte_level:
            is_text = token in self._added or any(letter not in _BYTE_OF_LETTER for letter in name)
            return name.encode() if is_text else bytes(_BYTE_OF_LETTER[letter] for letter in name)
        if (byte := _BYTE_TOKEN.fullmatch(name)) and int(byte[1], 16) >= 0x80:
            return bytes.fromhex(byte[1])
        decode = decoder.decode if decoder else " ".join
        # A token's leading space shows only after another token.
        return str(decode([name]) if first else decode(["a", name])[1:]).encode()

    @property
    def tidying(self) -> list[tuple[str, str]]:
        return [(_SPACE_BY_CHINESE.pattern, "")] * self._word_pieces + super().tidying

    def _polish(self, text: str, finished: bool) -> str:
        if self._word_pieces:  # WordPiece sets every Chinese character off with spaces
            text = _SPACE_BY_CHINESE.sub("", text)
        return super()._polish(text, finished)

    @cached_property
    def _pipeline_with_breaks(self) -> tokenizers.Tokenizer:
        """A copy that looks for markers first and drops TOKEN_BREAK afterwards."""
        pipeline = self.copy_pipeline()
        pipeline.add_tokens(
            [
                tokenizers.AddedToken(
                    added.content, lstrip=added.lstrip, rstrip=added.rstrip, special=added.special, normalized=False
                )
                for added in self.markers
            ]
        )
        steps = [normalizers.Replace(TOKEN_BREAK, ""), pipeline.normalizer]
        pipeline.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        return pipeline


def _encode(pipeline: tokenizers.Tokenizer, text: str, add_special_tokens: bool = True) -> tokenizers.Encoding:
    with _cutting():
        return pipeline.encode(text, add_special_tokens=add_special_tokens)


def _is_markup(token: str) -> bool:
    """Other added tokens are words or runs of spaces."""
    return len(token) > 1 and re.search(r"[^\w\s]", token) is not None


def _is_byte_level(decoder: decoders.Decoder | None) -> bool:
    return decoder is not None and decoder.decode(["a", "Ġ", "a"]) == "a a"
