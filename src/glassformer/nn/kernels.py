"""A kernel may stand in for a formula that is marked @replaceable. Under the readable engine, none does."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

Formula = TypeVar("Formula", bound=Callable[..., Any])
Kernels = Mapping[Callable[..., Any], Callable[..., Any]]  # a formula -> a function with the same arguments and result

ENGINES = ("auto", "readable")

_USUAL: tuple[bool, Kernels] = False, {}
_this_thread = threading.local()


def replaceable(usual_kernel: Callable[..., Any] | None = None) -> Callable[[Formula], Formula]:
    def mark(formula: Formula) -> Formula:
        @wraps(formula)
        def run(*arguments: Any) -> Any:
            readable, kernels = getattr(_this_thread, "choice", _USUAL)
            return kernels.get(run, formula if readable else usual_kernel or formula)(*arguments)

        return cast("Formula", run)

    return mark


@contextmanager
def using(readable: bool, kernels: Kernels | None = None) -> Iterator[None]:
    """For this thread: the formulas or their usual kernels, with any `kernels` on top."""
    earlier, _this_thread.choice = getattr(_this_thread, "choice", _USUAL), (readable, kernels or {})
    try:
        yield
    finally:
        _this_thread.choice = earlier
