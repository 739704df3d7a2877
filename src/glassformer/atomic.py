"""Writing a file whole or not at all, with the permissions of the file that it replaces.

A model, an index and a site are each a folder of files that belong together. Whoever writes one of those files names
the folder's `main_file`. A file that is new there takes its permissions, so that a private folder stays private.
"""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from glassformer.errors import GlassformerError
from glassformer.permissions import copy_permissions

STAGING = ".saving-"  # begins the name of what is still being written
_RETIRED = ".replaced-"


def install(finished: Path, path: Path, main_file: Path | None = None) -> None:
    """`finished` gets its permissions first, so that `path` is never open to more people than before."""
    _give_permissions(finished, path, main_file)
    move_into_place(finished, path)


def move_into_place(finished: Path, path: Path) -> None:
    """After a crash or a power cut, `path` holds the old file or the new one, whole."""
    with finished.open("r+b" if os.name == "nt" else "rb") as file:  # Windows flushes only what is open for writing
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
def staged(path: Path, main_file: Path | None = None) -> Iterator[Path]:
    """Gives a path to write to, in a folder that only this user can open. An earlier file at `path` stays until the
    new one is all on disk.

    If the user named a link, the file that it points to is written. A link among a folder's files is itself replaced,
    since it may point to another model's file, as those in the hub's cache do.
    """
    target = path if main_file else _behind_links(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=STAGING) as staging:
        yield (draft := Path(staging, path.name))
        install(draft, target, main_file)


def write_whole(path: Path, content: bytes, main_file: Path | None = None) -> None:
    try:
        with staged(path, main_file) as draft:
            draft.write_bytes(content)
    except OSError as error:
        raise GlassformerError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _behind_links(path: Path) -> Path:
    with suppress(FileNotFoundError):
        path.stat()  # raises where the system forbids following the link, as for a stranger's in /tmp
        if not path.is_file() and not path.is_dir():
            raise OSError(errno.EINVAL, "it is a device or a pipe, and no file")
    return Path(os.path.realpath(path))


def _give_permissions(finished: Path, path: Path, main_file: Path | None) -> None:
    for earlier in (path, main_file):
        if earlier and earlier.is_file():
            copy_permissions(earlier, finished)
            return
    # It gets what any new file in that folder would, and not what its writer or the private staging folder gave it.
    usual = path.with_name(f"{STAGING}{uuid4().hex}")
    usual.touch(exist_ok=False)
    try:
        copy_permissions(usual, finished)
    finally:
        usual.unlink()
