"""Nothing is lost when a run stops, and sharing a batch out does not change what is learned."""

import json
import os
import random
import signal
import subprocess
import sys
from itertools import count

import pytest
import torch
from safetensors.torch import load_file

import glassformer as gf
from glassformer import atomic
from glassformer.training.loop.update import Stepper
from support.training_files import write_file

SPEC = {"width": 32, "layers": 1, "context": 32, "dropout": 0.1}
OPTIONS = {"steps": 12, "batch_tokens": 96, "spec": SPEC, "progress": False, "precision": "fp32", "device": "cpu"}
FLAGS = ["--batch-tokens=96", "--precision=fp32", "--device=cpu", *(f"--set={name}={x}" for name, x in SPEC.items())]

# Uneven lines, so that there is padding, and so many experts that some get no token in a step.
EXPERTS = {
    router: {"preset": "deepseek", "each_line": True, "spec": SPEC | {"experts": 48, "router": router}}
    for router in ("sigmoid", "softmax")
}
RUNS = {task: (task, {}) for task in ("mlm", "translate", "entities", "chat")}
RUNS |= {router: ("lm", options) for router, options in EXPERTS.items()}
FROM_POET = {"from_model": "poet", "spec": {"dropout": 0.1}, "learning_rate": 0.003}
TUNINGS = {"lora": ("chat", FROM_POET | {"lora": 2}), "prefer": ("prefer", FROM_POET)}
RUNS |= TUNINGS | {"both": ("prefer", FROM_POET | {"lora": 2})}


class Killed(BaseException):
    pass


def weights_gap(one, other):
    first, second = (load_file(*folder.glob("*model.safetensors")) for folder in (one, other))
    return max((first[name] - second[name]).abs().max().item() for name in first)


def before_step(monkeypatch, number, action):
    update = Stepper.update

    def watched(stepper, examples, usual_answers, step, pace):
        if step == number:
            action(stepper)
        return update(stepper, examples, usual_answers, step, pace)

    monkeypatch.setattr(Stepper, "update", watched)


@pytest.mark.parametrize("name", ["mlm", "translate", *EXPERTS, *TUNINGS])
def test_a_run_that_dies_at_each_write_in_turn_ends_with_the_same_weights(tmp_path, monkeypatch, name):
    """Each try gets one file further than the last. The steps span epochs, and stop in the middle of them."""
    task, own = RUNS[name]
    file, options = write_file(task, tmp_path, records=30), OPTIONS | own | {"save_every": 2}
    gf.train(task, file, tmp_path / "whole", **options)
    move = atomic.move_into_place
    for survives in count():
        moves = count()

        def dying(finished, path, moves=moves, survives=survives):
            if next(moves) == survives:
                raise Killed
            move(finished, path)

        monkeypatch.setattr(atomic, "move_into_place", dying)
        try:
            gf.train(task, file, tmp_path / "broken", resume=True, **options)
            break
        except Killed:
            pass
    assert survives > 5
    assert weights_gap(tmp_path / "whole", tmp_path / "broken") == 0
    whole, broken = (json.loads((tmp_path / name / "metrics.json").read_bytes()) for name in ("whole", "broken"))
    assert all(whole[key] == broken[key] for key in ("losses", "validation", "expert_load"))


def test_a_process_killed_at_random_moments_ends_with_the_same_weights(tmp_path):
    """It saves at every step, which is most of its time, so kills land inside saves."""
    file, out, draw = write_file("translate", tmp_path), tmp_path / "killed", random.Random(0)
    command = [sys.executable, "-m", "glassformer", "train", "translate", file, "--out", out, "--steps=150", *FLAGS]
    for _ in range(2):
        with subprocess.Popen([*command, "--save-every=1", "--resume"], stderr=subprocess.DEVNULL) as process:
            saves, wanted = set(), draw.randint(5, 25)
            while len(saves) < wanted and process.poll() is None:
                saves.update(out.glob(".saving-*"))
            process.kill()
        assert (out / "training-state.pt").exists()
    for folder in (out, tmp_path / "whole"):
        gf.train("translate", file, folder, resume=True, **OPTIONS | {"steps": 150})
    assert weights_gap(out, tmp_path / "whole") == 0
    assert not list(out.glob(".saving-*"))


def test_ctrl_c_saves_a_model_and_the_run_goes_on(run, tmp_path, monkeypatch):
    file, out = write_file("classify", tmp_path), tmp_path / "stopped"
    command = ["train", "classify", file, "--steps=12", *FLAGS, "--out"]
    assert run(*command, tmp_path / "whole").status == 0
    before_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGINT))
    stopped = run(*command, out)
    assert (stopped.status, "saved at step 3" in stopped.err) == (130, True)
    assert gf.load(out).spec.labels == ("bad", "good")

    assert "--resume" in run(*command, out).err
    longer = ["--steps=13" if word == "--steps=12" else word for word in command]
    assert "steps was 12, not 13" in run(*longer, out, "--resume").err
    content = file.read_bytes()
    file.write_bytes(content + b"one more\tgood\n")
    assert "file is not the one it began with" in run(*command, out, "--resume").err
    file.write_bytes(content)

    assert "resuming at step 3" in run(*command, out, "--resume").err
    assert weights_gap(out, tmp_path / "whole") == 0
    assert "has finished" in run(*command, out, "--resume").err


