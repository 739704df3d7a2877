"""One label, several or a score: which a file holds, and training for the last two."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import accuracy_score, f1_score

import glassformer as gf
from glassformer.data.layout import Layout
from glassformer.data.problems import settled
from glassformer.training.loop.update import Stepper
from glassformer.training.options import Options
from support.data_files import delimited, json_lines

FILES = Path(__file__).with_name("misread")
QUICK = {"progress": False, "precision": "fp32", "device": "cpu"}
TAGS = [["price"], ["staff"], ["staff", "price"], ["food", "price", "staff"], ["food"], ["price", "food"]] * 2
TEXTS = [f"The hotel on visit number {n}" for n in range(300)]


@pytest.fixture
def labelled(read):
    def read_labels(labels, name="label", problem=None, **layout):
        content = delimited([("text", name), *zip(TEXTS, labels, strict=False)])
        return settled(read("classify", "a.csv", content, **layout), problem)

    return read_labels


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("several-labels.csv", {"problem": "multi-label", "records": 60, "skipped": 0, "labels": 4}),
        ("decimal-scores.csv", {"problem": "regression", "records": 60, "skipped": 0, "labels": 0}),
        ("no-agreement-label.jsonl", {"problem": "single-label", "records": 36, "skipped": 1, "labels": 3}),
        ("repeated-pairs.tsv", {"problem": "single-label", "records": 36, "skipped": 0, "labels": 2}),
    ],
)
def test_a_dry_run_reads_each_file_whole(run, name, expected):
    facts = json.loads(run("train", "classify", FILES / name, "--dry-run", "--json").out)
    assert ({key: facts[key] for key in expected} | {"labels": len(facts["labels"])}, facts["unused"]) == (expected, [])


@pytest.mark.parametrize("each", [3, 20])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_query_that_repeats_is_half_of_a_pair(read, each, order):
    queries = [f"where is the {thing}" for thing in ("ink", "pen", "glue")]
    rows = [(query, f"{n}: {'a long passage of words ' * 4}ends", str(n % 2)) for query in queries for n in range(each)]
    records = read("classify", "a.tsv", delimited(([row[at] for at in order] for row in rows), delimiter="\t")).records
    assert [({one.text, one.second}, one.answer) for one in records] == [({a, b}, label) for a, b, label in rows]


def test_a_label_of_many_words_is_no_second_text(read):
    labels = ["wants the money back", "asks where it is", "says thanks to us"] * 8
    records = read("classify", "a.csv", delimited(zip(range(24), TEXTS, labels, strict=False))).records
    assert [(one.second, one.answer) for one in records] == [("", label) for label in labels]


@pytest.mark.parametrize(
    ("labels", "skipped"),
    [
        ("yes no maybe -", "-"),
        ("0 1 ?", "?"),
        ("0 1 2 -1", "-1"),
        ("0.0 1.0 2.0 -1.0", "-1.0"),
        ("1 2 3 4 5 NA", "NA"),
        ("good bad -1", "-1"),
        ("-1 0 1", None),
        ("-1 1", None),
        ("-2 -1 0 1 2", None),
        ("+ -", None),
        ("++ + 0 - --", None),
        ("spam -", None),
    ],
)
def test_a_label_that_means_none_is_skipped(labelled, labels, skipped):
    dataset = labelled(labels.split() * 3)
    assert {one.answer for one in dataset.records} == {*labels.split()} - {skipped}
    assert dataset.skipped_count == 3 * bool(skipped)


def test_the_map_makes_a_class_of_minus_one(labelled):
    assert labelled([-1, 0, 1, 2], label_map={"-1": "against"}).records[0].answer == "against"


@pytest.mark.parametrize(
    "spell",
    [
        *(separator.join for separator in (",", ", ", "，", "、", ";", "；", "|", "#", "/", " ", "+", "\n")),
        lambda tags: "".join(f"{tag};" for tag in tags),
        lambda tags: "、".join(tags).replace("、", "，", len(tags) % 2),
        lambda tags: f"[{', '.join(tags)}]",
        *(json.dumps, str, tuple, set, np.array),
    ],
)
def test_each_spelling_of_several_labels(labelled, spell):
    dataset = labelled([str(spell(tags)) for tags in TAGS])
    assert (dataset.problem, [{*one.labels} for one in dataset.records]) == ("multi-label", [*map(set, TAGS)])


NAMES = ("food", "price", "staff")
ROWS = [*TAGS, []]


@pytest.mark.parametrize(
    "keys",
    [
        lambda tags: {"labels": tags},
        lambda tags: {"tags": ",".join(tags) or "none"},
        lambda tags: {name: int(name in tags) for name in NAMES},
        lambda tags: {name: name in tags for name in NAMES},
        lambda tags: {name: "√" * (name in tags) for name in NAMES},
        lambda tags: {"cats": {name: float(name in tags) for name in NAMES}},
    ],
)
def test_a_list_or_a_column_for_each_label_and_a_text_with_none(read, keys):
    rows = [{"id": n, "comment": TEXTS[n], **keys(tags)} for n, tags in enumerate(ROWS)]
    dataset = settled(read("classify", "a.jsonl", json_lines(rows)), None)
    assert ([{*one.labels} for one in dataset.records], [*dataset.unused]) == ([*map(set, ROWS)], ["id"])


def test_numbered_labels_and_lists_of_marks(labelled):
    numbered = [[NAMES.index(tag) for tag in tags] for tags in TAGS]
    marks = [[int(name in tags) for name in NAMES] for tags in TAGS]
    for cells in (numbered, marks, [",".join(map(str, one)) for one in numbered], [*map(np.array, numbered)]):
        assert [{*map(int, one.labels)} for one in labelled(cells).records] == [*map(set, numbered)]


def test_columns_of_labels_may_be_named_and_one_tick_in_each_row_is_one_label(read):
    rows = [("text", "a", "b", "mood"), *((TEXTS[n], n % 2, 1 - n % 2, "xyz"[n % 3]) for n in range(12))]
    with pytest.raises(gf.GlassformerError, match="--label-column"):
        read("classify", "a.csv", delimited(rows))
    dataset = settled(read("classify", "a.csv", delimited(rows), label_column="a,b"), None)
    assert (dataset.problem, [one.answer for one in dataset.records]) == ("single-label", ["b", "a"] * 6)


@pytest.mark.parametrize(
    "labels",
    [
        ["World", "Sports", "Sci/Tech"],
        ["very good", "good", "bad", "very bad", "not bad"],
        ["Arts, Culture", "Sport", "yes", "yes, but"],
        ["sport", "sport/tennis", "sport/golf", "C#", "C++", "C"],
        ["Cause(e1,e2)", "Cause(e2,e1)", "Part(e1,e2)", "Part(e2,e1)", "[other]"],
        [*"12345"],
        [*map(str, range(77))],
        [*map(str, range(100, 117))],
        ["2.7", "3.5"],
    ],
)
def test_what_only_looks_like_lists_or_scores_stays_classes(labelled, labels):
    dataset = labelled(labels * 3)
    assert (dataset.problem, [one.answer for one in dataset.records]) == ("single-label", labels * 3)


def test_a_stray_row_with_two_labels_is_skipped(labelled):
    dataset = labelled(["good", "bad"] * 20 + ["good,bad"])
    assert (dataset.problem, dataset.skipped) == ("single-label", {"several labels": ["line 42"]})


@pytest.mark.parametrize(
    ("name", "numbers", "spell"),
    [
        ("label", [n / 2 for n in range(1, 11)] * 3, str),
        ("label", [n / 2 for n in range(1, 11)] * 3, lambda x: f"{x:g}".replace(".", ",")),
        ("y", [n * 7 % 50 / 10 for n in range(50)], lambda x: f"{x:g}".replace(".", ",")),
        ("y", [-1, -0.25, 0.5, 1e-5], str),
        ("label", [*range(101)] * 2, str),
        ("得分", [n * 7 % 40 + 55 for n in range(200)], "{}分".format),
        ("价格", [n * 7 % 31 * 99_500 + 800 for n in range(31)], "￥{:,}".format),
        ("y", [n * 7 % 31 * 99_500 + 0.5 for n in range(31)], lambda x: f"{x:_}".translate({46: ",", 95: "."})),
        ("y", [n * 7 % 31 * 113 for n in range(31)], str),
    ],
)
def test_scores_are_a_regression(labelled, name, numbers, spell):
    dataset = labelled(map(spell, numbers), name)
    assert (dataset.problem, [one.score for one in dataset.records]) == ("regression", numbers)


def test_scores_beside_a_total_or_a_column_that_may_be_the_label(read):
    rows = [("text", "score", "site"), *((TEXTS[n], n / 4, "ab"[n % 2]) for n in range(12)), ("Total", 16.5, "")]
    with pytest.raises(gf.GlassformerError, match=r"could be column 2 \('site'.* or column 1 \('score'"):
        settled(read("classify", "a.csv", delimited(rows)), None)
    dataset = settled(read("classify", "a.csv", delimited(rows), label_column="score"), None)
    assert ([one.score for one in dataset.records], dataset.skipped_count) == ([n / 4 for n in range(12)], 1)


def test_the_problem_may_be_stated_and_what_is_unclear_is_refused(labelled):
    assert labelled("12345", problem="regression").records[4].score == 5
    assert labelled(["1.1", "1.2", "2.1"], problem="single-label").facts("classify")["labels"]["1.2"] == 1
    assert labelled(["a,b", "b,a", "a"], problem="single-label").records[1].answer == "b,a"
    assert labelled(["a,b", "c,d"], problem="multi-label").records[1].labels == ("c", "d")
    with pytest.raises(gf.GlassformerError, match="thousands or the decimals"):
        labelled([f"{n},{n}25" for n in range(1, 10)] + [f"{n}1,500" for n in range(1, 9)], "score")
    with pytest.raises(gf.GlassformerError, match="list of scores"):
        labelled([[n / 7, n / 9] for n in range(20)])


def test_a_validation_file_is_read_as_the_training_file_is(tmp_path):
    def valid_records(name, labels):
        (valid := tmp_path / "valid.csv").write_text(
            delimited([("text", "label"), *zip(TEXTS, labels, strict=False)]), encoding="utf-8"
        )
        return Options(valid=valid).read("classify", FILES / name, Layout())[1].records

    assert [one.labels for one in valid_records("several-labels.csv", ["卫生", "价格 位置"])] == [
        ("卫生",),
        ("价格", "位置"),
    ]
    assert [one.score for one in valid_records("decimal-scores.csv", [1, 2])] == [1, 2]


WORDS = {"山": "hill", "水": "water", "月": "moon"}


def write_rows(path, target, rows=160, seed=0):
    """`target` makes a label of the marked words that a text holds."""
    draw, table = random.Random(seed), [("text", "price" if callable(target) else "tags")]
    for _ in range(rows):
        marked = [word for word in WORDS if draw.random() < 0.5]
        text = draw.sample([*marked, *draw.choices("一二三四五六", k=3)], k=len(marked) + 3)
        table.append(("".join(text), target(marked) if callable(target) else [WORDS[word] for word in marked]))
    path.write_text(delimited(table), encoding="utf-8")
    return path, [text for text, _ in table[1:]], [label for _, label in table[1:]]


def price(marked):
    return 400_000.5 + 300_000 * len(marked) + 100_000 * ("山" in marked)


def their_logits(folder, texts):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        return model.config, torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in texts])


STARTS = {
    "scratch": {"spec": {"width": 32, "layers": 1}, "steps": 80},
    "bf16": {"spec": {"width": 32, "layers": 1}, "steps": 80, "precision": "bf16"},
    "decoder with LoRA": {"from_model": "poet", "lora": 4, "steps": 50, "batch_tokens": 128},
}


def trained(file, out, start):
    """And a folder with the whole model."""
    model = gf.train("classify", file, out, **QUICK | STARTS[start])
    if "lora" in STARTS[start]:
        model.save(out := out.with_name("merged"))
    return model, out


@pytest.mark.parametrize("start", STARTS)
def test_several_labels_are_learned_and_transformers_agrees(tmp_path, start):
    model, folder = trained(write_rows(tmp_path / "a.csv", None)[0], tmp_path / "model", start)
    test, texts, _ = write_rows(tmp_path / "b.csv", None, rows=30, seed=1)
    assert gf.evaluate(model, test)["f1"] > 95
    config, logits = their_logits(folder, texts[:4])
    assert (config.problem_type, [*config.id2label.values()]) == ("multi_label_classification", sorted(WORDS.values()))
    ours = [[one.score for one in sorted(ranked, key=lambda one: one.label)] for ranked in model.classify(texts[:4])]
    torch.testing.assert_close(torch.tensor(ours), logits.sigmoid(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("start", STARTS)
def test_prices_are_learned_and_transformers_gives_them_in_the_files_units(tmp_path, start):
    model, folder = trained(write_rows(tmp_path / "a.csv", price)[0], tmp_path / "model", start)
    test, texts, _ = write_rows(tmp_path / "b.csv", price, rows=30, seed=1)
    found, kept = gf.evaluate(model, test), json.loads((tmp_path / "model/metrics.json").read_bytes())["scores"]
    assert max(found["mae"], kept["mae"]) < found["baseline"] / 3
    config, logits = their_logits(folder, texts[:4])
    assert (config.problem_type, config.id2label) == ("regression", {0: "price"})
    assert [ranked[0].score for ranked in model.classify(texts[:4])] == pytest.approx(logits[:, 0].tolist(), rel=1e-4)


def test_a_regression_goes_on_in_other_units_and_its_errors_are_listed(tmp_path):
    trained(write_rows(tmp_path / "a.csv", price)[0], tmp_path / "first", "scratch")
    file, texts, wanted = write_rows(tmp_path / "b.csv", lambda marked: price(marked) / 1e9 - 5e-3, seed=1)
    options = {"from_model": tmp_path / "first", "steps": 1, "learning_rate": 1e-9}
    model = gf.train("classify", file, tmp_path / "second", **options, **QUICK)
    found = gf.evaluate(model, file, output=tmp_path / "wrong.jsonl")
    given = np.array([ranked[0].score for ranked in model.classify(texts)])
    errors = np.abs(given - wanted)
    expected = {"mae": errors.mean(), "rmse": (errors**2).mean() ** 0.5, "pearson": 100 * pearsonr(given, wanted)[0]}
    expected["spearman"] = 100 * spearmanr(given, wanted)[0]
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-2)
    assert found["mae"] < found["baseline"] / 3
    worst = json.loads((tmp_path / "wrong.jsonl").read_text(encoding="utf-8").splitlines()[0])
    at = errors.argmax()
    assert [worst[key] for key in ("expected", "predicted", "error")] == pytest.approx(
        [wanted[at], given[at], errors[at]], rel=1e-2
    )


def test_a_decoder_is_refused_scores_that_lie_too_far_from_0(tmp_path):
    file, *_ = write_rows(tmp_path / "a.csv", lambda marked: 2000.5 + len(marked))
    with pytest.raises(gf.GlassformerError, match="Start from an encoder"):
        gf.train("classify", file, tmp_path / "model", from_model="poet", steps=1)
    assert gf.evaluate(trained(file, tmp_path / "model", "scratch")[0], file)["mae"] < 0.4


def test_several_labels_are_scored_as_in_scikit_learn(tiny, run, tmp_path):
    names = sorted(WORDS.values())
    settings = {"id2label": dict(enumerate(names)), "problem_type": "multi_label_classification"}
    model = gf.load(folder := tiny.build("gpt2", "ForSequenceClassification", **settings))
    file, texts, tags = write_rows(tmp_path / "a.csv", None, rows=40)
    has = torch.tensor([[name in own for name in names] for own in tags])
    logits = torch.cat(model.logits(texts))
    found = gf.evaluate(model, file, output=tmp_path / "wrong.jsonl")
    expected = {
        f"{prefix}f1": 100 * f1_score(has, logits > 0, average=way)
        for prefix, way in (("", "micro"), ("macro_", "macro"))
    }
    expected["accuracy"] = 100 * accuracy_score(has, logits > 0)
    expected["loss"] = torch.nn.BCEWithLogitsLoss()(logits, has.float()).item()
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert [found["classes"][name]["f1"] for name in names] == pytest.approx(
        100 * f1_score(has, logits > 0, average=None)
    )
    assert len((tmp_path / "wrong.jsonl").read_bytes().splitlines()) == (has != (logits > 0)).sum() > 0
    assert "macro_f1" in run("evaluate", file, "-m", folder).out


@pytest.mark.parametrize(
    ("name", "problem"), [("several-labels.csv", None), ("decimal-scores.csv", None), ("decimal-scores.csv", "old")]
)
def test_a_resumed_run_keeps_its_problem_and_ends_with_the_same_model(tmp_path, monkeypatch, name, problem):
    """A state from before there were problems names none, and took each number for a class."""
    options = {"steps": 6, "spec": {"width": 16}, "save_every": 1, "valid": FILES / name} | QUICK
    stated = {"problem": "single-label"} if problem else {}
    whole = gf.train("classify", FILES / name, tmp_path / "whole", **options, **stated)
    update = Stepper.update
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Stepper, "update", lambda *given: update(*given) if given[3] < 4 else 1 / 0)
        gf.train("classify", FILES / name, tmp_path / "run", **options, **stated)
    if problem:
        state = torch.load(tmp_path / "run/training-state.pt")
        del state["recipe"]["problem"], state["identity"]["problem"]
        torch.save(state, tmp_path / "run/training-state.pt")
    resumed = gf.train("classify", FILES / name, tmp_path / "run", resume=True, **options)
    assert torch.equal(resumed.logits("太贵了"), whole.logits("太贵了"))
