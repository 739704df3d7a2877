"""Keeping a part's rounded weights on disk, since rounding them again takes about a second for each 100 million.

The file is a zip, whose checksums show any damage. Wider precisions are not kept: packing them is a plain copy, as
quick as reading one.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from glassformer.engines.cpu.assembly import Assembled
from glassformer.engines.cpu.layout import INSTRUCTION
from glassformer.engines.cpu.machine_code import version
from glassformer.engines.cpu.memory import allocate
from glassformer.errors import log

LEAST_BYTES = 10_000_000  # fewer are packed in no time
_READ_BYTES = 1 << 20  # at a time, so that no second copy of the whole is made


def folder() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "glassformer")


def size() -> int:
    return sum(path.stat().st_size for path in folder().glob("*.zip"))


def clear() -> int:
    """Returns the bytes that were freed."""
    before = size()
    for path in folder().glob("*.zip"):
        path.unlink(missing_ok=True)
    return before


def kept(name: str, stamp: str, assemble: Callable[[], Assembled]) -> Assembled:
    """What `assemble` gave under this name before, if the stamp is the same. Each name has one file."""
    path = folder() / f"{hashlib.sha256(ascii(name).encode()).hexdigest()}.zip"
    stamp = hashlib.sha256(f"{version()} {stamp}".encode()).hexdigest()
    with suppress(Exception):  # a damaged archive raises anything
        return _read(path, stamp)
    if len((part := assemble()).weights.bytes) >= LEAST_BYTES:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            path.chmod(0o600)  # the model may be private
            with ZipFile(path, "w") as archive:
                archive.writestr(
                    "about",
                    json.dumps([stamp, len(part.weights.bytes), part.functions, part.columns, part.grouped_columns]),
                )
                archive.writestr("records", part.records.tobytes())
                archive.writestr("weights", part.weights.bytes.data)
        except OSError as error:
            log.warning("The rounded weights could not be kept for next time: %s.", error.strerror)
            with suppress(OSError):
                path.unlink()
    return part


def _read(path: Path, stamp: str) -> Assembled:
    with ZipFile(path) as archive, archive.open("weights") as file:
        kept_stamp, count, *rest = json.loads(archive.read("about"))
        if kept_stamp != stamp:
            raise LookupError("The model has changed.")
        weights = allocate(count)
        for first in range(0, count, _READ_BYTES):
            weights.bytes[first : first + _READ_BYTES] = np.frombuffer(file.read(_READ_BYTES), np.uint8)
        return Assembled(np.frombuffer(bytearray(archive.read("records")), INSTRUCTION), weights, *rest)
