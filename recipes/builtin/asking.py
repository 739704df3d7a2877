"""Requests for a quatrain: their wordings, which are held out, and the rule that checks a reply."""

import random
import re
from collections import Counter
from typing import NamedTuple

TEMPERATURE = 0.8
MOST_TOKENS = 72  # room for twice the longest form
CHARACTERS = 600  # the commonest ones
UNASKED = 60  # of those, for each held-out split, that no example asks for

FORMS = {  # by lines, and characters in each
    (4, 5): ["五言绝句", "五绝", "四句的五言诗", "诗，四句，每句五个字"],
    (4, 7): ["七言绝句", "七绝", "四句的七言诗", "诗，四句，每句七个字"],
}
SINGLE_LINES = {(1, 5): ["五言单句"], (1, 7): ["七言单句"]}  # only in the examples
NAMES = FORMS | SINGLE_LINES
OPENINGS = ["写一首", "写一首", "请写一首", "作一首", "来一首", "请给我写一首", "我想要一首", "写首", ""]
BEFORE = ["带{}字的", "含有{}字的", "有{}字的", "关于{}的", "包含{}的"]
AFTER = ["，要有{}字", "，要有{}字", "，里面有{}字", "，用上{}字", "，包含{}", "，带{}字", "，以{}为题"]
ENDINGS = ["。", "。", "", "", "！"]
# The test of wording has none of these in any example.
NEW_WORDINGS = [
    "能不能写一首{form}，其中出现{character}字？",
    "用{character}字作{form}一首",
    "{form}，必须用到{character}",
]


class Request(NamedTuple):
    lines: int
    length: int  # of a line
    character: str

    def has_its_form(self, reply: str) -> bool:
        return bool(re.fullmatch(f"(?:[\u4e00-\u9fff]{{{self.length}}}[，。？！；]){{{self.lines}}}", reply))

    def is_met_by(self, reply: str) -> bool:
        return self.has_its_form(reply) and self.character in reply

    def worded(self, draw: random.Random, *, with_form: bool = True, with_character: bool = True) -> str:
        form = draw.choice(NAMES[self.lines, self.length]) if with_form else "诗"
        before, after = (
            draw.choice([(draw.choice(BEFORE), ""), ("", draw.choice(AFTER))]) if with_character else ("", "")
        )
        return draw.choice(OPENINGS) + (before + form + after).format(self.character) + draw.choice(ENDINGS)

    def newly_worded(self, draw: random.Random) -> str:
        return draw.choice(NEW_WORDINGS).format(form=FORMS[self.lines, self.length][0], character=self.character)


def split_requests(poems: list[str]) -> dict[str, list[Request]]:
    """A character is trained on in one form, and held out in the other. The `unasked` are held out in both."""
    wording = "".join([*OPENINGS, *BEFORE, *AFTER, *NEW_WORDINGS, *(name for own in NAMES.values() for name in own)])
    counts = Counter(re.findall("[\u4e00-\u9fff]", "".join(poems)))
    characters = [one for one, _ in counts.most_common() if one not in wording][:CHARACTERS]
    (draw := random.Random(42)).shuffle(characters)
    splits: dict[str, list[Request]] = {
        name: [] for name in ("train", "valid", "test", "valid-unasked", "test-unasked")
    }
    for at, character in enumerate(characters):
        requests, held = (
            [Request(*form, character) for form in draw.sample([*FORMS], len(FORMS))],
            ("valid", "test")[at % 2],
        )
        if at < 2 * UNASKED:
            splits[f"{held}-unasked"] += requests
        else:
            splits[held] += requests[:1]
            splits["train"] += requests[1:]
    return splits
