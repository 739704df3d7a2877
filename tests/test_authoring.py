"""A teacher's own lessons: each mistake is named by its file and line."""

import re

import pytest
import uvicorn

from glassformer.lessons import TEXTS
from glassformer.lessons.markdown import read_lesson, read_lessons

SMALL = (
    '# 问题\n\n## 一页\n\n一段**文字**。\n\n```figure\nshow = "race"\n```\n\n'
    "对吗？\n\n- [ ] 不对\n  > 再想想。\n- [x] 对\n  > 是的。\n"
)
BERT = '"lines"\nmodel = "google-bert/bert-base-chinese"\ntexts = ["我把苹果放在桌子上，它很圆"]'


def traced(more="", show="lines", model="reader", text="我爱你"):
    """`show` is at line 8, and `more` at line 11."""
    return '"race"', f'"{show}"\nmodel = "{model}"\ntexts = ["{text}"]\n{more}'


def panel(job, more="", model="reader"):
    return '"race"', f'"answers"\ntexts = ["我爱你"]\n[[panels]]\ntitle = "a"\nmodel = "{model}"\njob = "{job}"\n{more}'


MISTAKES = {
    "no question": (("# 问题", "问题"), "1: a lesson must begin with"),
    "no page": (("## 一页", "一页"), "3: a lesson must begin with"),
    "curly quotes": (('"race"', "“race”"), "8: this figure is not valid TOML"),
    "no such figure": (('"race"', '"rase"'), "8: this figure: .*'rase'"),
    "no model": (('"race"', '"lines"\ntexts = ["a"]'), "7: model: Field required"),
    "no such key": (('"race"', '"race"\ncolour = 1'), "9: colour: Extra"),
    "two figures": (("对吗？", '```figure\nshow = "race"\n```\n\n对吗？'), "11: a page has one figure"),
    "a quiz alone": (("对吗？", ""), "13: a quiz needs its question"),
    "no right option": (("[x]", "[ ]"), "13: no option is right"),
    "no reason": (("  > 是的。", ""), "15: an option is"),
    "figur": (("```figure", "```figur"), "7: a figure begins with ```figure, not ```figur"),
    "an input method's backticks": (("```", "···"), "7: a figure begins with"),
    "an indented figure": (
        ('```figure\nshow = "race"\n```', '    ```figure\n    show = "race"\n    ```'),
        "7: a figure begins",
    ),
    "an open block": (("一段", "```python\n一段"), "5: this block is not closed"),
    "an empty figure": (('show = "race"', ""), "7: a figure says what it is"),
    "a misspelt key": (('"race"', '"tokens"\nmodel = "reader"\ntext = ["a"]'), "10: text: Extra"),
    "the second panel": (
        panel("predict", '[[panels]]\ntitle = 3\nmodel = "a"\njob = "fill"', "poet"),
        "15: panels.title",
    ),
    "toml": (("```figure", "```toml"), "7: a figure begins with"),
    "in a quotation": (('```figure\nshow = "race"\n```', '> ```figure\n> show = "race"\n> ```'), "7: a figure cannot"),
    "fill with no blank": (panel("fill"), r"13: reader, on '我爱你': There is no \[MASK\]"),
    "another model's job": (panel("generate"), "13: reader, .*cannot write"),
    "search with no among": (panel("search"), "10: panels: the jobs search and answer need `among`"),
    "too many among": (panel("search", f"among = {['a'] * 21}"), "14: panels.among: .*at most 20"),
    "an empty text": (traced(text=" "), "10: texts: it is empty"),
    "a long text": (traced(text="我" * 600), "7: reader, on '我+': .*60[02]"),
    "layer 40": (traced("layer = 40"), "11: reader has layers 0 to 3, and no layer 40"),
    "head 4": (traced("head = 4"), "11: reader has heads 0 to 3"),
    "a recorded model's layer": (('"race"', BERT + "\nlayer = 12"), "11: .* has layers 0 to 11"),
    "word": (traced('word = "他"'), "11: '他' does not occur in '我爱你'"),
    "to": (traced('to = "他"'), "11: '他' does not occur"),
    "a word of the other side": (traced('word = "爱"', model="translator"), "11: '爱' does not occur in 'I love"),
    "cross on an encoder": (traced('attention = "cross"'), "11: reader has no cross attention"),
    "steps on an encoder": (traced(show="steps"), "7: reader, .*cannot write"),
    "a part of lines": (traced("part = 1"), "7: this figure: only arithmetic has parts"),
    "a side's name": (
        ('"race"', '"chart"\nexperiment = "peek"\ncommand = ""\ntitles = ["a"]\nnames = { nomask = "b" }'),
        "12: there is no 'nomask' to name",
    ),
}


