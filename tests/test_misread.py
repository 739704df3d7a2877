"""Files that are easy to misread without a word. tests/misread holds made-up ones in the layouts of real data."""

import csv
import gzip
import io
import json
import logging
import pickle
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glassformer import GlassformerError
from glassformer.data import text_files
from glassformer.data.datasets import read_alike, read_dataset
from glassformer.data.layout import Layout
from support.data_files import delimited, entities, json_lines, pairs

FILES = Path(__file__).with_name("misread")
CITIES = ["北京", "上海", "广州", "成都", "昆明", "西安", "南京", "杭州", "武汉", "长沙"]
REVIEWS = [(f"The room was {('dirty', 'clean')[n % 2]} on visit {n}", ("bad", "good")[n % 2]) for n in range(12)]


def open_file(task, name, targets=None, **layout):
    return read_dataset(task, FILES / name, Layout(**layout), targets and FILES / targets)


def test_verse_in_a_list_is_the_text_and_the_id_is_not():
    dataset = open_file("lm", "poems-as-lists.json")
    assert [len(record.text) for record in dataset.records] == [24] * 30
    assert next(iter(dataset.records)).text == "吾心似秋月，碧潭清皎洁。无物堪比伦，教我如何说。"
    assert list(dataset.unused) == ["author", "title", "id"]


@pytest.mark.parametrize(
    ("name", "labels", "skipped"),
    [
        ("label-in-a-list.jsonl", {"差评": 5, "好评": 5}, {}),
        ("not-a-number.jsonl", {"bad": 10, "good": 10}, {"no text": 1, "no label": 3}),
        ("not-available.csv", {"bad": 10, "good": 11}, {"no label": 3}),
        ("hidden-sheet.xlsx", {"bad": 12, "good": 12}, {}),
        ("by-column.json", {"bad": 12, "good": 12}, {}),
        ("full-width-commas.csv", {"0": 6, "1": 6}, {}),
        ("merged-labels.xlsx", {"退货": 8, "物流": 8, "发票": 8}, {}),
        ("reviews.parquet", {"好评": 12, "差评": 12}, {}),
        *(
            (f"survey.{suffix}", {"好": 6, "差": 6}, {}) for suffix in ("xlsx", "xls", "ods")
        ),  # merged in the header too
    ],
)
def test_the_labels_are_the_files(name, labels, skipped):
    facts = open_file("classify", name).facts("classify")
    assert (facts["labels"], facts["reasons"]) == (labels, skipped)


@pytest.mark.parametrize(
    ("name", "layout", "text"),
    [
        ("spans-after-emoji.jsonl", {"offsets": "utf-16"}, "😀😀我在{}上班呢。"),
        ("spans-with-offset-keys.jsonl", {}, "我在{}上班。"),
        ("label-studio-spans.json", {}, "我在{}上班。"),
        ("position-digits.conll", {}, "我在{}上班"),
    ],
)
def test_the_entities_are_the_ten_cities(name, layout, text):
    dataset = open_file("entities", name, **layout)
    assert entities(dataset) == [[(city, "LOC")] for city in CITIES]
    assert [record.text for record in dataset.records] == [text.format(city) for city in CITIES]


@pytest.mark.parametrize(
    ("task", "name", "message"),
    [
        ("entities", "spans-after-emoji.jsonl", r"--offsets characters gives \['上班'\].*utf-16 gives \['北京'\]"),
        ("entities", "one-bad-line.conll", "at line 52"),
        ("classify", "empty-label-column.csv", r"label belongs in column 1 \('label', empty\)"),
        ("classify", "stray-quotes.csv", "line 12.*line 72"),
        ("translate", "aligned.de", "--target-file"),
        ("translate", "aligned.en", "--target-file"),
    ],
)
def test_a_refusal_names_the_cause(task, name, message):
    with pytest.raises(GlassformerError, match=message):
        open_file(task, name)


