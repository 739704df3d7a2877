"""Grouping tokens into the words that a reader sees."""

from collections.abc import Sequence
from dataclasses import dataclass

from glassformer.text.script import joins_word
from glassformer.text.tokenizer import Span


@dataclass
class Word:
    start: int
    end: int
    tokens: list[int]  # their positions


def group_words(text: str, offsets: Sequence[Span]) -> list[Word]:
    """Pieces of a word, and bytes of a character, go together. Each Chinese token stands alone."""
    words: list[Word] = []
    for position, (start, end) in enumerate(offsets):
        covered = text[start:end]
        start, end = end - len(covered.lstrip()), start + len(covered.rstrip())
        if start >= end:  # white space, or a token that the tokenizer added
            continue
        last = words[-1] if words else None
        if last and (start < last.end or (start == last.end and joins_word(text[start - 1], text[start]))):
            last.end = max(last.end, end)
            last.tokens.append(position)
        else:
            words.append(Word(start, end, [position]))
    return words
