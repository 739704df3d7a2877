"""One text gives one result; a list gives a list."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from glassformer.errors import GlassformerError
from glassformer.text.chat_template import Message
from glassformer.text.pairs import Pair
from glassformer.text.tokenizer import Tokens

Text = str | Pair | Tokens | Sequence[Message]
Options = ParamSpec("Options")
Result = TypeVar("Result")


class OneOrMany(Protocol[Options, Result]):
    @overload
    def __call__(self, text: Text, *args: Options.args, **kwargs: Options.kwargs) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, text: Sequence[Text], *args: Options.args, **kwargs: Options.kwargs) -> list[Result]: ...


def one_or_many(method: Callable[Concatenate[Any, list[Text], Options], list[Result]]) -> OneOrMany[Options, Result]:
    """Let a method that is written for a list of texts take a single one too."""

    @wraps(method)
    def wrapper(self: Any, text: Any, *args: Options.args, **kwargs: Options.kwargs) -> Result | list[Result]:
        results = method(self, as_list(text), *args, **kwargs)
        return results[0] if is_one(text) else results

    return cast("OneOrMany[Options, Result]", wrapper)


def as_list(text: Any) -> list[Any]:
    if is_one(text):
        return [text]
    if isinstance(text, bytes | Mapping) or not hasattr(text, "__iter__"):
        raise GlassformerError(f"The text must be a string or a list of strings, not {type(text).__name__}.")
    return list(text)


def is_one(text: object) -> bool:
    return isinstance(text, str | Pair | Tokens) or is_conversation(text)


def is_conversation(text: object) -> bool:
    return isinstance(text, list | tuple) and any(isinstance(item, Mapping) for item in text)


def in_groups(samples: list[Any], size: int) -> list[Any]:
    """Each input's samples, or its only one."""
    return samples if size == 1 else [samples[start : start + size] for start in range(0, len(samples), size)]


def side_by_side(first: list[Any], second: list[Any], nouns: tuple[str, str]) -> tuple[list[Any], list[Any]]:
    """Equally long. One item serves all those of the other list."""
    if len(first) != len(second) and 1 not in (len(first), len(second)):
        raise GlassformerError(f"There are {len(first)} {nouns[0]} but {len(second)} {nouns[1]}. Give one for each.")
    return first * len(second) if len(first) == 1 else first, second * len(first) if len(second) == 1 else second


def noting(texts: Sequence[Text], note: str) -> dict[str, Any]:
    """The `extra` of a notice about some texts, so that a table can put the note into their rows."""
    cells = [text for text in texts if isinstance(text, str | Pair)]
    return {"note": note, "texts": {*cells, *(text.first for text in cells if isinstance(text, Pair))}}