def test_two_files_are_paired_line_by_line(read, tmp_path):
    sides = [(FILES / f"aligned.{side}").read_text(encoding="utf-8").splitlines() for side in ("de", "en")]
    assert pairs(open_file("translate", "aligned.de", "aligned.en")) == list(zip(*sides, strict=True))
    (source := tmp_path / "a.de").write_text("eins\n\ndrei\n\nfünf\n\n\n", encoding="utf-8")
    (target := tmp_path / "a.en").write_bytes(b"one\r\ntwo\r\nthree\r\n\r\nfive")
    dataset = read_dataset("translate", source, Layout(), target)
    assert pairs(dataset) == [("eins", "one"), ("drei", "three"), ("fünf", "five")]
    assert dataset.skipped == {"no text": ["line 2"]}
    with pytest.raises(GlassformerError, match=r"has 5 lines and .* has 10"):
        read_dataset("translate", source, Layout(), FILES / "aligned.en")
    with pytest.raises(GlassformerError, match="has no targets"):
        read_dataset("classify", source, Layout(), target)


def test_turns_as_pairs_and_reasoning_are_kept():
    records = open_file("chat", "turns-as-pairs.jsonl").records
    assert [[turn["role"] for turn in one.messages] for one in records] == [["user", "assistant"] * 2] * 10
    assert [turn["content"] for turn in records[0].messages] == ["北京在哪里？", "北京在中国。", "谢谢", "不客气。"]
    reply = open_file("chat", "reasoning.jsonl").records[0].messages[1]
    assert reply == {"role": "assistant", "content": "1", "reasoning_content": "Twice 0 is 0, and one more."}


def test_a_prompt_and_a_completion_may_be_lists_of_turns(read):
    asked, said = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
    (record,) = read("chat", "a.jsonl", json.dumps({"completion": [said], "prompt": [asked]})).records
    assert record.messages == (asked, said)


def test_the_answers_to_a_question_do_not_give_way_to_its_context(read):
    row = {"context": "Rome is old.", "question": "What is old?", "answers": {"text": ["Rome"], "answer_start": [0]}}
    (record,) = read("chat", "a.jsonl", json.dumps(row)).records
    assert [turn["content"] for turn in record.messages] == ["What is old?\nRome is old.", "Rome"]


def test_what_chat_leaves_out_of_preferences_and_broken_calls_is_said(read):
    turns = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello", "mood": "calm"}]
    rows = [
        {"conversations": [*turns, turns[0]], "chosen": "Yes", "rejected": "No"},
        {"conversations": [turns[0], {"from": "function_call", "value": "{}"}, turns[1]], "tools": "[]"},
    ]
    dataset = read("chat", "a.jsonl", json_lines(rows))
    assert list(dataset.unused) == ["chosen", "rejected", "turns.mood", "last turns"]
    assert "skipped 1 with an empty tool call" in dataset.describe()


def test_prose_in_a_csv_is_learned_whole():
    lines = (FILES / "prose-with-commas.csv").read_text(encoding="utf-8").splitlines()
    assert [record.text for record in open_file("lm", "prose-with-commas.csv").records] == lines


@pytest.mark.parametrize(
    "content",
    [
        'text,label\nfine,good\npoor,bad\n"Nice,good\nA screen of 15",bad\n',
        'id,text\n1,fine\n2,"Nice\n3,poor, very\n4,A screen of 15"\n',
        'source,target\n"one,eins\ntwo,zwei\nthree,drei\nfour,vier\nfive",fünf\n',
    ],
)
def test_a_quote_that_swallows_rows_is_refused(read, content):
    with pytest.raises(GlassformerError, match='stray " in the row at line'):
        read("translate", "a.csv", content)


@pytest.mark.parametrize("text", ["Hello, there\nthanks", "干净,安静\n还会再来", "a, b\nc, d\ne, f\ng, h\ni, j\nend"])
def test_a_cell_of_several_lines_is_no_stray_quote(read, text):
    rows = [*REVIEWS, (text, "good")]
    assert pairs(read("classify", "a.csv", delimited(rows))) == rows
    assert pairs(read("classify", "a.csv", delimited(row[::-1] for row in rows))) == rows


def test_quotes_within_a_text_stay_and_spaces_around_a_quoted_cell_go(read):
    dataset = read("classify", "a.csv", 'label, text\ngood,"Great" he said\nbad, "loud, dirty" \n')
    assert pairs(dataset) == [('"Great" he said', "good"), ("loud, dirty", "bad")]


