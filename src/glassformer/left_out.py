"""Fields of a frozen dataclass whose default follows from its other fields.

`dataclasses.replace(spec, width=128)` hands every other value to the new Spec, also a head size that was worked out
from the old width. So a value that was filled in has a type of its own, by which the copy knows to fill it in again.
"""


class _FilledInNumber(int): ...


class _FilledInName(str): ...


def fill_in(instance: object, **defaults: int | str) -> None:
    for name, default in defaults.items():
        if was_left_out(getattr(instance, name)):
            value = _FilledInNumber(default) if isinstance(default, int) else _FilledInName(default)
            object.__setattr__(instance, name, value)


def was_left_out(value: object) -> bool:
    return not value or isinstance(value, _FilledInNumber | _FilledInName)
