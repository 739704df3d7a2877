"""No sentence is lost, and none goes into another language than was asked for."""

import csv
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import glassformer as gf
from glassformer.checkpoints import hub
from glassformer.cli.defaults import ModelFlags
from glassformer.tasks.generation import Writer
from glassformer.text.chat_template import CHATML
from glassformer.text.sentences import split_passage
from support.assistants import untrained
from support.data_files import json_lines
from support.paragraphs import CHINESE, ENGLISH
from support.tiny import edit_json

MISREAD = Path(__file__).with_name("misread")
T5_TASKS = {
    "summarization": {"prefix": "summarize: "},
    "translation_en_to_de": {"prefix": "translate English to German: "},
    "translation_en_to_fr": {"prefix": "translate English to French: "},
}


@pytest.mark.parametrize(("paragraphs", "space"), [(ENGLISH, " "), (CHINESE, "")], ids=["English", "Chinese"])
def test_a_paragraph_is_cut_between_its_sentences(paragraphs, space):
    assert [split_passage(space.join(sentences)).sentences for sentences in paragraphs] == paragraphs


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Rules\r\n\r\n1. Sit. Read.\r\n  - Be quiet", "<Rules>\n\n1. <Sit.> <Read.>\n  - <Be quiet>"),
        ("一、门开着。我很累。\n（2）他来了", "一、<门开着。><我很累。>\n（2）<他来了>"),
        ("It was a very long\nday. We slept.", "<It was a very long day.> <We slept.>"),
        ("字" * 30 + "\n完了。", f"<{'字' * 30}完了。>"),
        ("Dear Tom,\nIt rains.It pours.", "<Dear Tom,>\n<It rains.> <It pours.>"),
        ("We meet at 3 p.m. Monday. Come.", "<We meet at 3 p.m. Monday.> <Come.>"),
        ("今天很冷 我不想出门", "<今天很冷><我不想出门>"),
        ("我 喜欢 北京 天安门", "<我 喜欢 北京 天安门>"),
    ],
)
def test_lines_and_the_marks_of_lists_stay_in_place(text, expected):
    passage = split_passage(text)
    assert passage.filled([f"<{sentence}>" for sentence in passage.sentences]) == expected


PIECES = ["a", "Mr", "The", "好", "很好看", "1", ".", "。", "!", "，", '"', "”", "《", " ", "\n", "\t", "- ", "…"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.integers(1, 30))
def test_cutting_loses_no_character_and_leaves_nothing_too_long(text, most):
    passage = split_passage(text, lambda sentence: len(sentence) <= most)
    assert "".join(passage.filled(passage.sentences).split()) == "".join(text.split())
    assert all(0 < len(sentence) <= most for sentence in passage.sentences)


def test_each_sentence_comes_out_as_it_does_alone(run):
    model, text = gf.load("translator"), (MISREAD / "paragraph-zh.txt").read_text(encoding="utf-8")
    alone = model.generate(re.findall(".+?。", text))
    assert len(alone) == 8
    assert run("translate", "--file", MISREAD / "paragraph-zh.txt", "-m", "translator").out == " ".join(alone) + "\n"
    assert model.translate(["门开着。\n\n我很累。", "他喜欢猫。"]) == [f"{alone[0]}\n\n{alone[1]}", alone[2]]
    assert model.translate(text.strip() * 5) == " ".join(alone * 5)  # past the model's context


def test_a_file_keeps_its_blank_lines_and_what_needs_no_translating(run):
    outcome = run("translate", "--file", "-", "-m", "translator", stdin="我爱北京\n\n2026\nOK\n我爱北京\n".encode())
    assert outcome.out == "I love Beijing.\n\n2026\nOK\nI love Beijing.\n"
    assert "left as they were" in outcome.err


@pytest.fixture
def asked(monkeypatch):
    """Checks what a model is given to read."""
    requests, write = [], Writer.write

    def noted(self, inputs, *rest):
        requests.extend(inputs)
        return write(self, inputs, *rest)

    def check(folder, text, expected, **options):
        model = gf.load(folder)
        requests.clear()
        model.translate(text, max_tokens=2, **options)
        assert requests == [model.tokenize(one).ids for one in expected]

    monkeypatch.setattr(Writer, "write", noted)
    return check


@pytest.fixture(scope="module")
def t5(tiny):
    return tiny.build("t5", task_specific_params=T5_TASKS)


GERMAN = ["translate English to German: The cat sat.", "translate English to German: It slept."]


