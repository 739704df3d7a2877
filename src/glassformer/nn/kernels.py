"""A formula marked @replaceable runs as it is written, unless its caller has put a faster kernel in its place."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

Formula = TypeVar("Formula", bound=Callable[..., Any])
Kernels = Mapping[Callable[..., Any], Callable[..., Any]]  # a formula -> a function with the same arguments and result

_this_thread = threading.local()


def replaceable(formula: Formula) -> Formula:
    @wraps(formula)
    def run(*arguments: Any) -> Any:
        return getattr(_this_thread, "kernels", {}).get(run, formula)(*arguments)

    return cast("Formula", run)


@contextmanager
def using(kernels: Kernels) -> Iterator[None]:
    earlier, _this_thread.kernels = getattr(_this_thread, "kernels", {}), kernels
    try:
        yield
    finally:
        _this_thread.kernels = earlier
