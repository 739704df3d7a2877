"""Where in a lesson's file something stands, so that a mistake can be named by its line."""

import re
from dataclasses import dataclass
from pathlib import Path

from glassformer.errors import GlassformerError


@dataclass(frozen=True)
class Source:
    path: Path
    line: int = 1
    block: str = ""  # what follows that line, if it opens a figure

    def place(self, key: str = "", value: str = "") -> str:
        """The line that sets this key, or that has this text from there on. Else the opening line."""
        lines = list(enumerate(self.block.split("\n"), start=self.line + 1))
        keyed = [number for number, line in lines if key and re.match(rf"\s*(\[*\s*){re.escape(key)}\s*[=\]]", line)]
        quoted = re.compile(f"[\"']{re.escape(value)}[\"']")
        having = [number for number, line in lines if number >= min(keyed, default=0) and quoted.search(line)]
        return f"{self.path}, line {[*having[: bool(value)], *keyed, self.line][0]}"

    def mistake(self, words: str, key: str = "", value: str = "") -> GlassformerError:
        return GlassformerError(f"{self.place(key, value)}: {words}")
