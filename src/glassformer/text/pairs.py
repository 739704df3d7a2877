"""Two texts that a model reads as one."""

from dataclasses import dataclass

PAIR_BREAK = "\t"


@dataclass(frozen=True)
class Pair:
    """Such as a question and a passage. It goes wherever a text goes. Offsets count in `str(pair)`."""

    first: str
    second: str

    def __str__(self) -> str:
        """The first tab is always the break."""
        return f"{self.first.replace(PAIR_BREAK, ' ')}{PAIR_BREAK}{self.second}"


def paired(first: str, second: str | None) -> str | Pair:
    return Pair(first, second) if second else first
