"""Where in a lesson's file something stands, so that a mistake can be named by its line."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it.tree import SyntaxTreeNode

from glassformer.errors import GlassformerError


@dataclass(frozen=True)
class Source:
    path: Path
    line: int = 1
    block: str = ""  # what follows that line, if it opens a figure

    @classmethod
    def of(cls, path: Path, node: SyntaxTreeNode | None) -> "Source":
        if node is None or not node.map:
            return cls(path)
        return cls(path, node.map[0] + 1, node.content if node.type == "fence" else "")

    def within(self, table: str, number: int) -> "Source":
        """From the opening of one of the figure's [[tables]] on."""
        lines = self.block.split("\n")
        openings = [at for at, line in enumerate(lines, start=1) if line.replace(" ", "").startswith(f"[[{table}]]")]
        if number >= len(openings):
            return self
        return Source(self.path, self.line + openings[number], "\n".join(lines[openings[number] :]))

    def place(self, key: str = "", value: str = "") -> str:
        """The line that sets this key, or that has this text from there on. Else the opening line."""
        lines = list(enumerate(self.block.split("\n"), start=self.line + 1))
        keyed = [number for number, line in lines if key and re.match(rf"\s*(\[*\s*){re.escape(key)}\s*[=\]]", line)]
        quoted = re.compile(f"[\"']{re.escape(value)}[\"']")
        having = [number for number, line in lines if number >= min(keyed, default=0) and quoted.search(line)]
        return f"{self.path}, line {[*having[: bool(value)], *keyed, self.line][0]}"

    def mistake(self, words: str, key: str = "", value: str = "") -> GlassformerError:
        return GlassformerError(f"{self.place(key, value)}: {words}")
