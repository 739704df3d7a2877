"""torchrun on two machines, of which one is killed. A start is slow, so the tests share three."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import glassformer as gf
from glassformer.training.run.folder import RunFolder
from support.node_program import WAITING
from support.nodes import Nodes
from support.training_files import write_file

pytestmark = pytest.mark.real  # they download nothing, but take a minute, so they are left to `make test-full`

PROGRAM = ("-m", "support.node_program")
KILLED_AT = 8  # after the first validation, so that there is a model to lose
COMMON = {"steps": 12, "batch_tokens": 96, "save_every": 2, "precision": "fp32", "device": "cpu"}
NEW = COMMON | {"task": "lm", "file": "lm-0.txt", "spec": {"width": 32, "layers": 1, "context": 32, "dropout": 0.1}}
LORA = COMMON | {"task": "chat", "file": "chat-0.jsonl", "spec": {"dropout": 0.1}, "from_model": "poet", "lora": 2}


@dataclass
class Kill:
    run: dict
    statuses: list[int]
    survivor_said: str
    left: Path  # a copy of the folder, before the run went on


def as_words(run):
    words = ["train", run["task"], run["file"], *(f"--set={name}={x}" for name, x in run["spec"].items())]
    flags = {name.removesuffix("_model"): x for name, x in run.items() if name not in ("task", "file", "spec")}
    return words + [f"--{name.replace('_', '-')}={x}" for name, x in flags.items()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def weights(folder):
    (file,) = folder.glob("*model.safetensors")
    return file.read_bytes()


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    made = Nodes(tmp_path_factory.mktemp("nodes"))
    try:
        try:
            made.connect()
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"Network namespaces need Linux, iproute2 and root: {getattr(error, 'stderr', error)}")
        for home in made.homes:
            for task in ("lm", "chat"):
                write_file(task, home, records=30)
        yield made
    finally:
        made.remove()


@pytest.fixture(scope="module")
def kills(nodes, tmp_path_factory):
    """The first node dies in a run on a shared disk, and the second under LoRA, where each has its own."""
    found = []
    for victim, run in enumerate([NEW | {"out": str(tmp_path_factory.mktemp("shared"))}, LORA | {"out": "adapter"}]):
        nodes.start(*PROGRAM, "wait_to_be_killed", str(victim), str(KILLED_AT), *as_words(run))
        nodes.wait_until_said(victim, WAITING)
        nodes.kill(victim)
        statuses = nodes.statuses()
        left = shutil.copytree(nodes.homes[0] / run["out"], tmp_path_factory.mktemp("left") / "run")
        found.append(Kill(run, statuses, nodes.said(1 - victim), left))
    return found


@pytest.fixture(scope="module")
def results(nodes, kills):
    """For each process, and each run by its name: the logits of the model that `train` returned, or its error."""
    runs = {f"resumed-{victim}": kill.run | {"resume": True} for victim, kill in enumerate(kills)}
    runs |= {f"whole-{victim}": kill.run | {"out": f"whole-{victim}"} for victim, kill in enumerate(kills)}
    runs["finished"] = runs["whole-0"] | {"resume": True}
    # It learns one text and is validated on another, so its best model is not its last.
    runs["occupied"] = NEW | {"out": "occupied", "valid": "backwards.txt", "learning_rate": 0.1}
    shutil.copytree(kills[0].left, nodes.homes[1] / "occupied")
    for home in nodes.homes:
        (home / "backwards.txt").write_text("乡故思头低，月明望头举。\n" * 9, encoding="utf-8")
    differences = {"file": "backwards.txt", "steps": 13, "micro_tokens": 32, "resume": True}
    for node, home in enumerate(nodes.homes):
        odd = {name: NEW | {"out": "refused"} | ({name: x} if node else {}) for name, x in differences.items()}
        (home / "runs.json").write_text(json.dumps(runs | odd), encoding="utf-8")
    nodes.start(*PROGRAM, "train_each")
    assert nodes.statuses() == [0, 0], nodes.said(0) + nodes.said(1)
    return [json.loads(path.read_bytes()) for home in nodes.homes for path in sorted(home.glob("results-*.json"))]


@pytest.mark.parametrize("victim", [0, 1])
def test_the_other_node_ends_with_an_error_and_the_folder_is_whole(kills, victim):
    kill = kills[victim]
    assert (kill.statuses[victim], kill.statuses[1 - victim]) == (-9, 1)
    assert "Error: Contact with another process was lost" in kill.survivor_said
    assert RunFolder(kill.left).read_state()["tally"]["step"] == KILLED_AT
    assert torch.isfinite(gf.load(kill.left).logits("床前")).all()


@pytest.mark.parametrize("victim", [0, 1])
def test_the_resumed_run_ends_with_the_weights_of_one_that_was_not_killed(nodes, kills, results, victim):
    resumed, whole = (nodes.homes[0] / name for name in (kills[victim].run["out"], f"whole-{victim}"))
    assert nodes.said(0).count(f"resuming at step {KILLED_AT}") == len(kills)
    assert weights(resumed) == weights(whole) != weights(kills[victim].left)
    assert contents(resumed).keys() == contents(whole).keys()


@pytest.mark.parametrize("name", ["resumed-0", "resumed-1", "whole-0", "whole-1", "finished", "occupied"])
def test_every_process_is_given_the_model_that_was_kept(results, name):
    first, second, third = (torch.tensor(own[name]) for own in results)
    assert torch.equal(first, second) and torch.equal(first, third)


def test_a_node_with_its_own_disk_leaves_that_as_it_was(nodes, kills, results):
    assert RunFolder(nodes.homes[0] / "occupied").metrics()["best_step"] < COMMON["steps"]
    before = {name: x for name, x in contents(kills[0].left).items() if not name.startswith("training-tokens")}
    assert contents(nodes.homes[1] / "occupied") == before
    assert not (nodes.homes[1] / "whole-0").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("file", "its file has other content"),
        ("steps", "its steps is 13, not 12"),
        ("micro_tokens", "its micro_tokens is 32, not None"),
        ("resume", "its resume is True, not False"),
    ],
)
def test_nodes_with_other_data_or_options_are_refused(nodes, results, name, cause):
    assert [cause in own[name] for own in results] == [True] * 3
    assert not any((home / "refused").exists() for home in nodes.homes)
