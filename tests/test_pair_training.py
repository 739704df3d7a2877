"""Learning from two texts at a time: their label, their vectors, and an answer."""

import json
import random

import pytest
import torch
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses

import glassformer as gf
from glassformer import GlassformerError
from glassformer.data.records import Record
from glassformer.nn.taps import NO_TAPS
from glassformer.training.loop.examples import Batch
from glassformer.training.objectives import Answer, Embed
from glassformer.training.objectives.answer import overlap
from support.compare import largest_gap, pair_gap
from support.data_files import delimited, json_lines
from support.texts import ENGLISH
from support.tiny import Oracle
from support.training_files import NUMBERS, write_file

PASSAGE = " 北京很大，北京很美。"
QUESTION = {
    "id": 1,
    "question": "哪里很美？",
    "answers": [{"text": "北京", "answer_start": 6}, {"text": "北京很美", "answer_start": 6}],
}
FLAT = {"question": "哪里很美？", "context": PASSAGE, "answers": {"text": ["北京", "北京很美"], "answer_start": [5, 5]}}


def train(task, file, out, **options):
    return gf.train(task, file, out, **{"steps": 60, "spec": {"width": 32}, "progress": False} | options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.json",
            json.dumps(
                {"version": 1, "data": [{"title": "a", "paragraphs": [{"context": PASSAGE, "qas": [QUESTION]}]}]}
            ),
        ),
        ("a.jsonl", json_lines([FLAT])),
        ("a.jsonl", json_lines([QUESTION | {"context": PASSAGE}])),
        ("a.csv", delimited([FLAT, FLAT.values()])),
    ],
)
def test_questions_are_read_in_each_layout(read, name, content):
    expected = Record("哪里很美？", "北京", ((6, 8, ""),), second=PASSAGE, references=("北京", "北京很美"))
    assert read("answer", name, content).records == [expected]
    assert read("embed", name, content).records == [Record("哪里很美？", second=PASSAGE.strip())]


def test_a_question_with_no_answer_in_its_passage_is_counted(read):
    dataset = read("answer", "a.csv", "问题,文章,答案\n几个？,有3个。,3\n几个？,有三个。,3\n几个？,有三个。,\n")
    assert [one.spans for one in dataset.records] == [((1, 2, ""),)]
    assert dataset.skipped == {"an answer that is not in the passage": ["line 3"], "no answer": ["line 4"]}


def test_pairs_and_their_scores_are_found(read):
    rows = [[f"{n} is the first text", f"{n} is its partner", str(n % 2)] for n in range(24)]
    for header in ([], [["sentence1", "sentence2", "label"]], [["句子1", "句子2", "标签"]]):
        content = delimited(header + rows, delimiter="\t")
        assert read("classify", "a.tsv", content).records == [Record(a, label, second=b) for a, b, label in rows]
        assert read("embed", "a.tsv", content).records == [
            Record(a, second=b, score=int(label)) for a, b, label in rows
        ]
    assert read("classify", "a.tsv", content, text_column=0).records[0].second == ""
    assert read("embed", "a.csv", delimited(row[:2] for row in rows)).records[0].score is None
    named = delimited([a, b, ("no", "yes")[int(label)]] for a, b, label in rows)
    with pytest.raises(GlassformerError, match="'no', which is no number"):
        read("embed", "a.csv", named)
    assert [one.score for one in read("embed", "a.csv", named, label_map={"no": 0, "yes": 1}).records[:2]] == [0, 1]


def test_a_classifier_learns_which_text_holds_a_word(tmp_path):
    draw, rows = random.Random(0), [["text_a", "text_b", "label"]]
    for number in range(400):
        texts = [draw.choices(list(NUMBERS), k=draw.randint(1, 5)) for _ in "ab"]
        texts[number % 2].insert(draw.randint(0, 1), "猫")
        rows.append([*map("".join, texts), ("first", "second")[number % 2]])
    (file := tmp_path / "a.csv").write_text(delimited(rows), encoding="utf-8")
    model = train("classify", file, tmp_path / "model")
    assert gf.evaluate(model, file)["accuracy"] > 95
    assert pair_gap(model, Oracle.open(tmp_path / "model"), [gf.Pair("一猫", "二三")]) < 1e-4
    with pytest.raises(GlassformerError, match="compare two texts"):
        model.classify("猫")


