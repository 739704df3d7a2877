"""Reading lessons: Markdown, in which a heading begins a page, a `figure` block is TOML, and a task list is a quiz."""

import re
import tomllib
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode as Node
from pydantic import ValidationError

from glassformer.data.text_files import read_text
from glassformer.errors import GlassformerError, log
from glassformer.lessons import LANGUAGES
from glassformer.lessons.figures import FIGURES, Figure
from glassformer.lessons.slips import check_slips
from glassformer.lessons.source import Source

# With no HTML, markup in a lesson stays text. An image would have to be fetched.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_BOX = re.compile(r"[\[【]([\sxX]?)[\]】]\s*")
_BOLD = re.compile(r"\*\*((?=[“‘「《（])[^*\n]+|[^*\n]+(?<=[”’」》）：，。！？；]))\*\*")


def _chinese_bold(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space beside **“this”** or **this：**, and Chinese has none."""
    if (match := _BOLD.match(state.src, state.pos, state.posMax)) is None or state.src[: state.pos].count("**") % 2:
        return False
    if not silent:
        state.push("strong_open", "strong", 1)
        state.push("text", "", 0).content = match[1]
        state.push("strong_close", "strong", -1)
    state.pos = match.end()
    return True


_MARKDOWN.inline.ruler.before("emphasis", "chinese_bold", _chinese_bold)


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
    source: Source = field(compare=False)  # of its figure, or else of its heading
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
    terms: list[str]  # what it has in bold


Lessons = dict[str, list[Lesson]]  # by language


def read_lessons(folder: Path) -> Lessons:
    """For each language that has any, in the order of the numbers that begin the files' names."""
    found = {language: sorted(folder.glob(f"{language}/[!.]*.[mM][dD]"), key=_order) for language in LANGUAGES}
    if not any(found.values()):
        raise GlassformerError(f"{folder} has no en/*.md or zh/*.md. Start from `glassformer lessons --copy DIR`.")
    for path in folder.glob("**/[0-9]*.[mM][dD]"):
        if all(path not in paths for paths in found.values()):
            log.warning("%s is not in en/ or zh/, so it is left out.", path)
    for paths in found.values():
        named: dict[str, Path] = {}
        for path in paths:
            if (first := named.setdefault(_name(path), path)) != path:
                raise Source(path).mistake(f"{first.name} has the same name after its number. Rename one of them.")
    return {language: [read_lesson(path) for path in paths] for language, paths in found.items() if paths}


def read_lesson(path: Path) -> Lesson:
    tree = Node(_MARKDOWN.parse(read_text(path)))
    nodes = tree.children
    for tag, node in zip_longest(("h1", "h2"), nodes[:2]):
        if node is None or node.tag != tag:
            raise Source.of(path, node).mistake(
                "a lesson must begin with '# Its question', and then '## Its first page'."
            )
    for node in tree.walk():
        check_slips(path, node)
    pages: list[Page] = []
    for before, node, after in zip(nodes, nodes[1:], [*nodes[2:], None], strict=False):
        if node.tag == "h2":
            pages.append(Page(_bare(node), Source.of(path, node)))
        elif _is_quiz(node):
            pages[-1].quizzes.append(_quiz(path, before, node))
        elif not (after and _is_quiz(after)):
            _add(path, pages[-1], node)
    terms = (_bare(node).strip(" :：“”") for node in tree.walk() if node.type == "strong")
    return Lesson(_name(path), _bare(nodes[0]), pages, list(dict.fromkeys(terms)))


def _name(path: Path) -> str:
    return re.sub(r"^\d+[-_ ]", "", path.stem) or path.stem


def _order(path: Path) -> tuple[int, str]:
    number = re.match(r"\d+", path.name)
    return int(number[0]) if number else 0, path.name


def _add(path: Path, page: Page, node: Node) -> None:
    kind = node.info.strip().lower() if node.type == "fence" else node.type
    if kind == "figure":
        if page.figure:
            raise Source.of(path, node).mistake("a page has one figure. Begin another page with '## '.")
        page.source = Source.of(path, node)
        page.figure = _figure(page.source)
        return
    page.html += _html(node)
    if kind == "python":
        page.python.append(node.content)
    elif kind == "paragraph":
        page.prose.append(_bare(node))


def _figure(source: Source) -> Figure:
    try:
        settings = tomllib.loads(source.block)
    except tomllib.TOMLDecodeError as error:
        cause, _, line = re.split(r"( \(at (?:line )?)", str(error), maxsplit=1)
        advice = "Quotes, commas and brackets are the plain English ones." * bool(
            re.search("[“”‘’，＝【】]", source.block)
        )
        source = Source(source.path, source.line + int(re.sub(r"\D.*", "", line) or 0))
        raise source.mistake(f"this figure is not valid TOML: {cause}. {advice or 'See docs/lessons.md.'}") from error
    if "show" not in settings:
        raise source.mistake('a figure says what it is, as in show = "lines". See docs/lessons.md.')
    try:
        return FIGURES.validate_python(settings)
    except ValidationError as error:
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")  # a misspelt key is missing too
        for table, number in pairwise(first["loc"]):
            source = source.within(str(table), number) if isinstance(number, int) else source
        keys = [part for part in first["loc"][1:] if isinstance(part, str)]
        words = f"{'.'.join(keys) or 'this figure'}: {first['msg'].removeprefix('Value error, ')}. See docs/lessons.md."
        key = keys[-1] if keys else "show" * first["type"].startswith("union_tag")
        raise source.mistake(words, key, first["input"] if isinstance(first["input"], str) else "") from error


def _is_quiz(node: Node) -> bool:
    return node.type.endswith("_list") and any(_BOX.match(_bare(item)) for item in node.children)


def _quiz(path: Path, question: Node, items: Node) -> Quiz:
    if question.type != "paragraph" and question.tag != "h3":
        raise Source.of(path, items).mistake("a quiz needs its question above it.")
    options = []
    for item in items.children:
        box = _BOX.match(_bare(item))
        if not box or [part.type for part in item.children] != ["paragraph", "blockquote"]:
            raise Source.of(path, item).mistake(
                "an option is '- [ ] words' or '- [x] words', with '  > why' on the next line."
            )
        words = _MARKDOWN.renderInline(_BOX.sub("", item.children[0].children[0].content, count=1))
        options.append(Option(words, _html(*item.children[1].children), right=bool(box[1].strip())))
    if not any(option.right for option in options):
        raise Source.of(path, items).mistake("no option is right. Mark one with [x].")
    return Quiz(_bare(question), options)


def _html(*nodes: Node) -> str:
    return _MARKDOWN.renderer.render([token for node in nodes for token in node.to_tokens()], _MARKDOWN.options, {})


def _bare(node: Node) -> str:
    pieces = (one for one in node.walk() if one.type in ("text", "code_inline", "softbreak"))
    return "".join(one.content or " " for one in pieces if one.content or one.type == "softbreak")
