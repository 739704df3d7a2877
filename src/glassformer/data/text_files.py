"""Plain text, in the encodings that people save it in."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from glassformer.errors import GlassformerError, log

# Left to choose among all encodings, the detector takes a short GBK file for Korean.
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp1252"]


def decode(content: bytes, origin: str) -> str:
    # Valid UTF-8 is no accident, though a short text such as "25°C" looks tidier to the detector as Big5.
    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if match is None or "\0" in str(match):
        raise GlassformerError(f"{origin} is not text in UTF-8, UTF-16, GBK or Big5. Save it as UTF-8 text.")
    text = str(match).replace("\r\n", "\n").replace("\r", "\n")
    if not match.encoding.startswith("utf"):
        log.info("%s was read as %s: %r. If that is garbled, save it as UTF-8.", origin, match.encoding, text[:12])
    return text


def split_lines(text: str, origin: str) -> list[str]:
    """One text for each line that is not blank."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if not lines:
        raise GlassformerError(f"{origin} holds no text. Put one text on each line.")
    return lines


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise GlassformerError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
