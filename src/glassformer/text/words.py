"""Grouping tokens into the words that a reader sees."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from glassformer.text.script import has_chinese, joins_word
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


def whole_words(text: str, offsets: Sequence[Span]) -> list[Word]:
    """The same, but "don't" is one, and so are Chinese tokens that a dictionary has as one word."""
    spans = [match.span() for match in re.finditer(r"(?i)[a-z]+['’][a-z]+", text)]
    if has_chinese(text):
        import rjieba  # it reads its dictionary

        # A phrase that is the whole text, such as 我爱你, would leave nothing to look at.
        found = [entry for entry in rjieba.tokenize(text) if len(entry[0]) < max(len(text.strip()), 3)]
        spans += [(start, end) for word, start, end in found if has_chinese(word)]
    inside = {place for start, end in spans for place in range(start + 1, end)}
    words: list[Word] = []
    for word in group_words(text, offsets):
        if words and word.start in inside:
            words[-1] = Word(words[-1].start, word.end, words[-1].tokens + word.tokens)
        else:
            words.append(word)
    return words
