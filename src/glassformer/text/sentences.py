"""Cutting a text into sentences, and putting their translations back in their places."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from glassformer.text.script import CHINESE_PUNCTUATION, HAN, KANA

_UNSPACED = f"[{HAN}{CHINESE_PUNCTUATION}{KANA}]"  # Chinese and Japanese have no spaces between words
_CLOSING = "”’」』）】》»)\\]"
_OPENING = "\"'“‘«„(\\[¿¡"

_ENDING = re.compile(f"[.!?。！？；｡．…।؟]+(?:[{_CLOSING}]|[\"'](?!\\w)|\\[\\d{{1,3}}\\])*")
_CLOSED_LINE = re.compile(f"(?:{_ENDING.pattern}|[:：])$")
_NEXT_WORD = re.compile(f"(\\s*)[{_OPENING}]{{0,3}}(\\w{{0,20}}|\\W?)")
_LAST_WORD = re.compile(r"[\w.'’]{0,30}\Z")
_LIST_MARK = re.compile(
    r"\s*(?:(?:[-*•·●▪>]|#{1,6}|\d{1,3}(?:\.\d{1,3})*[.)]|\([a-z\d]{1,3}\)|[a-zA-Z]\))\s+"
    rf"|(?:\d{{1,3}}|[一二三四五六七八九十]{{1,3}})(?:[、）]|[.．](?={_UNSPACED}))\s*|（\w{{1,3}}）\s*|[•●①-⑳]\s*)?"
)
_CLAUSE_BREAKS = [re.compile(pattern) for pattern in (r"[;:]\s+|：", r",\s+|[，、]", r"\s+", r".")]
_ADDRESS = re.compile(r"(?:https?://|www\.)[!-~]+|[!-?A-~]{1,64}@[!-~]+")

# A full stop after one of these never ends a sentence, ...
_TITLE = re.compile(
    r"Mrs?|Ms|Mx|Dr|Prof|Rev|Hon|Gen|Col|Capt|Lt|Sgt|Sen|Rep|Gov|Mt|Mme|(?i:e\.g|i\.e|vs|cf|viz|approx)"
)
# ... after one of these, only before a capital that begins no date, ...
_ABBREVIATION = re.compile(
    r"(?i:[ap]\.m|ph\.d|etc|al|inc|ltd|co|corp|jr|sr|ave|rd|blvd|fig|eq|vol|pp|ch|sec|min|hrs?|ft|lbs?|oz|tel|ca|ext"
    r"|jan|feb|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|thu|thurs?|fri|ref|eds?)"
)
_DATE = re.compile(r"[A-Z]\w{2,5}day|[A-Z]{1,2}T|UTC|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec")
# ... and after what may stand in a name, as in J. K. Rowling or U.S. Army, only before a usual first word.
_INITIALS = re.compile(r"[^\W\dI]|(?:[^\W\d]{1,2}\.)+[^\W\d]|St|Dept|Univ")
_OPENER = re.compile(
    r"I|We|You|He|She|It|They|The|An?|This|That|These|Those|There|Here|My|Our|Your|His|Her|Its|Their|But|And|So|Then"
    r"|However|If|When|While|After|Before|As|In|On|At|For|Please|Do|Did|Is|Are|Was|Can|What|Who|Why|How|Where|All|Some"
    r"|Most|Many|No|Not|Yes|Now|Later|Everyone|Nobody|Let"
)
_BEFORE_NUMBER = re.compile(r"Nos?|Nr|Art|Mar|Sat|Sun|Wed")  # otherwise these are words
_WRAPPED_WIDTH = 50  # columns. A shorter line was ended on purpose, as a heading is


@dataclass(frozen=True)
class Passage:
    """A text as its sentences, and what stands before, between and after them: line breaks and the marks of lists."""

    sentences: list[str]
    gaps: list[str]  # one more than the sentences. " " stands between two sentences of a paragraph

    def filled(self, sentences: Sequence[str]) -> str:
        """The same layout around other sentences."""
        parts = [self.gaps[0]]
        for (sentence, following), gap in zip(pairwise([*sentences, ""]), self.gaps[1:], strict=True):
            parts += [sentence, _space(sentence, following) if gap == " " else gap]
        return "".join(parts)


def split_passage(text: str, fits: Callable[[str], bool] = lambda _: True) -> Passage:
    """A sentence for which `fits` is false is cut further, between its clauses if it has any."""
    sentences: list[str] = []
    gaps: list[str] = []
    gap: list[str] = []  # what has come since the last sentence
    for number, line in enumerate(_unwrapped(text.strip().splitlines())):
        mark = _match(_LIST_MARK, line)[0]
        gap.append("\n" * bool(number) + mark)
        pieces = [piece for sentence in _sentences(line[len(mark) :]) for piece in _fitting(sentence, fits)]
        if pieces:
            sentences += pieces
            gaps += ["".join(gap), *[" "] * (len(pieces) - 1)]
            gap.clear()
    return Passage(sentences, [*gaps, "".join(gap)])


def has_words(sentence: str) -> bool:
    """Numbers, rules and web addresses are the same in any language."""
    return any(map(str.isalpha, _ADDRESS.sub("", sentence)))


def _unwrapped(lines: list[str]) -> Iterator[str]:
    """Text from a PDF or a mail has line breaks in the middle of its sentences."""
    parts = [line.rstrip() for line in lines[:1]]
    for above, line in pairwise(line.rstrip() for line in lines):
        if _runs_on(above, line):
            parts += [_space(above, line.lstrip()), line.lstrip()]
        else:
            yield "".join(parts)
            parts = [line]
    yield "".join(parts)


def _runs_on(above: str, line: str) -> bool:
    if not above or not line or _CLOSED_LINE.search(above[-9:]) or _match(_LIST_MARK, line)[0].strip():
        return False
    is_long = len(above) + len(re.findall(_UNSPACED, above)) >= _WRAPPED_WIDTH
    return is_long or (line.lstrip()[0].islower() and len(above.split()) > 3)


def _sentences(line: str) -> list[str]:
    ends = [ending.end() for ending in _ENDING.finditer(line) if _ends_sentence(line, ending)]
    # Chinese that is typed in a hurry has spaces in place of marks. Spaces between single words are not those.
    ends += [gap.start() for gap in re.finditer(f"(?<=[{HAN}]{{3}})[ \u3000]+(?=[{HAN}]{{3}})|\t", line)]
    pieces = (line[start:end].strip() for start, end in pairwise([0, *sorted(ends), len(line)]))
    return [piece for piece in pieces if piece]


def _ends_sentence(line: str, ending: re.Match[str]) -> bool:
    marks, (space, following) = ending[0], _match(_NEXT_WORD, line, ending.end()).groups()
    before = line[max(ending.start() - 30, 0) : ending.start()]
    word = next(_LAST_WORD.finditer(before))[0].lstrip(".'’")
    if re.match(r"\s*[,，、;:]", line[ending.end() : ending.end() + 3]) or before.rfind("《") > before.rfind("》"):
        return False
    if marks[0] in "。！？；｡":
        return not (marks[-1] in "”」" and following.startswith(("的", "地")))
    if re.match(_UNSPACED, following) or re.match(_UNSPACED, before[-1:]):  # but for the like of 报告.docx
        return bool(space) or not following[:1].isascii() or following[:1].isupper()
    if not space:  # a space is easily forgotten, but 3.14, U.S.A and a.example are one word
        return word.isalpha() and word.islower() and len(word) > 1 and following.istitle() and following.isalpha()
    if marks != ".":  # "Why?" he asked... and left.
        return not following[:1].islower() or not marks.strip("!?")
    if _TITLE.fullmatch(word):
        return False
    if _ABBREVIATION.fullmatch(word):
        return following[:1].isupper() and not _DATE.fullmatch(following)
    if _INITIALS.fullmatch(word):
        return _OPENER.fullmatch(following) is not None
    return not (_BEFORE_NUMBER.fullmatch(word) and following[:1].isdigit())


def _fitting(sentence: str, fits: Callable[[str], bool]) -> list[str]:
    if len(sentence) < 2 or fits(sentence):
        return [sentence]
    # Never near an end, so that each cut takes a good part off.
    first, last = len(sentence) // 5, len(sentence) - len(sentence) // 5 - 1
    cuts = next(filter(None, ([cut.end() for cut in kind.finditer(sentence, first, last)] for kind in _CLAUSE_BREAKS)))
    middle = min(cuts, key=lambda cut: abs(2 * cut - len(sentence)))
    halves = (sentence[:middle].strip(), sentence[middle:].strip())
    return [piece for half in halves if half for piece in _fitting(half, fits)]


def _space(left: str, right: str) -> str:
    return "" if re.search(_UNSPACED, left[-2:] + right[:1]) else " "


def _match(pattern: re.Pattern[str], text: str, start: int = 0) -> re.Match[str]:
    """For a pattern that always matches, if only nothing."""
    match = pattern.match(text, start)
    assert match
    return match
