"""What the rest of the library needs of a tokenizer, whichever library cuts the text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from glassformer.errors import GlassformerError, check_count
from glassformer.text.labels import label_pieces

Span = tuple[int, int]

# What `clean_up_tokenization_spaces` in a tokenizer's settings asks for, in this order.
_LOOSE_SPACES = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
# A loose space has at most three characters after it, so text before three non-spaces is settled.
_SETTLED = re.compile(r".*[^ ]{3}", re.DOTALL)


@dataclass(frozen=True)
class Tokens:
    """Token ids, which go wherever a text goes. A model reads them as they are, and adds nothing around them."""

    ids: list[int]
    labels: list[str] = field(default_factory=list)
    offsets: list[Span] = field(default_factory=list)  # [start, end) in the text; (0, 0) for a token that was added
    segments: list[int] = field(default_factory=list)  # of a pair, where the model tells its texts apart: 0, then 1

    def __post_init__(self) -> None:
        given = self.ids.tolist() if hasattr(self.ids, "tolist") else self.ids
        if isinstance(given, str | bytes) or not isinstance(given, Sequence):
            raise GlassformerError(f"Tokens takes a list of ids, such as [464, 3797], not {repr(given)[:40]}.")
        for token in given:
            if type(token) is not int or token < 0:  # the quick test first
                check_count("A token's id", token, least=0)
        object.__setattr__(self, "ids", [int(token) for token in given])
        if self.segments and (len(self.segments) != len(self.ids) or not set(self.segments) <= {0, 1}):
            raise GlassformerError("segments takes a 0 or a 1 for each id.")


class Tokenizer(ABC):
    special_ids: frozenset[int]
    unknown_id: int | None = None
    mask_id: int | None = None
    end_id: int | None = None
    tidy_spaces: bool = False

    @abstractmethod
    def split(self, text: str) -> tuple[list[int], list[Span]]:
        """Ids and offsets, with whatever tokens the model expects before and after a text."""

    @abstractmethod
    def spell(self, token: int, *, first: bool = False) -> bytes:
        """The bytes that a token adds to a text. The `first` of a text may lose a leading space."""

    def piece(self, token: int) -> bytes:
        """The bytes that stand for a token in a label."""
        return self.spell(token)

    def bare_ids(self, texts: list[str]) -> list[list[int]]:
        """Ids for stretches of a longer text, with nothing put around them."""
        before, after = map(len, self.frame)
        return [ids[before : len(ids) - after] for ids in map(self.ids, texts)]

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The tokens that are put before and after every text."""
        ids, offsets = self.split("a")
        own = [at for at, span in enumerate(offsets) if span != (0, 0) or ids[at] not in self.special_ids]
        return ids[: own[0]], ids[own[-1] + 1 :]

    @property
    def joint(self) -> tuple[list[int], int]:
        """The tokens between the texts of a pair, and the second one's segment."""
        return self.frame[1] or self.frame[0], 1

    def split_chat(self, rendered: str) -> tuple[list[int], list[Span]]:
        """Ids and offsets for the output of a chat template, which writes every special token itself."""
        raise GlassformerError("This model's tokenizer does not support chat. Use generate or translate.")

    def is_unknown(self, token: int) -> bool:
        return token == self.unknown_id

    def ids(self, text: str) -> list[int]:
        return self.split(text)[0]

    def tokenize(self, text: str) -> Tokens:
        ids, offsets = self.split(text)
        return Tokens(ids, self.labels(ids), offsets)

    def labels(self, ids: Sequence[int]) -> list[str]:
        return label_pieces([self.piece(token) for token in ids])

    def locate(self, ids: Sequence[int]) -> tuple[str, list[int], list[Span]]:
        """The text that a model wrote as `ids`, the ids, and where each lies in the text."""
        end, offsets = 0, []
        recent: list[int] = []  # what a token adds to a text depends on the last few alone
        for token in ids:
            if token in self.special_ids:
                offsets.append((0, 0))
                continue
            start, end = end, end + len(self.decode([*recent, token])) - len(self.decode(recent))
            offsets.append((start, max(end, start + 1)))  # it may be a part of a character
            recent = [*recent[-7:], token]
        return self.decode(ids), list(ids), offsets

    def decode(self, ids: Sequence[int], *, continues: bool = False, finished: bool = True) -> str:
        """The text of `ids`, without special tokens or broken characters.

        `continues`: the text follows a prompt, so a leading space counts.
        Not `finished`: more ids may come, so give only the part that they cannot change.
        """
        plain = [token for token in ids if token not in self.special_ids]
        pieces = [self.spell(token, first=index == 0 and not continues) for index, token in enumerate(plain)]
        return self._polish(b"".join(pieces).decode("utf-8", "ignore"), finished)

    @property
    def tidying(self) -> list[tuple[str, str]]:
        """All that `_polish` does to a finished text, as patterns and what takes their place."""
        return [(re.sub(r"[.?]", r"[\g<0>]", loose), loose.strip()) for loose in _LOOSE_SPACES if self.tidy_spaces]

    def _polish(self, text: str, finished: bool) -> str:
        if not self.tidy_spaces:
            return text
        if not finished:
            settled = _SETTLED.match(text)
            text = settled.group() if settled else ""
        for loose in _LOOSE_SPACES:
            text = text.replace(loose, loose.strip())
        return text


def following(cut: Callable[[str], list[int]], text: str, more: str) -> list[int]:
    """The tokens that spell `more` after those of `text`. Cut on its own, it might gain an opening space."""
    for before in (text, "\n"):  # the second, where a token would span the join
        alone, joined = cut(before), cut(before + more)
        if joined[: len(alone)] == alone:
            return joined[len(alone) :]
    return cut(more)
