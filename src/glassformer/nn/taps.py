"""Taps: named points where a value can be recorded or replaced."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from torch import Tensor

Edit = Callable[[Tensor], Tensor]


def is_edited(name: str, pattern: str) -> bool:
    """The residual stream is no part of an attention, so "*.self.*" leaves it alone. It must be named."""
    return fnmatchcase(name, pattern) and ("residual" in pattern or not name.endswith(".residual"))


@dataclass(frozen=True)
class Taps:
    """What one call wants to see or change. Modules hold none of this, so threads can share them."""

    keep: Sequence[str] = ()  # glob patterns of the taps to record
    edits: Mapping[str, Edit] = field(default_factory=dict)  # glob pattern -> the change to make
    recorded: dict[str, Tensor] = field(default_factory=dict)
    prefix: str = ""
    passed: set[str] = field(default_factory=set, repr=False)  # the names of all the taps on the way

    def __call__(self, name: str, value: Tensor) -> Tensor:
        """Pass `value` through the tap `name`. The model goes on with what comes back."""
        if self.idle:
            return value
        self.passed.add(name := self.prefix + name)
        for pattern, edit in self.edits.items():
            if is_edited(name, pattern):
                value = edit(value)
        if any(fnmatchcase(name, pattern) for pattern in self.keep):
            self.recorded[name] = value
        return value

    @property
    def idle(self) -> bool:
        return not (self.keep or self.edits)

    def under(self, part: str | int) -> "Taps":
        """The same taps for a part of the model: under("decoder").under(3) names "decoder.3.…"."""
        return self if self.idle else replace(self, prefix=f"{self.prefix}{part}.")

    def watch(self, *names: str) -> bool:
        """Whether anything would be recorded or changed at one of these taps."""
        patterns = (*self.keep, *self.edits)
        return any(fnmatchcase(self.prefix + name, pattern) for pattern in patterns for name in names)


NO_TAPS = Taps()
