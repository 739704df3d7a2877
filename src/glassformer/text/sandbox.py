"""Running a stranger's Jinja template: it reaches none of Python's objects, and cannot go on for ever."""

import json
import re
from contextvars import ContextVar
from datetime import datetime
from time import thread_time
from typing import Any, NoReturn

from jinja2 import meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from glassformer.errors import GlassformerError

MOST_SECONDS = 5  # of the processor's time; a real template needs a thousandth of that
MOST_SIZE = 20_000_000  # characters of a text, or items of a list
_MOST_BITS = 100_000

_deadline: ContextVar[float] = ContextVar("deadline")


class BoundedTemplate:
    def __init__(self, source: str) -> None:
        # {% generation %} only marks the assistant's words for training.
        source = re.sub(r"(\{%-?\s*)generation(\s*-?%\})", r"\1if true\2", source)
        source = re.sub(r"(\{%-?\s*)endgeneration(\s*-?%\})", r"\1endif\2", source)
        environment = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _refuse, "strftime_now": _now, "checked": _checked}
        tree = environment.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            loop.test = _check(loop.test or nodes.Const(True))
        for assignment in list(tree.find_all(nodes.Assign)):
            assignment.node = _check(assignment.node)
        tree.set_environment(environment)
        self._template = environment.from_string(tree)
        self.variables = meta.find_undeclared_variables(tree)

    def render(self, **variables: Any) -> str:
        _deadline.set(thread_time() + MOST_SECONDS)
        text = ""
        for piece in self._template.generate(**variables):
            text += piece
            _checked(text)
        return text


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**"))

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        """Jinja's own would print nothing, and go on."""
        _refuse(f"it reaches for {attribute!r}, which is unsafe")

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        """A macro that calls itself is a loop too."""
        return _checked(super().call(context, function, *map(_checked, arguments), **options))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """These two can make something huge in one step, so the size is worked out first."""
        if isinstance(left, int) and isinstance(right, int):
            is_huge = left.bit_length() * (right if operator == "**" else right.bit_length()) > _MOST_BITS
        else:
            is_huge = any(isinstance(n, int) and _size(x) * n > MOST_SIZE for x, n in ((left, right), (right, left)))
        if is_huge:
            _stop("makes a value that is too large")
        return super().call_binop(context, operator, left, right)


def _check(node: nodes.Node) -> nodes.Call:
    return nodes.Call(nodes.Name("checked", "load"), [node], [], None, None, lineno=node.lineno or 1)


def _checked(value: Any) -> Any:
    if thread_time() > _deadline.get():
        _stop(f"has not ended after {MOST_SECONDS} seconds")
    if _size(value) > MOST_SIZE:
        _stop("makes a value that is too large")
    return value


def _size(value: Any) -> int:
    return len(value) if isinstance(value, str | list | tuple) else 0


def _now(pattern: str) -> str:
    return datetime.now().strftime(pattern)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _stop(cause: str) -> NoReturn:
    raise GlassformerError(f"The model's chat template failed: it {cause}. Use another model.")


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
