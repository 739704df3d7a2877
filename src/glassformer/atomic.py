"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glassformer.errors import GlassformerError

STAGING = ".saving-"  # begins the name of what is still being written


def move_into_place(finished: Path, path: Path) -> None:
    """After a crash or a power cut, `path` holds the old file or the new one, whole."""
    with finished.open("r+b") as file:
        os.fsync(file.fileno())
    finished.replace(path)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Gives a path to write to. An earlier file at `path` stays until the new one is all on disk."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=STAGING) as staging:
        yield (draft := Path(staging, path.name))
        move_into_place(draft, path)


def write_whole(path: Path, content: bytes) -> None:
    try:
        with staged(path) as draft:
            draft.write_bytes(content)
    except OSError as error:
        raise GlassformerError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
