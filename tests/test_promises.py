"""What a release offered and stored must work in every later one. Add to tests/stored; never change what is there."""

import dataclasses
import inspect
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from typer.main import get_command

import glassformer as gf
from glassformer import cli
from glassformer.data.records import TASKS
from glassformer.decoding.settings import Options as DecodingOptions
from glassformer.explain.attribution import Attribution
from glassformer.explain.effects import HeadEffect, WordEffect
from glassformer.explain.lens import Lens
from glassformer.explain.patching import Patching
from glassformer.lessons.markdown import read_lessons
from glassformer.plan.taps import tap_shapes
from glassformer.retrieval.index import Found
from glassformer.tasks.labels import Entity, Label
from glassformer.tasks.questions import Answer
from glassformer.tasks.replies import Reply
from glassformer.tasks.scoring import Score
from glassformer.text.tools import ToolCall
from glassformer.training.options import Options as TrainingOptions
from support.compare import largest_gap
from support.networks import DEEPSEEK
from support.training_files import write_file

STORED = Path(__file__).with_name("stored")
NOT_PUBLIC = ("origin", "engine", "drafter", "grids")  # for the layers above, as their docstrings say
KEYED_BY_DATA = ("labels", "reasons", "sides", "samples", "classes", "confusion")


def parameters(name, function):
    yield name
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        default = "" if one.default is one.empty else f" = {one.default!r}"
        if one.name.startswith("_"):
            continue
        if one.kind == one.KEYWORD_ONLY:
            yield f"{name}: {one.name}{default}"
        elif one.kind != one.VAR_KEYWORD and one.name != "self":
            yield f"{name}: {place} {one.name}{default}"


def fields(name, kind):
    return [f"{name}.{one}" for one in getattr(kind, "_fields", None) or (one.name for one in dataclasses.fields(kind))]


def interface():
    """A line for each thing that a program may rely on."""
    yield from (f"gf.{name}" for name in gf.__all__)
    for name in ("attend", "draw", "evaluate", "load", "rank_heads", "train", "Pair", "Spec", "Tokens", "Transformer"):
        yield from parameters(f"gf.{name}", getattr(gf, name))
    for kind in (gf.Model, gf.Trace, gf.Transformer):
        for name, member in vars(kind).items():
            if not name.startswith("_") and name not in NOT_PUBLIC:
                yield from (
                    parameters(f"{kind.__name__}.{name}", member) if callable(member) else [f"{kind.__name__}.{name}"]
                )
    yield from (f"Model.generate: {name}" for name in DecodingOptions.__annotations__)
    yield from parameters("gf.train", TrainingOptions)
    reader = gf.load("reader")
    results = [
        reader.tokenize("猫"),
        reader.fill("小[MASK]")[0][0],
        reader.search("猫", ["狗"])[0],
        gf.attend([1], [[1]]),
    ]
    results += gf.rank_heads(reader.trace("我爱你"), "爱")[:1]
    for kind in (
        *map(type, results),
        HeadEffect,
        WordEffect,
        Label,
        Entity,
        Answer,
        Found,
        Score,
        Lens,
        Patching,
        Attribution,
        ToolCall,
    ):
        yield from (line for line in fields(kind.__name__, kind) if line.partition(".")[2] not in NOT_PUBLIC)
    yield from (f"Reply.{name}" for name in (*Reply.__annotations__, "message"))
    for positions in ("learned", "relative", "rotary"):
        spec = gf.Spec(vocabulary=9, width=8, heads=2, encoder_layers=1, decoder_layers=1, positions=positions)
        yield from (f"tap {name}" for name in tap_shapes(gf.Transformer(spec).plan, {"encoder": 1, "decoder": 1}))
    yield from (f"tap {name}" for name in tap_shapes(gf.Transformer(DEEPSEEK).plan, {"decoder": 1}) if ".1." in name)
    yield from (f"tap {name}" for name in reader.trace("猫") if name.count(".") == 1)
    for verb, command in get_command(cli.app).commands.items():
        yield from (f"glassformer {verb} {flag}" for one in command.params for flag in (*one.opts, *one.secondary_opts))


def keys(printed, prefix=""):
    for one in printed if isinstance(printed, list) else [printed]:
        for key, value in one.items() if isinstance(one, dict) else ():
            yield prefix + key
            if key not in KEYED_BY_DATA:
                yield from keys(value, f"{prefix}{key}.")