@pytest.fixture
def use(run, tmp_path, monkeypatch):
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)
    (tmp_path / "zh").mkdir()

    def with_lesson(verb, old, new):
        (tmp_path / "zh/1-a.md").write_text(SMALL.replace(old, new), encoding="utf-8")
        return run(verb, "--lessons", tmp_path, *(["--port", 0] if verb == "serve" else ["-o", tmp_path / "a.html"]))

    return with_lesson


@pytest.mark.parametrize("verb", ["lessons", "serve"])
@pytest.mark.parametrize(("change", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_by_its_line_and_nothing_is_written(use, tmp_path, verb, change, words):
    outcome = use(verb, *change)
    assert (outcome.status, (tmp_path / "a.html").exists()) == (2, False)
    assert re.search(f"1-a.md, line {words}", outcome.err)


@pytest.mark.parametrize(("verb", "status"), [("lessons", 2), ("serve", 0)])
def test_a_misspelt_model_is_named(use, verb, status):
    """To a server it may only be one that was not given with -m."""
    outcome = use(verb, *traced(model="./raeder"))
    assert (outcome.status, bool(re.search(r"1-a.md, line 9: .*raeder", outcome.err))) == (status, True)


def test_a_word_that_only_some_texts_have_and_a_file_in_no_language_are_pointed_out(use, tmp_path):
    (tmp_path / "2-b.md").write_text(SMALL, encoding="utf-8")
    outcome = use("lessons", *traced('word = "爱"', text='我爱你", "他好'))
    assert outcome.status == 0
    assert "line 11: '爱' does not occur in '他好'" in outcome.err
    assert "2-b.md is not in en/ or zh/" in outcome.err


def test_what_is_not_shown_as_it_was_meant_is_pointed_out(use):
    said = use("lessons", "一段", "![图](a.png)\n##第二页\n").err
    assert "line 5: an image is not shown" in said
    assert "line 6: this begins no page" in said


def test_bold_beside_chinese_punctuation_is_bold(tmp_path):
    (path := tmp_path / "1-a.md").write_text(
        "# 问\n## 页\n这叫**“注意力”**机制。**注意：**别忘**键**：，**值**", "utf-8"
    )
    lesson = read_lesson(path)
    assert (lesson.terms, "*" in lesson.pages[0].html) == (["注意力", "注意", "键", "值"], False)


def test_two_lessons_of_one_name_are_refused(use, tmp_path):
    (tmp_path / "zh/13-a.md").write_text(SMALL, encoding="utf-8")
    assert "13-a.md, line 1: 1-a.md has the same name" in use("lessons", "", "").err


@pytest.mark.parametrize(
    "content",
    [
        SMALL.encode("gbk"),
        SMALL.encode("utf-16"),
        SMALL.replace("- [x]", "2. 【x】").replace("- [ ]", "1. 【 】").replace("  >", "   >").encode(),
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        (
            "\n\n" + SMALL.replace("[x]", "[X]").replace("[ ]", "[]").replace("- ", "* ").replace("figure", "Figure")
        ).encode(),
    ],
)
def test_a_lesson_as_people_save_it_reads_the_same(tmp_path, content):
    (tmp_path / "1-a.md").write_text(SMALL, encoding="utf-8")
    (tmp_path / "2-a.md").write_bytes(content)
    clean = read_lesson(tmp_path / "1-a.md")
    assert read_lesson(tmp_path / "2-a.md") == clean
    assert (clean.pages[0].html, clean.pages[0].quizzes[0].question) == (
        "<p>一段<strong>文字</strong>。</p>\n",
        "对吗？",
    )


def test_a_copy_is_whole_and_never_replaces_a_folder(run, tmp_path):
    assert run("lessons", "--copy", tmp_path / "mine").status == 0
    assert read_lessons(tmp_path / "mine") == read_lessons(TEXTS)
    (mine := tmp_path / "mine/en/01-vectors.md").write_text("mine")
    assert (run("lessons", "--copy", tmp_path / "mine").status, mine.read_text()) == (2, "mine")
