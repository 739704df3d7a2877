"""Plain text, in the encodings that people save it in."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from charset_normalizer import CharsetMatch, from_bytes

from glassformer.errors import GlassformerError, log

# Left to choose among all encodings, the detector takes a short GBK file for Korean.
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp1252"]

MOST_BYTES_AT_ONCE = 500_000_000  # a corpus in plain text or JSON Lines is not read at once
_SAMPLE_BYTES = 4 << 20
# In all of these encodings a character begins at an even offset that holds a byte below "0".
_WHOLE_CHARACTERS = re.compile(rb"(?:..)+(?=[\x00-/])", re.DOTALL)


def read_stream(stream: BinaryIO, origin: str) -> str:
    content = bytearray()
    while piece := stream.read(_SAMPLE_BYTES):
        content += piece
        check_bytes(len(content), origin)
    return decode(bytes(content), origin)


def decode(content: bytes, origin: str) -> str:
    return str(_detect(content, origin)).replace("\r\n", "\n").replace("\r", "\n")


class Line(str):
    """A text that knows where it stands, so that a message can say so."""

    place: str


def split_lines(text: str, origin: str) -> list[str]:
    """One text for each line that is not blank."""
    lines: list[str] = []
    for number, content in enumerate(text.split("\n"), start=1):
        if line := Line(content.strip()):
            line.place = f"line {number} of {origin}"
            lines.append(line)
    if not lines:
        raise GlassformerError(f"{origin} holds no text. Put one text on each line.")
    return lines


def read_text(path: Path) -> str:
    check_size(path)
    with accessing(path), path.open("rb") as file:
        return read_stream(file, str(path))


def check_size(path: Path) -> None:
    with accessing(path):
        check_bytes(path.stat().st_size, str(path))


def check_bytes(size: int, origin: str) -> None:
    if size > MOST_BYTES_AT_ONCE:
        raise GlassformerError(
            f"{origin} is past the limit of {MOST_BYTES_AT_ONCE // 10**6} MB. Use a part of it. "
            "Only lm and mlm take more, as plain text or JSON Lines."
        )


class TextFile:
    """A file of any size, to be read in pieces. Its encoding is judged by its beginning."""

    def __init__(self, path: Path) -> None:
        with accessing(path), path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES and (whole := _WHOLE_CHARACTERS.match(sample)):
            sample = whole[0]
        self.path, self._encoding = path, _detect(sample, str(path)).encoding

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with accessing(self.path), self.path.open(encoding=self._encoding) as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
        except UnicodeError as error:
            with self.path.open("rb") as content:
                line = _first_bad_line(content, self._encoding)
            raise GlassformerError(
                f"{self.path} begins as {self._encoding}, but does not stay so at line {line}. Save all of it as UTF-8."
            ) from error


@contextmanager
def accessing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GlassformerError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _detect(content: bytes, origin: str) -> CharsetMatch:
    if content.startswith((b"PK\3\4", b"%PDF-")):
        raise GlassformerError(f"{origin} is a workbook, a document or an archive. Save it as plain text.")
    # Valid UTF-8 is no accident, though a short text such as "25°C" looks tidier to the detector as Big5.
    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if match is None or "\0" in str(match) or ("utf_8" not in match.could_be_from_charset and _is_mostly_utf8(content)):
        likely = ["utf_8"] if _is_mostly_utf8(content) else ["utf_8", "gb18030", "big5"]
        line = max(_first_bad_line(io.BytesIO(content), encoding) for encoding in likely)
        raise GlassformerError(
            f"{origin} is not text in UTF-8, UTF-16, GBK or Big5 at line {line}. Mend that line, or save it as UTF-8."
        )
    if not match.encoding.startswith("utf"):
        doubtful = "".join(re.findall(r"[^\0-\x7f].{0,19}", str(match)[:_SAMPLE_BYTES])[:1])
        log.info("%s was read as %s: %r. If that is garbled, save it as UTF-8.", origin, match.encoding, doubtful)
    return match


def _is_mostly_utf8(content: bytes) -> bool:
    """A few bad bytes would make the whole of such a file pass for another encoding."""
    good = content.decode(errors="ignore").encode()
    return len(good) - len(good.decode("ascii", "ignore")) > 10 * (len(content) - len(good))


def _first_bad_line(content: BinaryIO, encoding: str) -> int:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    with suppress(UnicodeError):
        for piece in content:
            if "\0" in (text := decoder.decode(piece)):
                break
            line += text.count("\n")
    return line
