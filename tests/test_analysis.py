"""What `evaluate` tells of a model's mistakes."""

import json

import pytest
from seqeval.metrics import classification_report as entity_report
from sklearn.metrics import classification_report, confusion_matrix

import glassformer as gf
from support.texts import CORPUS
from support.training_files import write_file


def test_classes_confusion_baseline_and_mistakes(tiny, run, tmp_path):
    names, words = ["a", "b", "c"], sorted({word for text in CORPUS for word in text.split() if word.isalpha()})
    model = gf.load(folder := tiny.build("gpt2", "ForSequenceClassification", id2label=dict(enumerate(names))))
    right, best = [names[len(word) % 3] for word in words], [one[0] for one in model.classify(words)]
    (file := tmp_path / "a.tsv").write_text(
        "text\tlabel\n" + "".join(map("{}\t{}\n".format, words, right)), encoding="utf-8"
    )
    found, given = gf.evaluate(model, file, output=tmp_path / "wrong.jsonl"), [one.label for one in best]
    assert len(set(given)) > 1

    report = classification_report(right, given, output_dict=True, zero_division=0)
    for name in names:
        expected = [100 * report[name][key] for key in ("precision", "recall", "f1-score")]
        assert list(found["classes"][name].values()) == pytest.approx([*expected, report[name]["support"]])
    assert [[found["confusion"][row].get(column, 0) for column in names] for row in names] == confusion_matrix(
        right, given
    ).tolist()
    assert found["baseline"] == pytest.approx(100 * max(map(right.count, names)) / len(right))

    rows = [json.loads(line) for line in (tmp_path / "wrong.jsonl").read_text(encoding="utf-8").splitlines()]
    wrong = sorted((at for at in range(len(words)) if given[at] != right[at]), key=lambda at: -best[at].score)
    assert [(row["text"], row["place"], row["expected"], row["predicted"]) for row in rows] == [
        (words[at], f"line {at + 2}", right[at], given[at]) for at in wrong
    ]
    assert "predicted →" in run("evaluate", file, "-m", folder).out
    assert (
        "never written over"
        in run("evaluate", tmp_path / "wrong.jsonl", "-m", folder, "-o", tmp_path / "wrong.jsonl").err
    )


def test_each_kind_of_entity_is_scored_as_in_seqeval(tmp_path):
    file = write_file("entities", tmp_path, records=60)
    model = gf.train("entities", file, tmp_path / "model", steps=12, spec={"width": 16}, progress=False)
    mistagged = file.read_text(encoding="utf-8").replace("李 B-PER\n华 I-PER", "李 B-LOC\n华 I-LOC")
    file.write_text(mistagged.replace("海 I-LOC", "海 O"), encoding="utf-8")
    sentences = [
        [line.split() for line in block.splitlines()]
        for block in file.read_text(encoding="utf-8").strip().split("\n\n")
    ]
    given = []
    for sentence in sentences:
        given.append(["O"] * len(sentence))
        for one in model.entities("".join(character for character, _ in sentence)):
            given[-1][one.start : one.end] = [f"B-{one.label}", *[f"I-{one.label}"] * (one.end - one.start - 1)]
    report = entity_report([[tag for _, tag in one] for one in sentences], given, output_dict=True, zero_division=0)
    found = gf.evaluate(model, file, output=tmp_path / "wrong.jsonl")
    assert 0 < found["f1"] < 100
    for kind in ("PER", "LOC"):
        expected = [100 * report[kind][key] for key in ("precision", "recall", "f1-score")]
        assert list(found["classes"][kind].values()) == pytest.approx([*expected, report[kind]["support"]])
    wrong = sum(count for right, row in found["confusion"].items() for ours, count in row.items() if right != ours)
    assert len((tmp_path / "wrong.jsonl").read_bytes().splitlines()) == wrong


@pytest.mark.parametrize(("rate", "is_warned"), [(1e-30, True), (None, False)])
def test_a_model_that_does_no_better_than_the_commonest_label_is_pointed_out(tmp_path, caplog, rate, is_warned):
    file = write_file("classify", tmp_path)
    model = gf.train(
        "classify", file, tmp_path / "model", steps=25, spec={"width": 16}, learning_rate=rate, progress=False
    )
    gf.evaluate(model, file)
    assert caplog.text.count("does no better") == 2 * is_warned
