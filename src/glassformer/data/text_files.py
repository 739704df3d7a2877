"""Plain text, in the encodings that people save it in."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from glassformer.errors import GlassformerError, log

MOST_BYTES_AT_ONCE = 500_000_000  # a corpus, or a table to answer, is not read at once
_SAMPLE_BYTES = 4 << 20

# Left to choose among all encodings, the detector takes a short GBK file for Korean.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "gb18030", "big5", "cp1252"]
_WORD = re.compile(rb"[^\0-/]+[\0-/]?")  # in none of these encodings is a byte below "0" part of another character
_FORMATS = {"wordprocessing": "a Word document", "spreadsheet": "a workbook", "presentation": "a presentation"}


class Line(str):
    """A text that knows where it stands, so that a message can say so."""

    place: str
    number: int  # of its line in a file of lines


class TextFile:
    """A file of any size, to be read in pieces and as often as needed. For a `stream`, the path is only a name."""

    def __init__(self, path: Path, encoding: str | None = None, stream: BinaryIO | None = None) -> None:
        check_encoding(encoding)
        self.path = path
        self._content: bytes | None = None
        if stream or not path.is_file():  # a pipe can be read only once
            with accessing(path), nullcontext(stream) if stream else path.open("rb") as pipe:
                self._content = pipe.read(MOST_BYTES_AT_ONCE + 1)
            check_bytes(len(self._content), str(path))
        self._encoding = encoding or self._detect()

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with self._bytes() as content, io.TextIOWrapper(content, self._encoding) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeError as error:
            raise self._not_text([self._encoding]) from error

    def read(self) -> str:
        if self._content is None:
            check_size(self.path)
        with self.open() as text:
            return text.read()

    @contextmanager
    def _bytes(self) -> Iterator[BinaryIO]:
        with accessing(self.path), self.path.open("rb") if self._content is None else io.BytesIO(self._content) as file:
            yield file

    def _detect(self) -> str:
        import chardet

        with self._bytes() as content:
            sample = content.read(_SAMPLE_BYTES)
        # Among ids and English, a few Chinese labels would be drowned out. So the detector sees each word that is
        # not ASCII, once. UTF-16 and binary formats, which have zero bytes or a mark, have no such words.
        if b"\0" not in sample and not sample.startswith((b"\xff\xfe", b"\xfe\xff", b"%PDF-")):
            sample = b"".join(word for word in dict.fromkeys(_WORD.findall(sample)) if not word.isascii())
        found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None, compat_names=False)
        if found["encoding"] is None and found["confidence"]:  # it is sure that this is no text
            kind = str(found["mime_type"]).replace("application/octet-stream", f"binary {self.path.suffix}".strip())
            kind = next((name for part, name in _FORMATS.items() if part in kind), f"a file of the type {kind}")
            raise GlassformerError(f"{self.path} is not text, but {kind}. Save it as plain text or CSV, in UTF-8.")
        if found["encoding"] is None:
            raise self._not_text(["UTF-8", "GBK", "Big5"])
        if not found["encoding"].startswith("utf"):
            words = " ".join(sample[:60].decode(found["encoding"], "ignore").split())
            log.info("%s was read as %s: %r. If that is garbled, give --encoding.", self.path, found["encoding"], words)
        return found["encoding"]

    def _not_text(self, encodings: list[str]) -> GlassformerError:
        return GlassformerError(
            f"{self.path} is not text in {' or '.join(encodings)} at line {max(map(self._first_bad_line, encodings))}. "
            "Mend that line, or name the file's encoding with --encoding."
        )

    def _first_bad_line(self, encoding: str) -> int:
        with suppress(UnicodeError), self._bytes() as content, io.TextIOWrapper(content, encoding, "replace") as lines:
            return next((number for number, line in enumerate(lines, start=1) if "\ufffd" in line), 1)
        return 1


def read_text(path: Path, encoding: str | None = None) -> str:
    check_size(path)
    return TextFile(path, encoding).read()


def check_encoding(name: str | None) -> None:
    try:
        "a".encode("utf-8" if name is None else name)
    except (LookupError, ValueError, TypeError) as error:
        raise GlassformerError(f"{name!r} is not an encoding. Give one such as utf-8, gbk, big5 or cp1251.") from error


def check_size(path: Path) -> None:
    with accessing(path):
        check_bytes(path.stat().st_size, str(path))


def check_bytes(size: int, origin: str) -> None:
    if size > MOST_BYTES_AT_ONCE:
        raise GlassformerError(
            f"{origin} is past the limit of {MOST_BYTES_AT_ONCE // 10**6} MB. Use a part of it. "
            "Only lm and mlm take more, as plain text or JSON Lines."
        )


@contextmanager
def accessing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GlassformerError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