@pytest.mark.parametrize("factor", [float("nan"), 1e4])
def test_a_diverging_loss_stops_the_run_and_keeps_the_best_model(tmp_path, monkeypatch, factor):
    file, out, kept = write_file("lm", tmp_path), tmp_path / "model", []

    def ruin(stepper):
        kept.append((out / "model.safetensors").read_bytes())
        stepper.network.head.output.weight.data.mul_(-factor)

    before_step(monkeypatch, 8, ruin)
    with pytest.raises(gf.GlassformerError, match=r"diverged at step 9.*best model, of step 6"):
        gf.train("lm", file, out, **OPTIONS)
    assert [(out / "model.safetensors").read_bytes()] == kept
    assert torch.isfinite(gf.load(out).logits("床前")).all()


@pytest.mark.parametrize("name", RUNS)
def test_a_batch_in_parts_teaches_what_it_does_whole(tmp_path, name):
    task, own = RUNS[name]
    file, options = write_file(task, tmp_path), OPTIONS | own | {"steps": 4, "batch_tokens": 256}
    gf.train(task, file, tmp_path / "whole", **options)
    gf.train(task, file, tmp_path / "parts", micro_tokens=70, **options)
    gf.train(task, file, tmp_path / "other", **options | {"batch_tokens": 200})
    assert (
        weights_gap(tmp_path / "whole", tmp_path / "parts") < 1e-3 < weights_gap(tmp_path / "whole", tmp_path / "other")
    )


@pytest.mark.skipif(sys.platform == "win32", reason="names the loopback interface")
@pytest.mark.parametrize("name", ["translate", *EXPERTS, "both"])
def test_two_processes_match_one(tmp_path, name):
    task, own = RUNS[name]
    gf.train(task, file := write_file(task, tmp_path), tmp_path / "one", **OPTIONS | own)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    arguments = ["train", task, file, "--out", tmp_path / "two", "--steps=12", "--json"]
    arguments += [*FLAGS[:3], "--set=dropout=0.1", "--from=poet", "--lr=0.003", "--lora=2"] if "lora" in own else FLAGS
    arguments += ["--preset=deepseek", "--each-line", "--set=experts=48", f"--set=router={name}"] * (name in EXPERTS)
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    result = subprocess.run(
        [*torchrun, "-m", "glassformer", *arguments], capture_output=True, env=os.environ | loopback
    )
    assert result.returncode == 0, result.stderr.decode()
    assert json.loads(result.stdout)["steps"] == 12
    assert result.stderr.count(b"processes 2") == 1
    # Muon magnifies rounding in the gradient of an expert that had only a few tokens.
    assert weights_gap(tmp_path / "one", tmp_path / "two") < (1e-3 if own else 1e-4)


def test_a_run_that_replaces_a_model_and_dies_at_once_is_not_taken_for_finished(tmp_path, monkeypatch):
    out, file = tmp_path / "model", write_file("lm", tmp_path)
    gf.train("classify", write_file("classify", tmp_path), out, **OPTIONS)
    with pytest.raises(gf.GlassformerError, match="holds a model"):
        gf.train("lm", file, out, resume=True, **OPTIONS)

    def die(_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        before_step(patch, 0, die)
        gf.train("lm", file, out, overwrite=True, **OPTIONS)
    assert gf.load(out).kind == "encoder"
    monkeypatch.setattr("glassformer.training.run.display.Display.counting", lambda *_: map(die, [0]))  # not again
    assert gf.train("lm", file, out, resume=True, **OPTIONS).kind == "decoder"


def test_a_run_in_a_later_format_asks_for_an_upgrade(tmp_path):
    (out := tmp_path / "model").mkdir()
    torch.save({"format_version": 2}, out / "training-state.pt")
    with pytest.raises(gf.GlassformerError, match="Upgrade"):
        gf.train("lm", write_file("lm", tmp_path), out, resume=True, **OPTIONS)


def test_two_runs_cannot_write_to_one_folder(tmp_path, monkeypatch):
    file, out, others = write_file("lm", tmp_path), tmp_path / "model", []
    command = [sys.executable, "-m", "glassformer", "train", "lm", file, "--out", out, "--steps=1", "--overwrite"]

    def start_others(_):
        others.append(subprocess.run(command, capture_output=True, text=True))
        with pytest.raises(gf.GlassformerError, match="Another run is writing"):
            gf.train("lm", file, out, resume=True, **OPTIONS)

    before_step(monkeypatch, 3, start_others)
    gf.train("lm", file, out, **OPTIONS)
    assert (others[0].returncode, "Another run is writing" in others[0].stderr) == (2, True)
    assert (json.loads((out / "metrics.json").read_bytes())["steps"], list(out.glob(".*"))) == (12, [])
