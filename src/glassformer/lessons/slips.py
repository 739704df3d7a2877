"""Slips that are valid Markdown, and would be shown to the class as something else."""

import re
from difflib import get_close_matches
from pathlib import Path

from markdown_it.tree import SyntaxTreeNode as Node

from glassformer.errors import log
from glassformer.lessons.source import Source

_SHOW = re.compile(r"""(?m)^\s*show\s*=\s*["'“]""")
_DOUBTS = {
    r"(?m)^#{1,2}[^#\s]": "this begins no page, since a heading needs a space after its #.",
    r"!\[.*?\]\(": "an image is not shown, since the course fetches nothing.",
}


def check_slips(path: Path, node: Node) -> None:
    if node.type == "fence":
        _check_fence(Source.of(path, node), node)
    elif node.type in ("inline", "code_block"):
        if _SHOW.search(node.content):
            raise Source.of(path, node).mistake("a figure begins with ```figure: three backticks, at the margin.")
        for pattern, doubt in _DOUBTS.items() if node.type == "inline" else ():
            if match := re.search(pattern, node.content):
                line = Source.of(path, node).line + node.content.count("\n", 0, match.start())
                log.warning("%s: %s", Source(path, line).place(), doubt)


def _check_fence(source: Source, node: Node) -> None:
    kind = node.info.strip().lower()
    if kind == "figure" and node.level:
        raise source.mistake("a figure cannot stand in a list or a quotation. Begin it at the margin.")
    first, end = node.map or (0, 0)
    runs_to_the_end = end - first - 1 == len(node.content.splitlines())
    if re.search(f"(?m)^{node.markup}\\w", node.content) or (runs_to_the_end and re.search("(?m)^## ", node.content)):
        raise source.mistake(f"this block is not closed. End it with {node.markup} on a line of its own.")
    is_figure = _SHOW.search(node.content) and kind not in ("text", "python", "markdown")
    if kind != "figure" and (is_figure or get_close_matches(kind, ["figure"], cutoff=0.7)):
        raise source.mistake(f"a figure begins with ```figure, not ```{kind}. For code, write ```text.")
