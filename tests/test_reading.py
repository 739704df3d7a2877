"""Users' files, as they are really saved."""

import io
import json
import random

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glassformer import GlassformerError
from glassformer.data import text_files
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.data.splitting import split_off
from support.data_files import delimited, pairs

REVIEWS = [
    (f"{opening}，第{number}次入住", label)
    for number in range(6)
    for opening, label in [("房间很干净", "好"), ('他说"不错", 其实很吵', "差"), ("Fine; but\nfar away", "差")]
]
LINES = [(text.replace("\n", " "), label) for text, label in REVIEWS]


def sheet(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


TOPS = {
    "no header": [],
    "header": [("Text", "LABEL")],
    "Chinese header": [("评论", "标签")],
    "unknown names": [("客人的话", "结论")],
    "title": [("Hotel reviews, 2024",), (), ("text", "label")],
}


@pytest.mark.parametrize("top", TOPS)
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", "xlsx"])
def test_a_table_reads_the_same_however_it_is_saved(read, top, separator):
    rows = [*TOPS[top], *REVIEWS[:5], (), ("", ""), *REVIEWS[5:]]
    name, content = ("A.XLSX", sheet(rows)) if separator == "xlsx" else ("a.csv", delimited(rows, delimiter=separator))
    dataset = read("classify", name, content)
    assert pairs(dataset) == REVIEWS
    assert dataset.skipped == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gbk", "big5"])
def test_three_lines_read_in_any_encoding(read, encoding):
    lines = ["這間酒店的服務很好，房間也很乾淨。", "早餐太差了，我們不會再來。", "交通方便，價格合理，值得推薦。"]
    content = "\ufeff" * (encoding == "utf-16-be") + "".join(f"{n % 2}\t{x}\r\n" for n, x in enumerate(lines))
    assert pairs(read("classify", "a.tsv", content.encode(encoding))) == list(zip(lines, "010", strict=True))
    corpus = read("lm", "a.txt", content.encode(encoding))
    assert "".join(record.text for record in corpus.records) == content.replace("\r", "").lstrip("\ufeff")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_a_corpus_larger_than_its_sample_reads_whole(read, monkeypatch, encoding):
    text = "".join(f"第{n}回 话说天下大势，分久必合，合久必分。\n\n" for n in range(300))
    for size in (1001, 1002, 1003):
        monkeypatch.setattr(text_files, "_SAMPLE_BYTES", size)
        corpus = read("lm", "a.txt", text.encode(encoding))
        assert "".join(record.text for record in corpus.records) == text
        assert (corpus.count, corpus.characters) == (300, len(text))


def test_a_corpus_that_changes_its_encoding_is_refused(read, monkeypatch):
    monkeypatch.setattr(text_files, "_SAMPLE_BYTES", 100)
    with pytest.raises(GlassformerError, match="is not text in utf-8 at line 1"):
        read("lm", "a.txt", ("天下 " * 100).encode() + "天下".encode("gbk"))


def test_bare_quotes_in_a_tsv_are_text(read):
    rows = [('"Stop', "停"), ("Go", "走"), ('now"', "现在"), ("a b", "c")]
    late = [("word " * 50_000 + "end", "长"), ("No", "不"), ('"Hi"', "嗨"), ('a 15" screen', "屏")]
    for some in (rows, late):
        assert pairs(read("translate", "a.tsv", "".join(f"{a}\t{b}\n" for a, b in some))) == some


def test_a_quote_left_open_in_plain_lines_swallows_none(read):
    lines = ['"Well, he said', "It rained, and so", "we stayed, all day"]
    assert [one.text for one in read("lm", "a.txt", "\n".join(lines), header=False).records] == lines


def test_a_spreadsheets_numbers_read_as_typed(read):
    assert pairs(read("classify", "a.xlsx", sheet([("good one", 1), ("bad one", 0.0)]))) == [
        ("good one", "1"),
        ("bad one", "0"),
    ]


def test_an_id_a_count_and_an_attribution_are_not_taken(read):
    rows = [(n, label, n * n % 14, text, f"CC-BY 2.0 Attribution #{n}") for n, (text, label) in enumerate(LINES * 2)]
    assert pairs(read("classify", "a.csv", delimited(row[:4] for row in rows))) == LINES * 2
    rows = [(n, text, f"{n} is its number", note) for n, _, _, text, note in rows]
    assert pairs(read("translate", "a.tsv", delimited(rows, delimiter="\t"))) == [row[1:3] for row in rows]


def test_an_ambiguous_column_is_asked_for_and_a_flag_settles_it(read):
    content = delimited([("stars", "verdict", "words"), *((1 + n % 3, y, x) for n, (x, y) in enumerate(LINES))])
    with pytest.raises(GlassformerError, match=r"could be column 0 .* or column 1 .*--label-column"):
        read("classify", "a.csv", content)
    for column in ("Verdict", "1", 1):
        assert pairs(read("classify", "a.csv", content, label_column=column)) == LINES
    assert pairs(read("translate", "a.csv", content, source_column=2, target_column="verdict")) == LINES


def test_flags_override_the_header_and_the_separator(read):
    assert pairs(read("translate", "a.txt", "text#answer\nb#c\n", separator="#", header=False))[0] == ("text", "answer")
    assert pairs(read("translate", "a.txt", "a\tb\nc\td\n", header=True)) == [("c", "d")]


def test_skipped_rows_are_counted_by_reason(read):
    rows = [("text", "label"), *LINES, ("", "好"), ("no verdict", ""), ("text", "label"), ("a", "b", "c")]
    dataset = read("classify", "a.csv", delimited(rows))
    assert dataset.count == len(LINES)
    assert dataset.skipped == {
        "no text": ["line 20"],
        "no label": ["line 21"],
        "the header again": ["line 22"],
        "more than 2 cells": ["line 23"],
    }


def test_labels_in_another_letter_case_are_one_label(read):
    dataset = read("classify", "a.csv", "text,label\na a,Good\nb b,good\nc c,good\nd d,BAD\n")
    assert dataset.facts("classify")["labels"] == {"good": 3, "BAD": 1}


@pytest.mark.parametrize("form", ["lines", "array", "indented", "wrapped"])
def test_json_records_in_any_form(read, form):
    items = [{"ID": n, "Text": text, "label": label} for n, (text, label) in enumerate(REVIEWS)]
    content = {
        "lines": "\n\n".join(map(json.dumps, items)),
        "array": json.dumps(items),
        "indented": json.dumps(items, indent=2),
        "wrapped": json.dumps({"data": items}, indent=1),
    }[form]
    assert pairs(read("classify", "a.json", content)) == REVIEWS
    documents = list(read("lm", "a.jsonl", content).records)
    assert [(one.text, one.ends_document) for one in documents] == [(text, True) for text, _ in REVIEWS]


def test_nested_pairs(read):
    assert pairs(read("translate", "a.jsonl", '{"translation": {"de": "Hund", "en": "dog"}}')) == [("Hund", "dog")]


def test_every_layout_of_a_conversation_gives_the_same_messages(read):
    turns = [("system", "Be brief."), ("user", "Add\n1 2"), ("assistant", "3")]
    messages = tuple({"role": role, "content": content} for role, content in turns)
    names = {"system": "system", "user": "human", "assistant": "gpt"}
    files = {
        "a.jsonl": json.dumps({"messages": [*messages, {"role": "user", "content": "Thanks"}]}),
        "b.json": json.dumps([{"conversations": [{"from": names[role], "value": x} for role, x in turns]}]),
        "c.json": json.dumps([{"instruction": "Add", "input": "1 2", "output": 3, "system": "Be brief."}]),
        "d.csv": delimited([("Answer", "Question", "System"), ("3", "Add\n1 2", "Be brief.")]),
        "e.jsonl": json.dumps(messages),
    }
    for name, content in files.items():
        assert [record.messages for record in read("chat", name, content).records] == [messages], name


def test_a_conversation_needs_an_assistant_but_no_user(read):
    lines = [{"messages": [{"role": role, "content": "Hello"}]} for role in ("assistant", "user", "narrator")]
    dataset = read("chat", "a.jsonl", "\n".join(map(json.dumps, lines)))
    assert dataset.count == 1
    assert dataset.skipped["no assistant turn"] == ["line 2"]
    assert dataset.skipped_count == 2


ENTITIES = {
    "bio.txt": "王 B-PER\n小 I-PER\n明 I-PER\n在 O\n京 B-LOC\n沪 B-LOC\n\n\n好 O",
    "bioes.txt": "token\ttag\n王\tB-PER\n小\tI-PER\n明\tE-PER\n在\to\n京\tS-LOC\n沪\ts-LOC\n\t\n好\tO\n",
    "bmes.csv": "My tags\n王,B-PER\n小,M-PER\n明,E-PER\n在,O\n京,S-LOC\n沪,S-LOC\n,\n好,O\n",
    "words.xlsx": sheet([("王小明", "B-PER"), ("在", "O"), ("京", "B-LOC"), ("沪", "B-LOC"), (), ("好", "O")]),
    "cluener.json": '{"text": "王小明在京沪", "label": {"PER": {"王小明": [[0, 2]]}, "LOC": {"京": [[4, 4]], '
    '"沪": [[5, 5]]}}}\n{"text": "好", "label": {}}',
    "spans.jsonl": '{"text": "王小明在京沪", "entities": [[0, 3, "PER"], [4, 5, "LOC"], '
    '{"start": 5, "end": 6, "label": "LOC"}]}\n{"tokens": ["好"], "tags": ["O"]}',
}


@pytest.mark.parametrize("name", ENTITIES)
def test_every_layout_of_entities_gives_the_same_spans(read, name):
    found = [(record.text, record.spans) for record in read("entities", name, ENTITIES[name]).records]
    assert found == [("王小明在京沪", ((0, 3, "PER"), (4, 5, "LOC"), (5, 6, "LOC"))), ("好", ())]


def test_conll_takes_the_last_column_and_any_token(read):
    content = '-DOCSTART- -X- -X- O\n\n# id 1\n" " O O\nNew N B-NP I-LOC\nYork N I-NP I-LOC\n# # B-NP O\n'
    (record,) = read("entities", "a.conll", content).records
    assert (record.text, record.spans) == ('" New York #', ((2, 10, "LOC"),))
    (record,) = read("entities", "a.conll", content, label_column=2).records
    assert record.spans == ((2, 10, "NP"), (11, 12, "NP"))


@pytest.mark.parametrize(
    ("task", "name", "content", "layout", "message"),
    [
        ("lm", "a.txt", " \n\n", {}, "nothing to use"),
        ("lm", "a.txt", b"\x89PNG\0\0\x01\xff" * 9, {}, "is not text"),
        ("classify", "a.csv", "", {}, "is empty"),
        ("classify", "a.csv", "text,label\n", {}, "nothing to use"),
        ("classify", "a.csv", 'a,1\n"b,0\nc,1\n', {}, 'stray " in the row at line 2'),
        ("classify", "a.txt", "one\ntwo\nthree\n", {}, "has one column"),
        ("classify", "a.csv", "a,1\nb,0\n" * 9 + "a,b,1\n" * 4, {}, "4 rows .* more than 2 cells"),
        ("classify", "a.csv", "a,1\nb,0\n", {"label_column": "grade"}, "does not name one column"),
        ("classify", "a.csv", "a,1\nb,0\n", {"label_column": 0, "text_column": 0}, "cannot be both"),
        ("classify", "a.csv", "a,1\nb,0\n", {"source_column": 0}, "has no source column"),
        ("classify", "a.csv", "a,1\nb,0\n", {"separator": "::"}, "one character"),
        ("classify", "a.xlsx", "not a zip file", {}, "not a readable spreadsheet"),
        ("translate", "a.tsv", "a b\tc d\te f\ng h\ti j\tk l\n", {}, "--source-column"),
        ("chat", "a.jsonl", '{"messages": []}\n{"messages": [\n', {}, "not valid JSON at line 2"),
        ("chat", "a.json", "[" * 100_000, {}, "cannot be read"),
        ("chat", "a.json", '[{"input": "\\ud83d", "output": "a"}]', {}, "cannot be read"),
        ("entities", "a.txt", "a O\nb PERSON\n", {}, "at line 2"),
        ("entities", "a.txt", "Just a sentence.\n", {}, "has no tags"),
        ("entities", "a.json", '{"text": "ab", "label": {"X": {"b": [[0, 0]]}}}', {}, "does not match its text"),
        ("poetry", "a.txt", "a", {}, "must be one of"),
    ],
)
def test_a_bad_file_gets_its_cause(read, task, name, content, layout, message):
    with pytest.raises(GlassformerError, match=message):
        read(task, name, content, **layout)


def test_a_first_cell_longer_than_the_sample_hides_no_separator(read):
    assert read("classify", "a.csv", "long text " * 30_000 + ",a\nfine room,b\npoor room,a\n").count == 3


def test_only_a_corpus_may_be_huge(read, monkeypatch):
    monkeypatch.setattr(text_files, "MOST_BYTES_AT_ONCE", 30)
    with pytest.raises(GlassformerError, match="past the limit"):
        read("classify", "a.csv", delimited(LINES))
    assert read("lm", "a.jsonl", '{"text": "one two three"}\n' * 9).count == 9


@settings(max_examples=150)
@given(
    st.sampled_from(["lm", "translate", "classify", "entities", "chat"]),
    st.sampled_from(["a.csv", "a.txt", "a.json"]),
    st.lists(st.sampled_from([*'\t\n,;" {}[]:1#a好', " O", "B-X", '"text"', '{"messages":', "label", "null"])),
)
def test_no_file_gives_anything_but_records_or_a_message(tmp_path_factory, task, name, pieces):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("".join(pieces), encoding="utf-8")
    try:
        dataset = read_dataset(task, path, Layout())
    except GlassformerError as error:
        assert name in str(error)
    else:
        assert dataset.count > 0
        assert all(record.text for record in dataset.records)


def test_duplicates_stay_on_one_side(read):
    rows = [(f"Review number {n % 40}" + "!" * (n % 3), n % 2) for n in range(200)]
    split = split_off("classify", read("classify", "a.csv", delimited(rows)))
    trained, held = ({record.text.rstrip("!") for record in side} for side in (split.train, split.valid))
    assert (len(trained), len(held), trained & held) == (36, 4, set())


def test_a_corpus_is_validated_only_on_lines_that_it_was_not_trained_on(read):
    chooser = random.Random(0)
    lines = [f"This is the line with number {chooser.randrange(1500)}." for _ in range(2000)]
    split = split_off("lm", read("lm", "a.txt", "\n".join(lines)))
    trained, held = ({*"".join(record.text for record in side).splitlines()} for side in (split.train, split.valid))
    assert split.unseen
    assert len(held) > 10
    assert not trained & held
    assert not split_off("lm", read("lm", "a.txt", f"{lines[0]}\n" * 2000)).unseen


def test_a_number_is_one_label_however_it_is_typed(read):
    typed = ["1", "0", "1.0", "１", "0", "1", "1.5"]
    content = "text,label\n" + "".join(f"Review {n},{label}\n" for n, label in enumerate(typed))
    assert [label for _, label in pairs(read("classify", "a.csv", content))] == ["1", "0", "1", "1", "0", "1", "1.5"]


@pytest.mark.parametrize(
    "content",
    [
        "sentence_id,words,labels\n0,John,B-PER\n0,runs,O\n1,In,O\n1,Rome,B-LOC\n",
        "Sentence #,Word,POS,Tag\nSentence: 1,John,NNP,B-PER\n,runs,VBZ,O\nSentence: 2,In,IN,O\n,Rome,NNP,B-LOC\n",
        "7\tJohn\tB-PER\n7\truns\tO\n8\tIn\tO\n8\tRome\tB-LOC\n",
        "1\tJohn\tB-PER\n2\truns\tO\n\n1\tIn\tO\n2\tRome\tB-LOC\n",
    ],
)
def test_numbers_beside_tagged_tokens_are_not_the_tokens(read, content):
    found = [(one.text, one.spans) for one in read("entities", "a.csv", content).records]
    assert found == [("John runs", ((0, 4, "PER"),)), ("In Rome", ((3, 7, "LOC"),))]


def test_no_column_is_dropped_in_silence(read):
    row = {"instruction": "Shorten", "context": "A long tale", "response": "A tale", "system_prompt": "Be brief"}
    row |= {"history": '[["Hi", "Hello"]]', "category": "summary"}
    dataset = read("chat", "a.csv", delimited([row, row.values()]))
    said = [message["content"] for message in dataset.records[0].messages]
    assert said == ["Be brief", "Hi", "Hello", "Shorten\nA long tale", "A tale"]
    assert dataset.losses() == ["not used: column 5 ('category', such as 'summary')"]
    pairs = read("classify", "a.csv", "text_a,text_b,label\nRain,It is wet,1\nSun,It is wet,0\n")
    assert [(one.text, one.second) for one in pairs.records] == [("Rain", "It is wet"), ("Sun", "It is wet")]


def test_a_label_that_occurs_once_is_pointed_out(read):
    dataset = read("classify", "a.csv", delimited([("text", "label"), *LINES, ("Fine", "but far", "")]))
    assert "only once: 1, such as 'but far'" in dataset.describe()


@pytest.mark.parametrize("text", ["word " * 5000, "字" * 25_000], ids=["spaces", "none"])
def test_a_long_document_comes_in_short_passages(read, text):
    passages = [one.text for one in read("lm", "a.jsonl", json.dumps({"text": text.strip()})).records]
    assert "".join(passages) == text.strip()
    assert max(map(len, passages)) <= 4000
    assert all(passage.startswith((" word", "字")) for passage in passages[1:])


def test_a_corpus_that_is_one_json_document_keeps_to_the_size_limit(read, monkeypatch):
    monkeypatch.setattr(text_files, "MOST_BYTES_AT_ONCE", 100)
    with pytest.raises(GlassformerError, match="MB"):
        read("lm", "a.json", json.dumps({"data": [{"text": text} for text, _ in LINES]}, indent=1))
