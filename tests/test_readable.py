"""The code that you read is the code that runs: under the readable engine, a changed line changes the result."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.hub import BUILTIN_FOLDER
from glassformer.engines.cpu.engine import CompiledEngine
from support.compare import largest_gap
from support.processes import in_another_process
from support.tiny import FAMILIES
from support.training_files import write_file

PACKAGE, GUIDE = Path(gf.__file__).parent, Path(__file__).parents[1] / "docs/reading.md"
POEM = "床前明月光，疑是地上霜。举头望明月，低头思故乡。"

# A file of nn/, a piece of one of its lines, and what that becomes.
BREAKS = {
    "attention": ("attention.py", "products * scale", "products * 0"),
    "rotation": ("positions.py", "first * cos - second * sin", "first * cos + second * sin"),
    "norm": ("layers.py", "+ eps).rsqrt()", "+ eps + 9).rsqrt()"),
    "feed-forward": ("feed_forward.py", "up = self.up(x)", "up = -self.up(x)"),
    "residual sum": ("block.py", "x + self.dropout(y)", "x - self.dropout(y)"),
}
EXERCISES = re.findall(
    r"(?m)^\| \d\. .*?\| `(\S+)` \| `(.+?)` \| `(.+?)` \| ([\d.]+) \|", GUIDE.read_text(encoding="utf-8")
)

SCORE = f"""
import json, glassformer as gf
model = gf.load({str(BUILTIN_FOLDER / "poet")!r}, engine="readable")
score = model.score({POEM[0]!r}, {POEM[1:]!r})
print(-score.total / len(score.tokens))
"""
ANSWER_AND_TRAIN = f"""
print(model.predict("床前明月")[0].probability, model.generate("春江", max_tokens=9))
open(file := {{folder!r}} + "/poem.txt", "w", encoding="utf-8").write({POEM!r} * 4)
gf.train("lm", file, out := {{folder!r}} + "/run", from_model=model.name, steps=1, engine="readable", progress=False)
print(json.load(open(out + "/metrics.json", encoding="utf-8"))["losses"][0][1])
"""


def run_changed(folder, code, file="attention.py", old=None, new=None):
    copy = shutil.copytree(PACKAGE, folder / "glassformer", ignore=shutil.ignore_patterns("builtin", "__pycache__"))
    if old:
        source = (path := copy / "nn" / file).read_text(encoding="utf-8")
        assert source.count(old) == 1
        path.write_text(source.replace(old, new), encoding="utf-8")
    return in_another_process(code, PYTHONPATH=str(folder), PYTHONUTF8="1").stdout.split()


def results(folder, *change):
    score, chance, written, loss = run_changed(folder, SCORE + ANSWER_AND_TRAIN.format(folder=str(folder)), *change)
    return float(score), float(chance), written, float(loss)


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    return results(tmp_path_factory.mktemp("unchanged"))


@pytest.mark.parametrize("formula", BREAKS)
def test_a_broken_formula_changes_the_answer_and_the_training_loss(tmp_path, unchanged, formula):
    for broken, whole in zip(results(tmp_path, *BREAKS[formula]), unchanged, strict=True):
        assert broken != (whole if isinstance(whole, str) else pytest.approx(whole, rel=0.01))


@pytest.mark.parametrize("number", range(5))
def test_an_exercise_gives_the_figure_in_the_guide(tmp_path, number):
    *change, figure = EXERCISES[number]
    assert float(*run_changed(tmp_path, SCORE, *change)) == pytest.approx(float(figure), abs=0.006)


@pytest.fixture
def nothing_fused_or_compiled(monkeypatch):
    for name in ("scaled_dot_product_attention", "layer_norm", "rms_norm", "linear"):
        monkeypatch.delattr(torch.nn.functional, name)
    monkeypatch.delattr(CompiledEngine, "_ready")


@pytest.mark.usefixtures("nothing_fused_or_compiled")
def test_every_verb_can_run_with_no_fused_or_compiled_form(tiny, run, tmp_path):
    texts, pairs = write_file("lm", tmp_path, records=30), write_file("translate", tmp_path, records=30)
    commands = [
        ["predict", "床前"],
        ["generate", "床前", "--max-tokens", 3],
        ["translate", "我爱北京", "-m", "translator"],
        ["chat", "-m", tiny.usual("llama"), "--max-tokens", 3],
        ["fill", "床前[MASK]"],
        ["classify", "good", "-m", tiny.build("bert", "ForSequenceClassification")],
        ["entities", "good", "-m", tiny.build("bert", "ForTokenClassification")],
        ["embed", "床前", "-m", "reader"],
        ["search", "床前", "-m", "reader", "--file", texts],
        ["explain", "我爱北京", "-m", "translator"],
        ["evaluate", texts, "-m", "poet"],
        ["train", "translate", pairs, "--out", tmp_path / "run", "--steps", 2, "--width", 16],
        ["train", "lm", texts, "--out", tmp_path / "bf16", "--steps", 2, "--width", 16, "--precision", "bf16"],
        ["experiment", "order", "--steps", 1, "--seeds", 1, "--out", tmp_path],
        ["lessons", "-o", tmp_path / "course.html"],
    ]
    for command in commands:
        assert run(*command, "--engine", "readable", stdin=b"Hi").status == 0, command
        assert "auto, readable" in run(*command, "--engine", "quick", stdin=b"Hi").err, command
    with pytest.raises(AttributeError):
        run("predict", "床前")


@pytest.mark.parametrize("family", FAMILIES)
def test_both_engines_give_the_same_logits(tiny, family):
    auto, readable = (gf.load(tiny.usual(family), engine=engine) for engine in ("auto", "readable"))
    texts = ["The cat sat on 桌子", "Yes"]
    target = texts[::-1] if auto.kind == "encoder-decoder" else None
    assert max(map(largest_gap, auto.logits(texts, target=target), readable.logits(texts, target=target))) < 1e-4


def test_both_engines_learn_the_same(tmp_path):
    file, options = write_file("translate", tmp_path, records=60), {"steps": 8, "precision": "fp32", "progress": False}
    losses = []
    for engine in ("auto", "readable"):
        gf.train("translate", file, tmp_path / engine, spec={"width": 32, "dropout": 0.2}, engine=engine, **options)
        losses.append([loss for _, loss in json.loads((tmp_path / engine / "metrics.json").read_bytes())["losses"]])
    assert losses[0] == pytest.approx(losses[1], abs=2e-3)


def test_a_precision_that_the_formulas_do_not_have_is_refused():
    with pytest.raises(gf.GlassformerError, match="runs in fp32"):
        gf.load("poet", engine="readable", precision="int8")
