"""Telling Chinese, which is written without spaces, from other scripts."""

import re

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3040-\u30ff"
CHINESE_PUNCTUATION = "\u3001-\u303f\uff00-\uffef"

_HAN = re.compile(f"[{HAN}]")


def has_chinese(text: str) -> bool:
    return _HAN.search(text) is not None


def joins_word(left: str, right: str) -> bool:
    """Whether two neighbouring characters are surely in one word. Of Chinese ones, nothing is sure."""
    pair = left + right
    return len(pair) == 2 and pair.isalnum() and not has_chinese(pair)
