"""Reading lessons: Markdown, in which a heading begins a page, a `figure` block is TOML, and a task list is a quiz."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from pydantic import ValidationError

from glassformer.data.text_files import read_text
from glassformer.errors import GlassformerError
from glassformer.lessons import LANGUAGES
from glassformer.lessons.figures import FIGURES, Figure

# With no HTML, markup in a lesson stays text. An image would have to be fetched.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_BOX = re.compile(r"\[([ xX]?)\]\s*")


@dataclass(frozen=True)
class Option:
    html: str
    explanation: str  # HTML too
    right: bool


@dataclass(frozen=True)
class Quiz:
    question: str
    options: list[Option]


@dataclass
class Page:
    heading: str
    html: str = ""
    figure: Figure | None = None
    quizzes: list[Quiz] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)  # the paragraphs, bare
    python: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Lesson:
    name: str  # the file's, without its number; the same in every language
    question: str
    pages: list[Page]


class _Mistake(Exception):
    def __init__(self, node: Node, words: str) -> None:
        super().__init__(f"line {node.map[0] + 1 if node.map else 1}: {words}")


def read_lessons(folder: Path) -> dict[str, list[Lesson]]:
    """For each language that has any, in the order of the numbers that begin the files' names."""
    found = {language: sorted(folder.glob(f"{language}/[!.]*.[mM][dD]"), key=_order) for language in LANGUAGES}
    if not any(found.values()):
        raise GlassformerError(f"{folder} has no en/*.md or zh/*.md. Start from `glassformer lessons --copy DIR`.")
    return {language: [read_lesson(path) for path in paths] for language, paths in found.items() if paths}


def read_lesson(path: Path) -> Lesson:
    nodes = Node(_MARKDOWN.parse(read_text(path))).children
    if [node.tag for node in nodes[:2]] != ["h1", "h2"]:
        raise GlassformerError(f"{path} must begin with '# Its question', and then '## Its first page'.")
    pages: list[Page] = []
    try:
        for before, node, after in zip(nodes, nodes[1:], [*nodes[2:], None], strict=False):
            if node.tag == "h2":
                pages.append(Page(_bare(node)))
            elif _is_quiz(node):
                pages[-1].quizzes.append(_quiz(before, node))
            elif not (after and _is_quiz(after)):
                _add(pages[-1], node)
    except _Mistake as mistake:
        raise GlassformerError(f"{path}, {mistake}") from mistake
    return Lesson(re.sub(r"^\d+[-_ ]", "", path.stem), _bare(nodes[0]), pages)


def _order(path: Path) -> tuple[int, str]:
    number = re.match(r"\d+", path.name)
    return int(number[0]) if number else 0, path.name


def _add(page: Page, node: Node) -> None:
    kind = node.info.strip().lower() if node.type == "fence" else node.type
    if kind == "figure":
        if page.figure:
            raise _Mistake(node, "a page has one figure. Begin another page with '## '.")
        page.figure = _figure(node)
        return
    page.html += _html(node)
    if kind == "python":
        page.python.append(node.content)
    elif kind == "paragraph":
        page.prose.append(_bare(node))


def _figure(node: Node) -> Figure:
    try:
        return FIGURES.validate_python(tomllib.loads(node.content))
    except tomllib.TOMLDecodeError as error:
        raise _Mistake(node, f"this figure is not valid TOML: {error}. Texts need straight quotes.") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:])) or "this figure"
        raise _Mistake(node, f"{where}: {first['msg']}. See docs/lessons.md.") from error


def _is_quiz(node: Node) -> bool:
    return node.type == "bullet_list" and any(_BOX.match(_bare(item)) for item in node.children)


def _quiz(question: Node, items: Node) -> Quiz:
    if question.type != "paragraph" and question.tag != "h3":
        raise _Mistake(items, "a quiz needs its question above it.")
    options = []
    for item in items.children:
        box = _BOX.match(_bare(item))
        if not box or [part.type for part in item.children] != ["paragraph", "blockquote"]:
            raise _Mistake(item, "an option is '- [ ] words' or '- [x] words', with '  > why' on the next line.")
        words = _MARKDOWN.renderInline(_BOX.sub("", item.children[0].children[0].content, count=1))
        options.append(Option(words, _html(*item.children[1].children), right=bool(box[1].strip())))
    if not any(option.right for option in options):
        raise _Mistake(items, "no option is right. Mark one with [x].")
    return Quiz(_bare(question), options)


def _html(*nodes: Node) -> str:
    return _MARKDOWN.renderer.render([token for node in nodes for token in node.to_tokens()], _MARKDOWN.options, {})


def _bare(node: Node) -> str:
    pieces = (one for one in node.walk() if one.type in ("text", "code_inline", "softbreak"))
    return "".join(one.content or " " for one in pieces if one.content or one.type == "softbreak")