@pytest.mark.parametrize(
    ("text", "to", "expected"),
    [
        ("translate English to German: The cat sat. It slept.", None, GERMAN),
        ("Translate to German:\nThe cat sat. It slept.", "de", GERMAN),
        ("The cat sat. It slept.", "德文", GERMAN),
        ("note: the cat sat.", "FRENCH", ["translate English to French: note: the cat sat."]),
        ("summarize: The cat sat. It slept.", None, ["summarize: The cat sat. It slept."]),
        ("cola sentence: The cat sat. It slept.", None, ["cola sentence: The cat sat. It slept."]),
    ],
)
def test_t5_gets_its_task_before_each_sentence(asked, t5, text, to, expected):
    asked(t5, text, expected, to=to)


def test_a_t5_that_was_tuned_here_gets_no_task_of_its_bases(asked, t5, tmp_path):
    (file := tmp_path / "a.tsv").write_text("".join(f"the cat {n}\t猫 {n}\n" for n in range(20)), encoding="utf-8")
    gf.train("translate", file, tmp_path / "m", from_model=t5, steps=1, progress=False)
    asked(tmp_path / "m", "The cat sat. It slept.", ["The cat sat.", "It slept."])
    asked(tmp_path / "m", "12+34", ["12+34"])


def test_a_model_that_learned_whole_texts_is_given_them_whole(asked, t5, tmp_path):
    (file := tmp_path / "a.tsv").write_text("".join(f"It is {n}. It sat.\tcat {n}\n" for n in range(20)))
    gf.train("translate", file, tmp_path / "m", from_model=t5, steps=1, progress=False)
    asked(tmp_path / "m", "The cat sat. It slept.", ["The cat sat. It slept."])


def marian(tiny, source, target, codes=()):
    folder = tiny.copy("marian")
    edit_json(folder / "tokenizer_config.json", source_lang=source, target_lang=target)
    edit_json(folder / "vocab.json", **{">>cmn<<": ...})
    edit_json(folder / "vocab.json", **{f">>{code}<<": 3 + number for number, code in enumerate(codes)})
    return folder


def test_marian_gets_the_token_of_the_language(asked, tiny):
    folder = marian(tiny, "eng", "zho", ["cmn", "cmn_Hant", "cmn_Hans", "yue"])
    asked(folder, "The cat sat. It slept.", [">>cmn_Hans<< The cat sat.", ">>cmn_Hans<< It slept."])
    asked(folder, "The cat sat.", [">>cmn_Hant<< The cat sat."], to="zh-TW")
    asked(folder, ">>yue<< The cat sat. It slept.", [">>yue<< The cat sat.", ">>yue<< It slept."])
    asked(marian(tiny, "en", "de"), "The cat sat.", ["The cat sat."])


def test_a_chat_model_translates_if_it_knows_the_language(tiny, tmp_path):
    known = {"I like to read books.": "我喜欢看书。", "The cat sat.": "猫坐下了。", "It slept.": "它睡了。"}
    rows = [
        {"question": f'Translate into Simplified Chinese: "{english}"', "answer": f'"{chinese}"\nSo.'}
        for english, chinese in known.items()
    ]
    (file := tmp_path / "a.jsonl").write_text(json_lines(rows), encoding="utf-8")
    options = {"steps": 200, "learning_rate": 0.01, "progress": False, "valid": file}
    gf.train("chat", file, tmp_path / "m", from_model=untrained(tiny, CHATML), **options).save(tmp_path / "general")
    edit_json(tmp_path / "general" / "generation_config.json", do_sample=True, temperature=100)
    model = gf.load(tmp_path / "general")
    assert model.translate("The cat sat. It slept.\n\nIt slept.") == "猫坐下了。它睡了。\n\n它睡了。"
    for language in ("German", "Traditional Chinese"):
        with pytest.raises(gf.GlassformerError, match=f"does not write {language}"):
            model.translate("The cat sat.", to=language)