def test_bart_learns_labels_and_t5_is_refused(tiny, tmp_path):
    file = write_file("classify", tmp_path)
    model = gf.train("classify", file, tmp_path / "model", from_model=tiny.usual("bart"), steps=60, progress=False)
    assert gf.evaluate(model, file)["accuracy"] > 90
    assert pair_gap(model, Oracle.open(tmp_path / "model"), [gf.Pair("一", "二")]) < 1e-4
    with pytest.raises(GlassformerError, match="cannot learn classify"):
        gf.train("classify", file, tmp_path / "other", from_model=tiny.usual("t5"), steps=1)


@pytest.mark.parametrize("is_scored", [True, False])
def test_the_losses_are_those_of_sentence_transformers(tiny, is_scored):
    model, theirs = gf.load(folder := tiny.build("bert", "Model")), SentenceTransformer(str(folder)).eval()
    first, second, scores = ENGLISH[:3], ENGLISH[3:6], [2.0, 0.5, 2.0]
    records = [
        Record(a, second=b, score=score if is_scored else None)
        for a, b, score in zip(first, second, scores, strict=True)
    ]
    objective = Embed(model.checkpoint, 512)
    ours = objective.own_loss()(model.network, Batch.of(list(objective.examples(records)), "cpu"), NO_TAPS) / 3
    loss = (losses.CoSENTLoss if is_scored else losses.MultipleNegativesRankingLoss)(theirs)
    expected = loss([theirs.preprocess(first), theirs.preprocess(second)], torch.tensor(scores)).item()
    assert (ours.item(), objective.scores(model, records)["loss"]) == pytest.approx((expected, expected), abs=1e-4)


def test_embed_learns_scores_and_sentence_transformers_loads_it(tmp_path):
    model = train("embed", write_file("embed", tmp_path), tmp_path / "model")
    test = write_file("embed", tmp_path, seed=1)
    first, second, scores = zip(
        *(line.split("\t") for line in test.read_text(encoding="utf-8").splitlines()), strict=True
    )
    cosines = torch.cosine_similarity(model.embed(first), model.embed(second))
    assert gf.evaluate(model, test)["spearman"] == pytest.approx(
        100 * spearmanr(cosines, [*map(float, scores)])[0], abs=0.2
    )
    assert gf.evaluate(model, test)["spearman"] > 80
    assert largest_gap(SentenceTransformer(str(tmp_path / "model")).encode(list(first)), model.embed(first)) < 1e-4


def test_embed_learns_from_pairs_with_no_scores(tiny, tmp_path):
    (file := tmp_path / "a.csv").write_text(
        delimited([["query", "passage"], *[*zip("abcdef", "uvwxyz", strict=True)] * 9]), encoding="utf-8"
    )
    assert gf.evaluate(tiny.usual("mpnet"), file, task="embed")["recall"] < 70
    model = gf.train("embed", file, tmp_path / "model", from_model=tiny.usual("mpnet"), steps=40, progress=False)
    assert gf.evaluate(model, file)["recall"] == 100
    assert largest_gap(SentenceTransformer(str(tmp_path / "model")).encode("a b"), model.embed("a b")) < 1e-4


def test_answer_learns_in_windows_and_transformers_loads_it(tmp_path):
    model = train("answer", write_file("answer", tmp_path), tmp_path / "model", steps=150, length=24)
    assert gf.evaluate(model, write_file("answer", tmp_path, records=50, seed=1))["exact"] > 90
    assert model.answer("谁去了？", "一二三四五六" * 9 + "月王小二去了北京。")[0].text == "王小二"
    assert pair_gap(model, Oracle.open(tmp_path / "model"), [gf.Pair("谁去了？", "小明去了北京。")]) < 1e-4


def test_a_window_is_asked_for_the_answer_only_if_it_holds_all_of_it(tiny):
    model, passage = gf.load(tiny.build("bert", "ForQuestionAnswering")), " ".join("abcdefghijklmnopqrstuvwxyz")
    records = [Record(str(n), "m n o", ((24, 29, ""),), second=passage) for n in range(9)]
    marked = set()
    for one in Answer(model.checkpoint, 14).examples(records):
        labels = model.tokenize(gf.Tokens(one.ids)).labels
        marked.add("".join(labels[one.answers[0] : one.answers[1] + 1]))
        assert one.answers.any() or not {*"mno"} & {*labels}
    assert marked == {"mno", "[CLS]"}


def test_overlap_is_squads():
    assert [
        overlap("The Denver Broncos!", "denver broncos"),
        overlap("a b c", "b d"),
        overlap("《北京》市", "北京"),
    ] == [1, 0.5, 0.8]