def test_a_row_that_is_merged_over_two_is_one_record(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for number, row in enumerate([("text", "label"), *REVIEWS]):
        for letter, value in zip("BC", row, strict=True):
            book.active[f"{letter}{2 * number + 1}"] = value
            book.active.merge_cells(f"{letter}{2 * number + 1}:{letter}{2 * number + 2}")
    book.save(content)
    dataset = read("classify", "a.xlsx", content.getvalue())
    assert (pairs(dataset), dataset.skipped) == (REVIEWS, {})


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.csv", (FILES / "merged-labels.xlsx").read_bytes(), "a workbook"),
        ("a.bin", (FILES / "reviews.parquet").read_bytes(), "parquet"),
        ("a.txt", b"%PDF-1.4\n1 0 obj", "pdf"),
        ("a.csv.gz", gzip.compress(delimited(REVIEWS).encode(), mtime=0), "gzip"),
        ("a.pkl", pickle.dumps(REVIEWS), r"\.pkl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_binary_format_is_named(read, name, content, kind):
    with pytest.raises(GlassformerError, match=f"is not text, but .*{kind}"):
        read("classify", name, content)


def test_a_few_chinese_characters_are_read_as_gbk(read):
    assert text_files.read_text(FILES / "two-characters-gbk.txt") == "你好\n"
    rows = [(text, {"good": "好评", "bad": "差评"}[label]) for text, label in REVIEWS]
    assert pairs(read("classify", "a.csv", delimited(rows).encode("gbk"))) == rows


def test_an_encoding_may_be_named(read, tmp_path):
    assert "Номер был чистый" in next(iter(open_file("classify", "other-encoding.csv", encoding="cp1251").records)).text
    assert [one.text for one in read("lm", "a.txt", "Да, да\n".encode("koi8-r"), encoding="KOI8-R").records] == [
        "Да, да\n"
    ]
    (targets := tmp_path / "b.txt").write_bytes("Нет".encode("cp1251"))
    assert pairs(read_dataset("translate", targets, Layout(encoding="cp1251"), targets)) == [("Нет", "Нет")]
    for name in ("klingon", "base64", "", 8):
        with pytest.raises(GlassformerError, match="is not an encoding"):
            open_file("classify", "reviews.parquet", encoding=name)


def test_the_notice_of_an_encoding_quotes_what_may_be_wrong(caplog):
    caplog.set_level(logging.INFO, "glassformer")
    open_file("classify", "other-encoding.csv")
    assert "Номер был чистый".encode("cp1251").decode("cp1252") in caplog.text


@pytest.mark.parametrize(
    ("encoding", "line"), [("utf-8", "“Fine”, he said — twice."), ("gbk", "话说天下大势，分久必合。")]
)
def test_a_bad_byte_is_refused_with_its_line_and_garbles_nothing(read, monkeypatch, encoding, line):
    content = f"{line}\n".encode(encoding) * 40
    content += b"\x81\xff\n" if encoding == "gbk" else b"\xe9\n"
    for sample in (1 << 20, 200):  # in the part that shows the encoding, and after it
        monkeypatch.setattr(text_files, "_SAMPLE_BYTES", sample)
        with pytest.raises(GlassformerError, match="line 41"):
            read("lm", "a.txt", content + f"{line}\n".encode(encoding))


def test_a_sheet_is_chosen_by_its_name_or_number_and_the_others_are_listed(read):
    assert list(open_file("classify", "hidden-sheet.xlsx").unused) == ["sheet old"]
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in {"Train": REVIEWS[:8], "测试": [*REVIEWS[8:], ("No verdict", "#DIV/0!")]}.items():
        for row in [("text", "label"), *rows]:
            (book[name] if name in book else book.create_sheet(name)).append(row)
    book.save(content)
    for sheet, expected in {None: REVIEWS[:8], "TRAIN": REVIEWS[:8], "测试": REVIEWS[8:], 2: REVIEWS[8:]}.items():
        assert pairs(read("classify", "a.xlsx", content.getvalue(), sheet=sheet)) == expected
    with pytest.raises(GlassformerError, match=r"no sheet 'test'.*'Train', '测试'"):
        read("classify", "a.xlsx", content.getvalue(), sheet="test")
    assert "--sheet does not apply" in read("classify", "a.csv", delimited(REVIEWS), sheet="Train").describe()


def test_a_first_row_with_a_label_is_no_header(read):
    rows = [(*row, "checked" if number else "odd") for number, row in enumerate(REVIEWS)]
    assert pairs(read("classify", "a.csv", delimited(rows), label_column=1)) == REVIEWS


def test_a_cover_sheet_is_not_taken_for_the_table(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Exported on Monday"])
    sheet = book.create_sheet("Reviews")
    for row in REVIEWS:
        sheet.append(row)
    book.save(content)
    with pytest.raises(GlassformerError, match=r"may be a cover.*--sheet.*'Reviews'"):
        read("lm", "a.xlsx", content.getvalue())


def annotated(text, *results, **more):
    annotations = [{"id": 7, "result": list(some), "lead_time": 1.5} for some in results]
    return {
        "id": 1,
        "data": {"review": text, "label": "imported"},
        "annotations": annotations,
        "predictions": [],
    } | more


def chose(label, control="mood"):
    return {"from_name": control, "to_name": "review", "type": "choices", "value": {"choices": [label]}}


TEXTS, LABELS = (list(column) for column in zip(*REVIEWS, strict=True))
CLASSIFIED = {
    "doccano.jsonl": json_lines({"id": n, "text": x, "label": [y], "Comments": []} for n, (x, y) in enumerate(REVIEWS)),
    "doccano-intents.jsonl": json_lines({"text": x, "cats": [y], "entities": [[0, 3, "A"]]} for x, y in REVIEWS),
    "fasttext.txt": "".join(f"__label__{y} {x}\n" for x, y in REVIEWS),
    "studio.json": json.dumps([annotated(x, [chose(y)], [chose(y)]) for x, y in REVIEWS]),
    "studio-short.json": json.dumps([{"text": x, "id": 9, "mood": y, "annotator": len(x) % 2} for x, y in REVIEWS]),
    "studio.csv": delimited([("annotator", "id", "mood", "text"), *((1, n, y, x) for n, (x, y) in enumerate(REVIEWS))]),
    "pandas-lists.csv": delimited([("text", "labels"), *((x, [y]) for x, y in REVIEWS)]),
    "pandas-columns.json": json.dumps({"text": dict(enumerate(TEXTS)), "label": dict(enumerate(LABELS))}),
    "pandas-index.json": json.dumps({n: {"text": x, "label": y} for n, (x, y) in enumerate(REVIEWS)}),
    "pandas-split.json": json.dumps({"columns": ["label", "text"], "index": [0], "data": [r[::-1] for r in REVIEWS]}),
    "nested-label.jsonl": json_lines({"text": x, "label": {"name": y}, "site": y[:1]} for x, y in REVIEWS),
    "tokens.jsonl": json_lines({"id": f"r{n}", "words": x.split(), "label": y} for n, (x, y) in enumerate(REVIEWS)),
    "long-ids.csv": delimited((f"{n:032x}" * 4, x, y) for n, (x, y) in enumerate(REVIEWS)),
}


@pytest.mark.parametrize("name", CLASSIFIED)
def test_every_export_of_labels_gives_the_same_records(read, name):
    dataset = read("classify", name, CLASSIFIED[name])
    assert (pairs(dataset), dataset.skipped) == (REVIEWS, {})


def test_label_studios_unfinished_and_disputed_tasks_are_pointed_out(read):
    cancelled, truth = annotated("Cancelled", [chose("bad")]), annotated("Settled", [chose("bad")], [chose("good")])
    cancelled["annotations"][0]["was_cancelled"] = truth["annotations"][1]["ground_truth"] = True
    tasks = [cancelled, annotated("Untouched"), truth, annotated("Disputed", [chose("bad")], [chose("good")])]
    dataset = read("classify", "a.json", json.dumps(tasks))
    assert pairs(dataset) == [("Settled", "good"), ("Disputed", "bad"), ("Disputed", "good")]
    assert dataset.skipped == {"no label": ["record 1", "record 2"]}
    assert dataset.remarks == ["texts that come with different labels: 1, such as 'Disputed'"]
    two = json.dumps([annotated(x, [chose(y), chose(y.upper()[0], "grade")]) for x, y in REVIEWS])
    with pytest.raises(GlassformerError, match=r"annotations\.mood.* or .*annotations\.grade"):
        read("classify", "a.json", two)
    assert pairs(read("classify", "a.json", two, label_column="mood")) == REVIEWS


@pytest.mark.parametrize("task", ["translate", "chat"])
def test_each_target_that_an_annotator_wrote_is_a_record(read, task):
    wrote = {"from_name": "english", "type": "textarea", "value": {"text": ["Hello there", "Hi"]}}
    for rows in ([{"id": 1, "text": "你好", "label": ["Hello there", "Hi"]}], [annotated("你好", [wrote])]):
        if "data" in rows[0]:
            del rows[0]["data"]["label"]
        records = read(task, "a.json", json.dumps(rows)).records
        found = [(one.text, one.answer or one.messages[1]["content"]) for one in records]
        assert found == [("你好", "Hello there"), ("你好", "Hi")]


SENTENCE = " 😀 Anna left Rome"
SPANS = [{"start": 4, "end": 8, "text": "Anna", "labels": ["PER"]}, {"start": 14, "end": 18, "labels": ["LOC"]}]
MARKED = {
    "doccano.jsonl": json_lines(
        [{"text": SENTENCE, "label": [[4, 8, "PER"], [14, 18, "LOC"]]}, {"text": "No", "label": []}]
    ),
    "characters.jsonl": json_lines(
        [
            {"data": SENTENCE, "label": "news", "spans": [[3.0, 7, "PER "], ["13", 17, "LOC"]]},
            {"data": "No", "spans": []},
        ]
    ),
    "studio.json": json.dumps(
        [
            annotated(SENTENCE, [*({"from_name": "ner", "type": "labels", "value": x} for x in SPANS), chose("a")]),
            annotated("No", []),
        ]
    ).replace(', "label": "imported"', ""),
    "studio-short.json": json.dumps([{"text": SENTENCE, "ner": SPANS}, {"text": "No", "annotation_id": 2}]),
    "studio.csv": delimited([("annotation_id", "label", "text"), (1, json.dumps(SPANS), SENTENCE), (2, "", "No")]),
    "studio.conll": "-DOCSTART- -X- O\nAnna -X- _ B-PER\nleft -X- _ O\nRome -X- _ B-LOC\n\nNo -X- _ O\n",
    "pandas.csv": delimited([("tokens", "tags"), (["Anna", "Rome"], ["B-PER", "B-LOC"]), (["No"], ["O"])]),
    "both.jsonl": json_lines(
        [
            {"text": "?", "tokens": ["Anna", "Rome"], "ner_tags": ["B-PER", "B-LOC"]},
            {"tokens": ["No"], "ner_tags": ["O"]},
        ]
    ),
}


@pytest.mark.parametrize("name", MARKED)
def test_every_export_of_entities_gives_the_same_names(read, name):
    dataset = read("entities", name, MARKED[name])
    assert (entities(dataset), dataset.skipped) == ([[("Anna", "PER"), ("Rome", "LOC")], []], {})


@pytest.mark.parametrize(
    ("task", "rows", "message"),
    [
        ("classify", [{"text": x, "label": [], "split": y} for x, y in REVIEWS], "label belongs in"),
        ("classify", [{"text": x, "label": None, "category": y} for x, y in REVIEWS], "label belongs in"),
        ("classify", [{"text": x, "split": y} for x, y in REVIEWS], "No column looks like the label"),
        ("classify", [{"text": "", "note": x, "label": y} for x, y in REVIEWS], "text belongs in"),
        ("classify", [{"key": f"doc-{n * 7 % 12}", "label": y} for n, y in enumerate(LABELS)], "looks like the text"),
        ("lm", [{"title": x, "paragraphs": [{"context": x, "qas": []}]} for x in TEXTS], "records of its own"),
        ("lm", [{"id": n, "label": y} for n, y in enumerate(LABELS)], "looks like the text"),
        ("lm", [{"id": "first"}, {"id": "second"}], "looks like the text"),
        ("translate", [{"n": n, "english": x} for n, x in enumerate(TEXTS)], "looks like the source"),
        ("translate", [{"source": x, "target": "", "note": x} for x in TEXTS], "target belongs in"),
        ("chat", [{"question": x, "answer": x, "source": "web"} for x in TEXTS], "source could be"),
        ("entities", [{"tokens": ["a", "b"], "ner_tags": [0, 5]}], "lack a tag each, such as B-PER"),
        ("entities", [{"text": "ab", "label": [[0, 1, "A"]], "spans": [[1, 2, "B"]]}], "label could be"),
    ],
)
def test_no_other_column_stands_in(read, task, rows, message):
    with pytest.raises(GlassformerError, match=message):
        read(task, "a.jsonl", json_lines(rows))


def test_id_may_be_indonesian_and_an_instruction_may_be_empty(read):
    row = {"translation": {"en": "Good morning", "id": "Selamat pagi"}}
    assert pairs(read("translate", "a.jsonl", json.dumps(row))) == [("Good morning", "Selamat pagi")]
    row = {"instruction": "", "input": "Good morning", "output": "早"}
    assert pairs(read("translate", "a.jsonl", json.dumps(row))) == [("Good morning", "早")]


def test_a_validation_file_with_an_empty_column_takes_no_other(read, tmp_path):
    rows = [("words", "verdict", "site"), *((x, y, y[0]) for x, y in REVIEWS)]
    facts = read("classify", "a.csv", delimited(rows), label_column="verdict").facts("classify")
    (valid := tmp_path / "b.csv").write_text(delimited([rows[0], *((x, "", z) for x, _, z in rows[1:])]))
    with pytest.raises(GlassformerError, match="label belongs in"):
        read_alike("classify", valid, Layout(), facts)


def test_a_label_that_may_mean_none_is_kept_and_pointed_out(read):
    dataset = read("classify", "a.csv", delimited([("text", "label"), *REVIEWS, ("Hm", "None"), ("So", "nan")]))
    assert dataset.facts("classify")["labels"] == {"bad": 6, "good": 6, "None": 1}
    assert "may mean no label: 1, such as 'None'" in dataset.describe()


def test_keys_around_records_twice_in_one_or_late_in_a_corpus_are_listed(read):
    records = [{"text": x, "label": y} for x, y in REVIEWS]
    assert list(read("classify", "a.json", json.dumps({"train": records, "test": records[:2]})).unused) == ["test"]
    assert list(read("lm", "a.jsonl", '{"text": "a b", "text": "c d", "Text": "e"}').unused) == ["text (1)", "text (2)"]
    assert list(read("lm", "a.jsonl", json_lines([{"text": "a"}] * 1500 + [{"text": "b", "late": 1}])).unused) == [
        "late"
    ]


NAMES = "text label id source target input output instruction messages tokens entities system split x y z"
VALUES = [None, "", 7, "NaN", "good", "Two words", [], ["one"], ["a b", "c"], ["O"], [[0, 1, "A"]], {"k": "v w"}]
VALUES += [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]]


@settings(max_examples=600)
@given(
    task=st.sampled_from(["lm", "translate", "classify", "entities", "chat"]),
    columns=st.dictionaries(st.sampled_from(NAMES.split()), st.lists(st.sampled_from(VALUES), min_size=1, max_size=2)),
    usual=st.sampled_from([{"text": "Some words", "label": "good"}, {"input": "A b", "output": "C d"}]),
    as_json=st.booleans(),
)
def test_each_column_is_used_or_reported(tmp_path_factory, task, columns, usual, as_json):
    """A column is in use if the records change when its values do."""
    if task == "entities":
        usual = {"text": "Some words", "label": [[0, 4, "A"]]}
    rows = [usual | {name: values[n % len(values)] for name, values in columns.items()} for n in range(4)]
    path = tmp_path_factory.getbasetemp() / ("table.jsonl" if as_json else "table.csv")

    def outcome(rows):
        if as_json:
            path.write_text(json_lines(rows))
        else:
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        try:
            dataset = read_dataset(task, path, Layout(header=None if as_json else True))
        except GlassformerError:
            return None, None
        return dataset, list(dataset.records)

    dataset, records = outcome(rows)
    for name in rows[0] if dataset else ():
        is_named = any(f"'{name}{end}" in dataset.describe() for end in "'.")
        holds_text = any(row[name] not in (None, "", "NaN", []) for row in rows)
        if holds_text and not is_named:
            other, others = outcome([row | {name: "Something else"} for row in rows])
            assert others != records or other.skipped != dataset.skipped, name
        if name in dataset.unused and name not in ("messages", "entities", "tokens"):
            without = [{key: value for key, value in row.items() if key != name} for row in rows]
            assert outcome(without)[1] in (records, None), name


def test_a_comma_at_the_end_of_a_verse_makes_no_column(run, tmp_path):
    verses = ["Roses are red,", "Violets are blue,", "Sugar is sweet,", "And so are you."]
    (file := tmp_path / "poem.txt").write_text("\n".join(verses), encoding="utf-8")
    assert len(json.loads(run("embed", "--file", file, "-m", "reader", "--json").out)) == 4