def test_a_model_that_cannot_write_the_language_is_refused_and_one_that_can_is_named(tiny, t5, run, tmp_path):
    silent = shutil.copytree(hub.BUILTIN_FOLDER / "translator", tmp_path / "silent")
    edit_json(silent / "tokenizer_config.json", source_lang=..., target_lang=...)
    for model, text, to, words in [
        (t5, "I love Beijing.", None, "only German, French.*opus-mt-en-zh"),
        (t5, "我爱北京", "de", "reads only English.*Qwen"),
        (t5, "translate English to Spanish: Hello.", None, "cannot write Spanish.*Qwen"),
        (t5, "translate English to German: Hello.", "fr", "but French is asked for"),
        ("translator", "I love Beijing.", None, "only English.*opus-mt-en-zh"),
        ("translator", "我爱北京", "German", "only English.*Qwen"),
        (marian(tiny, "en", "de"), "我爱北京", None, "only German.*opus-mt-zh-en"),
        (silent, "I love Beijing.", "zh", "does not write Chinese.*opus-mt-en-zh"),
        (silent, "我爱北京", "de", "does not say which language"),
        ("poet-tuned", "我爱北京", None, "does not write English.*opus-mt-zh-en"),
        ("poet", "我爱北京", None, "cannot translate.*opus-mt-zh-en"),
        ("translator", "我爱北京", "", "Name a language"),
    ]:
        with pytest.raises(gf.GlassformerError, match=words):
            gf.load(model).translate(text, to=to)
    assert run("translate", "我爱北京", "-m", silent, "--to", "english").out == "I love Beijing.\n"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["I love Beijing."], "Helsinki-NLP/opus-mt-en-zh"),
        (["The word 北京 means the northern capital."], "Helsinki-NLP/opus-mt-en-zh"),
        (["translate English to Chinese: Hello."], "Helsinki-NLP/opus-mt-en-zh"),
        (["我有一个 iPhone"], "Helsinki-NLP/opus-mt-zh-en"),
        (["Hello.", "--to", "德语"], "google-t5/t5-small"),
        (["translate English to French: Hello."], "google-t5/t5-small"),
        (["summarize: Hello."], "google-t5/t5-small"),
        (["你好", "--to", "ja"], "Qwen/Qwen2.5-1.5B-Instruct"),
        (["私は東京大学の学生です。"], "Qwen/Qwen2.5-1.5B-Instruct"),
    ],
)
def test_the_default_model_follows_the_direction(run, monkeypatch, arguments, name):
    def load(_, name):
        raise gf.GlassformerError(f"<{name}>")

    monkeypatch.setattr(hub, "locate", lambda name: None)
    monkeypatch.setattr(ModelFlags, "load", load)
    assert f"<{name}>" in run("translate", *arguments).err


def test_chinese_is_translated_with_no_network(run, monkeypatch):
    def no_answer(name):
        raise TimeoutError("no answer")

    monkeypatch.setattr(hub, "_cached", lambda name: None)
    monkeypatch.setattr(hub, "_listing", no_answer)
    outcome = run("translate", "我爱北京")
    assert (outcome.out, "Using the built-in translator" in outcome.err) == ("I love Beijing.\n", True)


def rows_of(run, tmp_path, verb, texts, *flags):
    (file := tmp_path / "a.csv").write_text("\n".join(["text", *texts]), encoding="utf-8")
    assert run(verb, "--file", file, "-o", tmp_path / "b.csv", *flags).status == 0
    return list(csv.DictReader((tmp_path / "b.csv").read_text(encoding="utf-8-sig").splitlines()))


def test_a_cell_is_translated_whole_and_a_cut_or_guessed_one_gets_a_note(run, tmp_path):
    texts = ["我爱北京。我爱北京。", "我每天早上和我的朋友一起去学校。", "鑫燚犇骉猋羴", "Hello"]
    rows = rows_of(run, tmp_path, "translate", texts, "-m", "translator", "--max-tokens", 9)
    assert rows[0]["translation"] == "I love Beijing. I love Beijing."
    assert rows[0]["note"] == ""
    for words, row in zip(("cut short", "a guess", "left as it was"), rows[1:], strict=True):
        assert words in row["note"]


def test_a_continuation_that_met_its_limit_gets_a_note(run, tmp_path):
    texts = ["春眠不觉晓", "床前明月光"]
    cut, stopped = (
        rows_of(run, tmp_path, "generate", texts, "-m", "poet", "--max-tokens", 3, *more)
        for more in ([], ["--stop", "，"])
    )
    assert [row["note"] for row in cut + stopped] == ["the output was cut short"] * 2 + [""] * 2


@pytest.mark.parametrize("verb", ["classify", "embed"])
def test_a_row_of_unknown_tokens_gets_a_note(run, tiny, tmp_path, verb):
    model = tiny.build("bert", "ForSequenceClassification")
    rows = rows_of(run, tmp_path, verb, ["我爱北京", "Очень плохой отель", "我爱北京 Ж"], "-m", model)
    assert ["a guess" in row["note"] for row in rows] == [False, True, False]


@pytest.mark.real
@pytest.mark.small
def test_t5_small_gives_all_twelve_sentences(run):
    german = run("translate", "--file", MISREAD / "paragraph-en.txt", "-m", "google-t5/t5-small").out
    assert len(split_passage(german).sentences) == 12
    assert german.startswith("Die Bibliothek")
    assert "Garten" in german
