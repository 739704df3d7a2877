"""Telling the user: the one exception, the checks that raise it, and the logger for notices."""

import logging
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real

log = logging.getLogger("glassformer")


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
        if not is_failure or isinstance(error, GlassformerError):
            raise
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise GlassformerError(f"{what}: {cause[:200]}. {remedy}") from error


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
