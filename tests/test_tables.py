"""Table in, table out."""

import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassformer as gf
from glassformer.cli.tables import Input, Job
from glassformer.data.csv_files import text_rows
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.data.text_files import TextFile
from glassformer.errors import log
from glassformer.tasks.lists import noting
from support.data_files import delimited, json_lines, rows_of
from support.tiny import edit_json

FILES = Path(__file__).with_name("misread")
ROWS = [
    ["id", "评论", "label"],
    ["007", " the cat, sat ", "good"],
    ["2", 'a "dog"\nran', "bad"],
    ["3", "我把苹果放在桌子上，它很圆，房间也很干净", "good"],
]


@pytest.fixture(scope="module")
def labeller(tiny):
    return tiny.build("bert", "ForSequenceClassification", max_position_embeddings=32, id2label={0: "no", 1: "yes"})


@pytest.fixture
def answer(run, labeller, tmp_path):
    """The rows that come back, and what was said."""

    def through(name, content, out="out.csv", *flags, verb="classify", model=labeller):
        path = tmp_path / name
        if isinstance(content, list):
            book = openpyxl.Workbook()
            for row in content:
                book.active.append(row)
            book.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        outcome = run(verb, "--file", path, "-m", model, "-o", tmp_path / out, *flags)
        return rows_of(tmp_path / out) if outcome.status == 0 else None, outcome.err

    return through


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.jsonl"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", delimited(ROWS).encode("gbk")),
        ("a.csv", "sep=;\n" + delimited(ROWS, delimiter=";")),
        ("a.txt", delimited(ROWS, delimiter="\t").encode("utf-16")),
        ("a.xlsx", ROWS),
        ("a.jsonl", json_lines(dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:])),
    ],
    ids=["gbk", "semicolons", "utf-16", "xlsx", "jsonl"],
)
def test_rows_come_back_unchanged_with_their_answers(answer, labeller, name, content, out):
    rows, said = answer(name, content, out)
    rows = [list(rows[0]), *(list(row.values()) for row in rows)] if out.endswith("jsonl") else rows
    expected = [one[0] for one in gf.load(labeller).classify([row[1].strip() for row in ROWS[1:]])]
    assert [row[:3] for row in rows] == ROWS
    assert rows[0][3:] == ["predicted", "score", "note"]
    assert [(row[3], float(row[4])) for row in rows[1:]] == [(one.label, round(one.score, 4)) for one in expected]
    assert "Answered 3 of 3 rows" in said


def test_a_row_that_cannot_be_answered_gets_a_note_and_the_rest_go_on(answer):
    body = [["1", "a"], ["2", ""], [], ["3", "a " * 99], ["4", "\u200b"], ["5", "a", "b"], *[["6", "b"]] * 20]
    rows, said = answer("a.csv", delimited([["Our reviews"], ["score", "text"], *body]))
    assert rows[:2] == [["Our reviews", *[""] * 5], ["score", "text", "", "predicted", "score 2", "note"]]
    assert [row[:2] for row in rows[2:]] == [(row or ["", ""])[:2] for row in body]
    assert [(bool(row[3]), row[5][:25]) for row in rows[2:9]] == [
        (True, ""),
        (False, "no text"),
        (False, ""),
        (True, "read in windows of 32 tok"),
        (False, "The text is empty once th"),
        (False, "more than 2 cells"),
        (True, ""),
    ]
    assert rows[7][2] == "b"
    assert "22 of 25 rows" in said
    assert "1 read in windows" in said
    assert (
        "too long" in answer("a.csv", delimited([["text"], ["a"], ["a " * 99]]), "out.csv", "--long", "refuse")[0][2][3]
    )


