"""Running text, read from disk passage by passage, so that it may be larger than memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from glassformer.data.records import Dataset, Record
from glassformer.data.text_files import TextFile

_LONGEST_PASSAGE = 2000
_SHORTEST_PASSAGE = 40
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Rereadable:
    """An iterable that starts afresh each time."""

    read: Callable[[], Iterator[Record]]

    def __iter__(self) -> Iterator[Record]:
        return self.read()


def add_plain(dataset: Dataset, file: TextFile) -> None:
    dataset.layout = "plain text"
    with file.open() as text:
        line_has_text = False  # the one that the last block left open
        while block := text.read(_BLOCK):
            filled = [bool(line.strip()) for line in block.split("\n")]
            filled[0] |= line_has_text
            line_has_text = filled.pop()
            dataset.count += sum(filled)
            dataset.characters += len(block)
        dataset.count += line_has_text
    size = _passage_size(dataset.characters)

    def passages() -> Iterator[Record]:
        with file.open() as text:
            while passage := text.read(size):
                yield Record(passage if passage.endswith("\n") else passage + text.readline(_LONGEST_PASSAGE))

    dataset.records = Rereadable(passages)


def add_documents(dataset: Dataset, documents: Callable[[], Iterable[tuple[str, str]]]) -> None:
    """`documents` gives each one's place and text."""
    for place, text in documents():
        if text:
            dataset.count += 1
            dataset.characters += len(text)
        else:
            dataset.skip("no text", place)

    def passages() -> Iterator[Record]:
        for _, text in documents():
            start = 0
            while start < len(text):
                end = _passage_end(text, start + _LONGEST_PASSAGE)
                yield Record(text[start:end], ends_document=end == len(text))
                start = end

    dataset.records = Rereadable(passages)


def _passage_end(text: str, earliest: int) -> int:
    """After a line, else before a space, else anywhere."""
    latest = min(earliest + _LONGEST_PASSAGE, len(text))
    if after_line := text.find("\n", earliest, latest) + 1:
        return after_line
    return space if latest < len(text) and (space := text.find(" ", earliest, latest)) > 0 else latest


def _passage_size(characters: int) -> int:
    return min(max(characters // 200, _SHORTEST_PASSAGE), _LONGEST_PASSAGE)
