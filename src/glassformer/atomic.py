"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from glassformer.errors import GlassformerError

STAGING = ".saving-"  # begins the name of what is still being written
_RETIRED = ".replaced-"


def move_into_place(finished: Path, path: Path) -> None:
    """After a crash or a power cut, `path` holds the old file or the new one, whole."""
    with finished.open("r+b") as file:
        os.fsync(file.fileno())
    try:
        finished.replace(path)
    except PermissionError:
        if not path.is_file():
            raise
        # Windows replaces no file that a loaded model has mapped, but lets it be renamed.
        retired = path.rename(path.with_name(f"{_RETIRED}{uuid4().hex}"))
        try:
            finished.replace(path)
        except OSError:
            retired.rename(path)
            raise
    for retired in path.parent.glob(f"{_RETIRED}*"):
        with suppress(OSError):  # while it is still mapped, it waits for a later save
            retired.unlink()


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