def json_keys(run, folder):
    """Of the commands that print more than a method's result, whose fields `interface` has."""
    commands = {
        "explain": ["explain", "我爱北京", "-m", "translator", "--word", "love"],
        "attend": ["attend", "--scores", "1,2"],
        "info": ["info"],
        "info MODEL": ["info", "poet"],
        "experiment": ["experiment", "order", "--steps", 1, "--seeds", 1, "--out", folder],
    }
    for task in TASKS:
        file = write_file(task, folder, records=30)
        commands[f"train {task} --dry-run"] = ["train", task, file, "--valid", file, "--dry-run"]
        commands[f"train {task}"] = ["train", task, file, "--out", folder / task, "--steps", 1]
        commands[f"train {task}"] += ["--from", folder / "chat"] if task == "prefer" else ["--width", 16]
        commands[f"evaluate {task}"] = ["evaluate", file, "-m", folder / task]
    commands["index"] = ["index", folder / "lm-0.txt", "--out", folder / "index", "-m", "reader"]
    commands["answer"] = ["answer", "谁去了？", "--index", folder / "index", "-m", folder / "answer"]
    for name, arguments in commands.items():
        yield from (f"{name}: {key}" for key in keys(json.loads(run(*arguments, "--json").out)))


def check_pinned(lines, name):
    pinned, offered = set((STORED / name).read_text(encoding="utf-8").splitlines()), set(lines)
    assert not pinned - offered, "This breaks programs that were written against a release."
    assert not offered - pinned, "\n".join([f"Add these lines to tests/stored/{name}:", *sorted(offered - pinned)])


def test_the_public_interface_is_the_pinned_one():
    check_pinned(interface(), "interface.txt")


def test_the_commands_print_the_pinned_keys(run, tmp_path):
    check_pinned(json_keys(run, tmp_path), "json-keys.txt")


@pytest.mark.parametrize("folder", sorted(STORED.glob("format-*")), ids=lambda folder: folder.name)
class TestAStored:
    def test_teachers_lessons_are_written_whole(self, folder, run, tmp_path):
        assert run("lessons", "--lessons", folder / "lessons", "-o", tmp_path / "course.html").status == 0
        written = "".join(path.read_text(encoding="utf-8") for path in folder.glob("lessons/*/*.md"))
        pages = [page for lesson in read_lessons(folder / "lessons")["zh"] for page in lesson.pages]
        assert [len(pages), sum(bool(page.figure) for page in pages)] == [*map(written.count, ("\n## ", "```figure"))]

    def test_model_gives_what_it_gave(self, folder):
        expected, model = json.loads((folder / "expected.json").read_bytes()), gf.load(folder / "model")
        assert model.generate(expected["text"]) == expected["written"]
        assert largest_gap(model.logits(expected["text"])[0], torch.tensor(expected["logits"])) < 1e-3

    def test_run_goes_on_to_the_same_model(self, folder, tmp_path, caplog):
        options = json.loads((folder / "expected.json").read_bytes())["options"]
        run = shutil.copytree(folder / "run", tmp_path / "run")
        gf.train("translate", folder / "pairs.tsv", run, resume=True, **options)
        assert "starts from the beginning" not in caplog.text
        resumed, whole = (load_file(one / "model.safetensors") for one in (run, folder / "model"))
        assert max(largest_gap(resumed[name], whole[name]) for name in whole) < 0.01


@pytest.mark.parametrize("folder", sorted(STORED.glob("adapter-*")), ids=lambda folder: folder.name)
def test_a_stored_adapter_gives_what_it_gave_and_so_does_its_unfinished_run(folder, tmp_path, caplog):
    expected, run = (
        json.loads((folder / "expected.json").read_bytes()),
        shutil.copytree(folder / "run", tmp_path / "run"),
    )
    resumed = gf.train("prefer", folder / "pairs.jsonl", run, resume=True, **expected["options"])
    assert "starts from the beginning" not in caplog.text
    for model, gap in ((gf.load(folder / "adapter"), 1e-3), (resumed, 0.05)):
        assert largest_gap(model.logits(expected["text"])[-1, :100], torch.tensor(expected["logits"])) < gap