def test_text_stays_text(answer, tmp_path):
    texts = ["=1+1", "@SUM(1)", "-2+cmd|' /C calc'!A0", "<r><t>a</t></r>", "http://a.b", "a_x0041_"]
    content = delimited([["text", "n"], *([text, "-1.5"] for text in texts)])
    answer("a.csv", content, "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert [row["text"] for row in answer("b.xlsx", (tmp_path / "out.xlsx").read_bytes(), "out.jsonl")[0]] == texts
    rows, said = answer("a.csv", content)
    assert [row[:2] for row in rows[1:]] == [["'" * (at < 3) + text, "-1.5"] for at, text in enumerate(texts)]
    assert "3 cells begin with" in said
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_sheets_values_and_jsons_keys_keep_their_kinds(answer):
    row = ["a cat", 3, 2.5, True, datetime.datetime(2024, 5, 6, 7, 8), None, "0012"]
    assert answer("a.xlsx", [["text", *"abcdef"], row], "out.xlsx")[0][1][:7] == row
    records = [{"Text": "a", "Meta": {"Id": 10**20}, "x": None}, {"Other": [1.0], "Text": "b"}, {}]
    rows, _ = answer("a.json", json.dumps(records), "out.jsonl")
    assert [{key: row[key] for key in row if key not in ("predicted", "score", "note")} for row in rows] == records
    assert [row["note"] for row in rows] == [None, None, "no text"]
    assert answer("a.json", json.dumps(records), "out.xlsx")[0][1][1] == '{"Id": 100000000000000000000}'


@pytest.mark.parametrize(("name", "head"), [("a.txt", ""), ("a.csv", "text\n")])
def test_commas_in_plain_lines_part_no_cells(answer, name, head):
    lines = ["good, I think", "bad, they say", "fine, at last"]
    assert [row[0] for row in answer(name, head + "\n".join(lines))[0]] == ["text", *lines]


def test_a_valid_csv_file_of_one_column_keeps_its_quoted_cells(answer):
    rows = [["review"], ["Great, works well"], ["Nice"], ["Bad.\nBroke"], ['It is "ok"']]
    assert [row[:1] for row in answer("a.csv", delimited(rows))[0]] == rows


@pytest.mark.parametrize("flags", [(), ("--text-column", "0")])
def test_no_plain_line_is_taken_for_a_header_or_cut(answer, flags):
    lines = ["I tried to call, email, text, and gave up", "bad, broke", "ok, but\tweak", "Comment", "fine, really"]
    assert [row["text"] for row in answer("a.txt", "\n".join(lines), "out.jsonl", *flags)[0]] == lines


def test_a_text_with_an_unquoted_comma_is_not_answered_by_its_half(answer):
    rows, _ = answer("a.csv", "id,text\n1,good\n2,bad, very\n3,awful, truly\n4,nice, ok\n", "out.jsonl")
    assert [row["note"] for row in rows] == [None, *["more than 2 cells"] * 3]


def test_a_source_is_translated_and_not_its_longer_target(answer):
    content = "source,target\n我爱北京,I do love the city of Beijing very much\n"
    assert answer("a.csv", content, verb="translate", model="translator")[0][1][2] == "I love Beijing."


def test_two_columns_are_read_as_a_pair(answer, labeller, tmp_path):
    expected = round(gf.load(labeller).classify(gf.Pair("a cat", "a dog"))[0].score, 4)
    content = "premise,hypothesis\na cat,a dog\n"
    assert "could be" in answer("a.csv", content)[1]
    edit_json(shutil.copytree(labeller, tmp_path / "pairs") / "config.json", takes_pairs=True)
    assert answer("a.csv", content, "out.jsonl", model=tmp_path / "pairs")[0][0]["score"] == expected
    flags = ("--text-column", "q", "--second-column", "p")
    assert answer("a.csv", "p,q\na dog,a cat\n", "out.jsonl", *flags)[0][0]["score"] == expected


def test_the_other_verbs(answer, tiny):
    texts, tagger = (
        ["我爱北京", "床前明月"],
        tiny.build("bert", "ForTokenClassification", id2label={0: "S-A", 1: "S-B"}),
    )

    def column(verb, model, name):
        return [
            row[name] for row in answer("a.csv", "\n".join(["text", *texts]), "out.jsonl", verb=verb, model=model)[0]
        ]

    assert column("translate", "translator", "translation") == gf.load("translator").generate(texts)
    assert column("generate", "poet", "continuation") == gf.load("poet").generate(texts)
    assert column("embed", "reader", "vector")[1] == pytest.approx(gf.load("reader").embed(texts[1]).tolist(), abs=1e-5)
    found = gf.load(tagger).entities(texts[0])
    assert [(one["start"], one["label"]) for one in column("entities", tagger, "entities")[0]] == [
        (one.start, one.label) for one in found
    ]
    assert column("entities", tagger, "A")[0] == "; ".join(one.text for one in found if one.label == "A")


def test_mistakes_lose_nothing(answer, tmp_path, monkeypatch):
    content = delimited(ROWS)
    assert "never written over" in answer("a.csv", content, "a.csv")[1]
    assert (tmp_path / "a.csv").read_bytes() == content.encode()
    earlier, _ = answer("a.csv", content)
    assert "cannot classify" in answer("a.csv", content, model="poet")[1]
    assert "No row could be answered" in answer("a.csv", "text\n\u200b\n")[1]
    assert "should end in" in answer("a.csv", content, "out.doc")[1]
    assert "32,767" in answer("a.csv", "text\n" + "a" * 40_000, "out.xlsx")[1]

    def interrupted(self, texts, **options):
        if texts:
            raise KeyboardInterrupt
        return []

    monkeypatch.setattr(gf.Model, "classify", interrupted)
    assert answer("a.csv", content)[0] is None
    assert rows_of(tmp_path / "out.csv") == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "out.csv"]


def test_with_no_output_a_table_is_printed(run, answer, labeller, tmp_path):
    records, _ = answer("a.xlsx", ROWS, "out.jsonl")
    (tmp_path / "a.csv").write_text(delimited(ROWS), encoding="utf-8", newline="")
    for file in (tmp_path / "a.xlsx", tmp_path / "a.csv", "-"):
        command, stdin = ("classify", "--file", file, "-m", labeller), delimited(ROWS, delimiter="\t").encode()
        assert [*map(json.loads, run(*command, "--json", stdin=stdin).out.splitlines())] == records
        assert len(run(*command, stdin=stdin).out.splitlines()) == 4


