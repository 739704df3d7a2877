"""Numba's cache on disk, made safe against damage and a full disk."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event

from glassformer.errors import log


@cache
def source_version() -> int:
    """A number that changes with any file of this folder."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return int.from_bytes(hashlib.sha256(sources).digest()[:7])


def compile_or_load(dispatcher: Any, signature: Any) -> None:
    """Numba would run whatever bytes it finds, so each of its files gets a digest beside it."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        log.warning("No folder can hold the compiled kernels. Set NUMBA_CACHE_DIR to one that is writable.")
    for path in _unsealed(dispatcher):
        with suppress(OSError):
            path.unlink()
    try:
        with event.install_listener("numba:compile", _CompileNotice()):
            dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            for path in _unsealed(dispatcher):
                _seal_of(path).write_bytes(_digest(path))
    except OSError as error:
        if not dispatcher.signatures:
            raise
        log.warning("The compiled kernels could not be kept for next time: %s.", error.strerror)


def _unsealed(dispatcher: Any) -> Iterator[Path]:
    folder = dispatcher.stats.cache_path
    for path in Path(folder).glob("step.*.nb[ic]") if folder else ():
        with suppress(OSError):
            if _seal_of(path).read_bytes() == _digest(path):
                continue
        yield path


def _seal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


class _CompileNotice(event.Listener):
    given = False

    def on_start(self, _event: object) -> None:
        if not self.given:
            log.info("Compiling the kernels for this CPU. This happens once, and takes some seconds.")
        self.given = True

    def on_end(self, _event: object) -> None:
        """Nothing more to say."""
