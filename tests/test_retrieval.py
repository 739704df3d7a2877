import json
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import glassformer as gf
from glassformer import atomic
from glassformer.retrieval.passages import passages
from support.tiny import edit_json

NOTES = "# 水果\n\n我喜欢吃苹果。\n\n```\n# 不是标题\n```\n\n# 天气\n\n今天很冷。\n明天会下雨。\n"
STORED = Path(__file__).with_name("stored") / "index-1"


@pytest.fixture
def desk(run, tmp_path, monkeypatch):
    """A folder of documents, and a way to run a command on it."""
    monkeypatch.chdir(tmp_path)
    Path("docs/.hidden").mkdir(parents=True)
    for name, content in {
        "notes.MD": NOTES.encode(),
        "gbk.txt": "\r\n\r\n他是我的老师，他教我们数学。".encode("gbk"),
        "a.pdf": b"%PDF",
        ".hidden/b.txt": b"b",
        "bad.txt": b"\0\1\xff",
    }.items():
        Path("docs", name).write_bytes(content)

    def command(*words):
        command.said = (outcome := run(*words, "--json")).err
        return json.loads(outcome.out) if outcome.status == 0 else None

    return command


def test_markdown_is_cut_at_its_headings():
    found = list(passages(NOTES, gf.load("reader").checkpoint.tokenizers.source, 158))
    assert [(line, text[:4], text[-3:]) for line, text in found] == [(1, "# 水果", "```"), (9, "# 天气", "下雨。")]


@given(
    st.lists(st.sampled_from(["猫", "cat", " ", "\n", "\n\n", "。", ". ", "# ", "```", "x" * 40, "😀"]), max_size=60),
    st.integers(4, 30),
)
def test_passages_fit_lose_nothing_and_know_their_lines(pieces, size):
    text, tokenizer = "".join(pieces), gf.load("reader").checkpoint.tokenizers.source
    found, lines = list(passages(text, tokenizer, size)), text.split("\n")
    assert "".join("".join(one.text for one in found).split()) == "".join(text.split())
    assert all(one.text and one.text.split("\n")[0].strip() in lines[one.line - 1] for one in found)
    assert all(len(tokenizer.bare_ids(["".join(one.text.split())])[0]) <= 2 * size for one in found)


@pytest.mark.parametrize("filler", ["\n" * 20_000, "x" * 9_000 + "\n"], ids=["blank lines", "unknown words"])
def test_what_has_few_tokens_makes_no_passage_too_long_to_embed(tiny, filler):
    text = f"# Title\n{filler * 3}The end."
    found = list(passages(text, gf.load(tiny.usual("bert")).checkpoint.tokenizers.source, 256))
    assert max(len(one.text) for one in found) <= 10_000
    assert "".join("".join(one.text for one in found).split()) == "".join(text.split())


def test_a_run_of_dots_ends_a_sentence_only_before_a_space():
    tokenizer = gf.load("reader").checkpoint.tokenizers.source
    assert [one.text for one in passages("猫猫...7 猫...) 猫猫猫猫猫猫猫猫", tokenizer, 16)] == [
        "猫猫...7 猫...)",
        "猫" * 8,
    ]


def test_an_encoding_that_is_named_mends_what_was_misread(desk):
    Path("ru.txt").write_bytes("Кошка сидит на окне.".encode("cp1251"))
    desk("index", "ru.txt", "docs/gbk.txt", "--out", "index", "-m", "reader")
    os.utime("docs/gbk.txt", (0, 0))
    assert desk("index", "ru.txt", "--out", "index", "--encoding", "cp1251")["read"] == 2
    texts = {one["text"] for one in desk("search", "猫", "--index", "index")}
    assert texts == {"Кошка сидит на окне.", "他是我的老师，他教我们数学。"}
    assert desk("index", "ru.txt", "--out", "index", "--encoding", "russian") is None
    assert desk.said.startswith("Error: 'russian' is not an encoding")


def test_a_search_gives_file_and_line_and_the_scores_of_a_plain_search(desk):
    made = desk("index", "docs", "--out", "docs/index", "-m", "reader")
    assert [made[key] for key in ("files", "unreadable", "passages", "embedded")] == [2, 1, 3, 3]
    assert all(word in desk.said for word in ("1 .pdf", "bad.txt"))
    found = desk("search", "我的老师", "--index", "docs/index")
    assert {(one["file"], one["line"]) for one in found} == {
        ("docs/gbk.txt", 3),
        ("docs/notes.MD", 1),
        ("docs/notes.MD", 9),
    }
    expected = gf.load("reader").search("我的老师", [one["text"] for one in found])
    assert [(one.index, one.score) for one in expected] == [
        (at, pytest.approx(one["score"], abs=1e-6)) for at, one in enumerate(found)
    ]


