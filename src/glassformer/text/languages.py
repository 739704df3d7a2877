"""Languages, under the names that people type and the codes that checkpoints use."""

import re
from dataclasses import dataclass

from glassformer.errors import GlassformerError
from glassformer.text.script import HAN, KANA

_LATIN, _CYRILLIC = "a-zA-Z", "\u0400-\u04ff"


@dataclass(frozen=True)
class Language:
    name: str  # in English, as a request to a model has it
    spellings: tuple[str, ...] = ()  # codes first, the most exact of them foremost
    script: str = r"\w"  # its letters, as a regular expression lists them
    book: str = ""  # a pattern for its word for a book, by which a model can be tried

    def is_called(self, name: str) -> bool:
        return _plain(name) in map(_plain, (self.name, *self.spellings))

    def has_letters_in(self, text: str) -> bool:
        return re.search(f"[{self.script}]", text) is not None


def _language(name: str, spellings: str, book: str, script: str = _LATIN) -> Language:
    return Language(name, tuple(spellings.split()), script, book)


ENGLISH = _language("English", "en eng en-US en-GB 英语", "book")
CHINESE = _language(
    "Chinese",
    "cmn_Hans zh_Hans zh-CN zh cmn zho cn Mandarin Simplified-Chinese 中文 汉语 简体中文 简体 普通话",
    "书",
    HAN,
)
LANGUAGES = (
    ENGLISH,
    CHINESE,
    _language("Traditional Chinese", "cmn_Hant zh_Hant zh-TW zh-HK 繁体中文 繁體中文 繁体 繁體", "書", HAN),
    _language("German", "de deu Deutsch 德语", "b[uü]ch"),
    _language("French", "fr fra français 法语", "livre"),
    _language("Spanish", "es spa español 西班牙语", "libro"),
    _language("Portuguese", "pt por português 葡萄牙语", "livro"),
    _language("Italian", "it ita italiano 意大利语", "libr"),
    _language("Dutch", "nl nld Nederlands 荷兰语", "boek"),
    _language("Romanian", "ro ron română 罗马尼亚语", "c[aă]r[tțţ]"),
    _language("Vietnamese", "vi vie 越南语", "sách"),
    _language("Indonesian", "id ind 印尼语", "buku"),
    _language("Russian", "ru rus русский 俄语", "книг", _CYRILLIC),
    _language("Ukrainian", "uk ukr українська 乌克兰语", "кни[гж]", _CYRILLIC),
    _language("Japanese", "ja jpn jap 日本語 日语", "本|読書", KANA + HAN),
    _language("Korean", "ko kor 한국어 韩语", "책|독서", "\uac00-\ud7af"),
    _language("Arabic", "ar ara 阿拉伯语", "كتا?ب", "\u0600-\u06ff"),
    _language("Hindi", "hi hin 印地语", "किताब|पुस्तक", "\u0900-\u097f"),
    _language("Thai", "th tha 泰语", "หนังสือ", "\u0e00-\u0e7f"),
)


def find_language(name: object) -> Language:
    """One that is not listed keeps the name that it was given, which a model may still know."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w \-]{1,39}", name.strip()):
        raise GlassformerError(f"Name a language, such as Chinese, 英语 or de, not {name!r}.")
    return next((language for language in LANGUAGES if language.is_called(name)), Language(name.strip()))


def is_chinese(text: str) -> bool:
    """By most of its words, for Chinese holds English words, and English may quote a Chinese name."""
    characters = len(re.findall(f"[{HAN}]", text))
    is_japanese = 5 * len(re.findall(f"[{KANA}]", text)) > characters
    return characters > 0 and not is_japanese and characters >= len(re.findall(f"[^\\W\\d{HAN}]+", text))


def usual_target(text: str) -> Language:
    return ENGLISH if is_chinese(text) else CHINESE


def _plain(name: str) -> str:
    """The same for zh-CN and zh_cn, and for 英语 and 英文."""
    return re.sub(r"[\s_-]", "", name).casefold().replace("文", "语")
