"""Cutting text or Markdown into passages: a paragraph each, as far as the model's length allows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from glassformer.tasks.inputs import MOST_CHARACTERS
from glassformer.text.tokenizer import Tokenizer

_CLOSING = "[\"'”’」』）)]*"
# A run of dots is tried only from its first. Trying it from each would take quadratic time in a table of contents.
_SENTENCE = re.compile(rf"(?:.*?(?:[。！？]+{_CLOSING}|(?<![.!?])[.!?]+{_CLOSING}(?=\s)|$)\s*)", re.DOTALL)
_ENDS_SENTENCE = re.compile(rf"[。！？.!?]{_CLOSING}\s*$")
_HEADING, _FENCE = re.compile(r" {0,3}#{1,6}\s"), re.compile(r"\s*(```|~~~)")
# In a piece, and in a passage. Counting tokens is not enough: blank lines have none, and a long unknown word has one.
_MOST_CHARACTERS = MOST_CHARACTERS // 100


class Passage(NamedTuple):
    line: int  # its first, from 1
    text: str


class _Piece(NamedTuple):
    line: int
    text: str
    tokens: int
    opens: str  # a "section", a "paragraph", or ""


def passages(text: str, tokenizer: Tokenizer, size: int) -> Iterator[Passage]:
    """Each has about `size` tokens at the most. A heading or a short paragraph joins what follows it."""
    held: list[_Piece] = []
    tokens = characters = 0
    has_body = False  # more than headings
    for piece in _pieces(text, tokenizer, size):
        is_done = has_body and (piece.opens == "section" or (piece.opens and 4 * tokens >= size))
        is_full = tokens + piece.tokens > size or characters + len(piece.text) > _MOST_CHARACTERS
        if held and (is_done or is_full):
            yield _joined(held)
            held = []
            tokens = characters = 0
            has_body = False
        if held or piece.tokens:
            held.append(piece)
            tokens += piece.tokens
            characters += len(piece.text)
            has_body |= piece.opens != "section" and bool(piece.text.strip())
    if held:
        yield _joined(held)


def _joined(pieces: list[_Piece]) -> Passage:
    return Passage(pieces[0].line, "".join(piece.text for piece in pieces).strip())


def _pieces(text: str, tokenizer: Tokenizer, size: int) -> Iterator[_Piece]:
    """Sentences, or as much of one as lies on a line."""
    in_code, follows_break = False, False
    for number, line in enumerate(text.split("\n"), start=1):
        in_code ^= bool(_FENCE.match(line))
        opens = "section" if _HEADING.match(line) and not in_code else "paragraph" if follows_break else ""
        follows_break = not line.strip() or bool(_ENDS_SENTENCE.search(line[-20:]))
        if not line.strip():
            yield _Piece(number, "\n", 0, "")
            continue
        for sentence in filter(None, [line + "\n"] if opens == "section" else _SENTENCE.findall(line + "\n")):
            for part, tokens in _within(sentence, tokenizer, size):
                yield _Piece(number, part, tokens, opens)
                opens = ""


def _within(text: str, tokenizer: Tokenizer, size: int) -> Iterator[tuple[str, int]]:
    """The text with its count of tokens or, if those are too many, its halves."""
    if len(text) < _MOST_CHARACTERS and ((tokens := len(tokenizer.bare_ids([text])[0])) <= size or len(text) < 2):
        yield text, tokens if text.strip() else 0
        return
    middle = text.rfind(" ", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
    yield from _within(text[:middle], tokenizer, size)
    yield from _within(text[middle:], tokenizer, size)
