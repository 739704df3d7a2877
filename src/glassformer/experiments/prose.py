"""Real text that needs no file: the paragraphs of the language reference that Python's `help` shows."""

import re
from collections.abc import Sequence
from pydoc_data.topics import topics

from glassformer.training.loop.examples import Example, Numbers, numbers
from glassformer.training.loop.samplers import Sampler, plain_windows

WINDOW = 64
_BATCH_TOKENS = 1024


class Prose:
    """Character by character. A twentieth of the paragraphs validates, and another tests."""

    def __init__(self) -> None:
        blocks = (block for name in sorted(topics) for block in topics[name].split("\n\n"))
        texts = (" ".join(block.split()) for block in blocks if re.fullmatch(r"(?s)[A-Z].{80,}\.", block))
        paragraphs = list(dict.fromkeys(texts))  # many topics repeat others
        self.characters = sorted(set("".join(paragraphs)))
        self._numbers = {character: number for number, character in enumerate(self.characters)}
        train = " ".join(text for at, text in enumerate(paragraphs) if at % 10)
        self.words = set(words_of(train))
        self._train = self.ids(train)
        self.valid, self.test = (windows(self.ids(" ".join(paragraphs[first::20]))) for first in (0, 10))

    def ids(self, text: str) -> Numbers:
        return numbers([self._numbers[character] for character in text])

    def text(self, ids: Sequence[int]) -> str:
        return "".join(self.characters[token] for token in ids)

    def sampler(self, seed: int) -> Sampler:
        return plain_windows(self._train, _BATCH_TOKENS, seed, WINDOW)


def words_of(text: str) -> list[str]:
    return re.findall("[a-z]+", text.lower())


def windows(ids: Numbers, size: int = WINDOW) -> list[Example]:
    return [Example.of_next_tokens(ids[first : first + size + 1]) for first in range(0, len(ids) - size, size)]