@pytest.mark.parametrize(
    "lines",
    [
        ["No, thanks", "Yes, I do.", "Yes, he is.", "No, she is not."],
        ["房间不错,很干净"] * 4,
        ["\tIndented", "\tparagraphs"],
        ["Text", "In 2020, we left"],
    ],
)
def test_with_no_output_each_line_of_prose_is_a_text(tmp_path, lines):
    (path := tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    assert Input(path).table(None) is None
    assert Input(path).texts(None) == [line.strip() for line in lines]


def test_a_verb_that_writes_no_table_reads_its_texts(run, tmp_path):
    (path := tmp_path / "a.csv").write_bytes("id,text\n1,Да\n2,\n3,北京\n".encode("euc-jp"))
    outcome = run("search", "北京", "--file", path, "-m", "reader", "--encoding", "euc-jp", "--json")
    assert [one["text"] for one in json.loads(outcome.out)] == ["北京", "Да"]
    assert "1 with no text (first at line 3)" in outcome.err


@pytest.mark.parametrize("name", ["no-header-labels.csv", "merged-labels.xlsx", "reviews.parquet", "survey.ods"])
def test_the_texts_that_are_answered_are_those_that_are_learned(name):
    learned = read_dataset("classify", FILES / name, Layout()).records
    assert Input(FILES / name).texts(None) == [record.text for record in learned]


def test_a_space_after_each_comma_hides_no_column(answer):
    rows, _ = answer("a.csv", (FILES / "space-after-comma.csv").read_bytes(), "out.jsonl")
    assert [[*row][:3] for row in rows] == [["Ticket", "Customer", "What they said"]] * 3


@pytest.mark.parametrize(
    "content",
    [
        (FILES / "two-text-columns.csv").read_bytes(),
        "guest said,we said\ntoo loud,We are sorry to hear of the noise\nnice bed,Thank you for your kind words",
    ],
    ids=["chinese", "english"],
)
def test_the_longer_of_two_texts_is_not_taken_for_the_text(answer, content):
    rows, said = answer("a.csv", content)
    assert (rows, "--text-column" in said) == (None, True)


def test_a_number_of_more_than_15_digits_goes_into_a_sheet_as_text(answer):
    numbers = [999_999_999_999_999, 1_234_567_890_123_456, -(10**18) - 1, 0.25]
    rows, _ = answer("a.jsonl", json_lines({"id": number, "text": "a"} for number in numbers), "out.xlsx")
    assert [row[0] for row in rows[1:]] == [numbers[0], "1234567890123456", "-1000000000000000001", 0.25]


def answered_by(job, folder, texts, out):
    (folder / "a.csv").write_text("\n".join(["text", *texts]), encoding="utf-8")
    source = Input(folder / "a.csv", folder / out)
    (table := source.table(None)).choose()
    source.answer(table, job, as_json=False)
    return rows_of(folder / out)[1:]


def test_an_answer_that_no_cell_holds_costs_only_that_cell(tmp_path):
    job = Job(["first", "all"], lambda texts: [[text[0], text * 20_000] for text in texts])
    short, long = answered_by(job, tmp_path, ["a", "😀"], "out.xlsx")
    assert short == ["a", "a", "a" * 20_000, None]
    assert (long[:3], "'all' left out" in long[3]) == (["😀", "😀", None], True)


def test_a_row_keeps_each_of_its_notes(tmp_path):
    def noted(texts):
        for note in ("cut", "unknown", "cut"):
            log.warning("Notice", extra=noting([text for text in texts if note in text], note))
        return [["x"]] * len(texts)

    rows = answered_by(Job(["answer"], noted), tmp_path, ["cut unknown", "cut", "fine"], "out.csv")
    assert [row[2] for row in rows] == ["cut; unknown", "cut", ""]


def test_long_rows_pass_fewer_at_a_time(tmp_path):
    sizes = []
    job = Job(["answer"], lambda texts: sizes.append(len(texts)) or [["x"]] * len(texts))
    assert len(answered_by(job, tmp_path, [f"{n} " + "a" * 30_000 for n in range(40)], "out.csv")) == 40
    assert max(sizes) < 10


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.text('a ,\t"\n猫', max_size=5), min_size=2, max_size=2), min_size=1, max_size=9),
    st.sampled_from(",\t"),
)
def test_cells_are_read_as_the_csv_module_wrote_them(tmp_path, rows, separator):
    # Lines that hold the separator within a cell may rightly be taken for swallowed rows.
    rows = [[cell.replace(separator, "") if "\n" in "".join(row) else cell for cell in row] for row in rows]
    rows = [["text", "n"], ["two\nlines", "1"], *rows]
    text = delimited(rows, delimiter=separator, lineterminator="\n")
    (path := tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert [row.values for row in text_rows(TextFile(path), separator, text)] == rows