def test_a_second_run_reads_only_what_changed(desk):
    def update(*paths):
        counts = desk("index", *paths, "--out", "index")
        return [counts[key] for key in ("read", "embedded", "removed", "passages")]

    desk("index", "docs", "--out", "index", "-m", "reader")
    assert update("docs") == [0, 0, 0, 3]
    Path("docs/notes.MD").write_text("\n" + NOTES.replace("很冷", "太热了"), encoding="utf-8")
    desk("search", "猫", "--index", "index")
    assert "Changed or gone" in desk.said
    assert update("docs") == [1, 1, 0, 3]
    Path("docs/gbk.txt").rename("more.log")
    assert update("more.log") == [1, 1, 1, 3]
    desk("index", "docs", "more.log", "--out", "fresh", "-m", "reader")
    assert desk("search", "猫", "--index", "index") == desk("search", "猫", "--index", "fresh")
    assert len(list(Path("index").glob("*.vectors"))) == 1


def test_a_run_that_dies_at_any_write_leaves_the_old_index(desk, monkeypatch):
    desk("index", "docs", "--out", "index", "-m", "reader")
    before, move = desk("search", "猫", "--index", "index"), atomic.move_into_place
    Path("docs/new.txt").write_text("猫", encoding="utf-8")
    left = []

    def dying(*paths):
        if not left:
            raise KeyboardInterrupt
        left.pop()(*paths)

    monkeypatch.setattr(atomic, "move_into_place", dying)
    for survived in range(4):
        left += [move] * survived
        assert desk("index", "docs", "--out", "index") is None
        assert desk("search", "猫", "--index", "index") == before
    monkeypatch.setattr(atomic, "move_into_place", move)
    assert desk("index", "docs", "--out", "index")["passages"] == 4
    assert len(list(Path("index").glob("*.vectors"))) == 1


def test_what_does_not_fit_is_refused(desk, tiny):
    def refusal(*words):
        assert desk(*words) is None
        return desk.said

    gf.load("reader").save("mine")
    desk("index", "docs", "--out", "index", "-m", "mine")
    assert desk("search", "猫", "--index", "index", "-m", "reader")
    gf.load(tiny.usual("bert")).save("mine")
    assert "gives other vectors" in refusal("search", "猫", "--index", "index")
    assert "gives other vectors" in refusal("index", "docs", "--out", "index", "-m", "poet")
    assert "holds no index" in refusal("search", "猫", "--index", "docs")
    assert "either --file or --index" in refusal("search", "猫")
    with FileLock("index/.index.lock"):
        assert "Another run" in refusal("index", "docs", "--out", "index", "-m", "reader")
    Path("docs/index.json").write_text('{"mine": 1}', encoding="utf-8")
    assert "holds no index" in refusal("index", "docs", "--out", "docs", "-m", "reader")
    os.truncate(next(Path("index").glob("*.vectors")), 100)
    assert "damaged" in refusal("search", "猫", "--index", "index", "-m", "reader")
    edit_json(Path("index/index.json"), format_version=2)
    assert "Upgrade" in refusal("search", "猫", "--index", "index")


def test_reranking_and_answering_over_an_index(desk, tiny):
    judge, reader = (
        tiny.build("bert", "ForSequenceClassification", num_labels=1),
        tiny.build("bert", "ForQuestionAnswering"),
    )
    desk("index", "docs", "--out", "index", "-m", "reader")
    found = desk("search", "猫", "--index", "index", "--rerank", judge)
    assert found == desk("search", "猫", "--index", "index", "-m", judge)
    assert [(one.text, one.score) for one in gf.load(judge).search("猫", [one["text"] for one in found])] == [
        (one["text"], one["score"]) for one in found
    ]
    for source in (("--index", "index"), ("--file", "docs/notes.MD")):
        answers = desk("answer", "猫", *source, "-m", reader, "--top", 30)
        assert len(answers) == 30
        for one in answers:
            lines = Path(one["file"]).read_text(encoding="gbk" if "gbk" in one["file"] else "utf-8").split("\n")
            assert one["text"].split("\n")[0] in lines[one["line"] - 1]


def test_a_stored_index_opens_and_is_brought_up_to_date(desk):
    shutil.copytree(STORED, "stored")
    expected = json.loads(Path("stored/expected.json").read_bytes())
    found = desk("search", "今天的天气", "--index", "stored/index", "-m", "stored/model")
    assert found == [one | {"score": pytest.approx(one["score"], abs=1e-4)} for one in expected]
    assert desk("index", "stored/docs", "--out", "stored/index", "-m", "stored/model")["embedded"] == 0
