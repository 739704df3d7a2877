"""Telling the user: the one exception, the checks that raise it, and the logger for notices."""

import errno
import logging
import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real

log = logging.getLogger("glassformer")

# How libraries say that memory ran out, where they raise no MemoryError.
_NO_MEMORY = re.compile(
    "can't allocate memory|not enough memory|out of memory|bad_alloc|_ALLOC_FAILED"  # PyTorch, on a CPU or a GPU
    "|Cannot allocate memory|failed to map segment|paging file is too small"  # mapping a file or loading a library
    "|can't start new thread"
)
_AMOUNT = re.compile(r"allocate (\d+) bytes|allocate (\d+\.?\d*) ([KMGTPE]iB)")
_NEEDED_FOR = "The memory was needed for "


class GlassformerError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class TooLong(GlassformerError):
    """More tokens than the model takes."""


class UnknownOption(GlassformerError, TypeError):
    """A TypeError too, as Python raises for any unknown keyword."""


@contextmanager
def blaming(what: str, remedy: str) -> Iterator[None]:
    """For libraries that meet a stranger's file. They raise anything, down to a Rust panic, which is no Exception."""
    try:
        yield
    except BaseException as error:
        is_failure = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        if not is_failure or isinstance(error, GlassformerError) or is_out_of_memory(error):
            raise
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise GlassformerError(f"{what}: {cause[:200]}. {remedy}") from error


def is_out_of_memory(error: BaseException) -> bool:
    return _memory_failure(error) is not None


def note_purpose(error: BaseException, purpose: str) -> None:
    """If memory ran out, the message and the traceback will say what it was needed for."""
    if failure := _memory_failure(error):
        failure.add_note(f"{_NEEDED_FOR}{purpose}.")


@contextmanager
def needing_memory(purpose: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        note_purpose(error, purpose)
        raise


def what_did_not_fit(error: BaseException, work: str) -> str:
    """A sentence for the user. It names the innermost purpose that was noted, or else the `work` as a whole."""
    failure = _memory_failure(error) or error
    notes = [note for note in getattr(failure, "__notes__", ()) if note.startswith(_NEEDED_FOR)]
    purpose = notes[0].removeprefix(_NEEDED_FOR).removesuffix(".") if notes else work
    if not notes and isinstance(failure, ImportError):
        purpose = f"the libraries that {work} needs"
    memory = "memory on the GPU" if "CUDA" in str(failure) else "memory"
    amount = ""
    if found := _AMOUNT.search(str(failure)):
        size = f"{int(found[1]) / 2**20:,.1f} MiB" if found[1] else f"{float(found[2]):g} {found[3]}"
        amount = f": another {size} did not fit"
    return f"There is not enough {memory} for {purpose}{amount}."


def _memory_failure(error: BaseException | None) -> BaseException | None:
    """The error or the cause of it that says so. One that wraps it may blame something else, such as the disk."""
    if error is None or isinstance(error, MemoryError):
        return error
    if isinstance(error, OSError) and error.errno is not None:  # its text holds a file's name, which could be anything
        if error.errno == errno.ENOMEM or _NO_MEMORY.search(error.strerror or ""):
            return error
    elif isinstance(error, RuntimeError | ImportError | OSError) and _NO_MEMORY.search(str(error)):
        return error
    return _memory_failure(error.__cause__ or error.__context__)


@contextmanager
def once_each(said: set[str] | None = None) -> Iterator[None]:
    """For work in many batches: of notices that differ only in their values, the first is given."""
    earlier = set() if said is None else said

    def is_new(record: logging.LogRecord) -> bool:
        count = len(earlier)
        earlier.add(str(record.msg))
        return len(earlier) > count

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise GlassformerError(f"{name} must be a whole number {allowed}, not {value!r}.")


def check_number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or not least <= float(value) <= most:
        allowed = f" of at least {least}" if least > -math.inf else ""
        allowed = f" from {least} to {most}" if most < math.inf else allowed
        raise GlassformerError(f"{name} must be a finite number{allowed}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise GlassformerError(f"{name} must be a number above 0, not {value!r}.")


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise UnknownOption(f"Unknown option {unknown[0]!r}. The options are {', '.join(known)}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise GlassformerError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
