"""Users' machines: other encodings, full disks, containers, old GPUs and Windows."""

import io
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import glassformer as gf
from glassformer import atomic
from glassformer.cli.output import as_argument, print_json
from glassformer.engines import machine


@pytest.mark.parametrize("encoding", ["gbk", "cp1252", "utf-8"])
def test_json_is_json_in_any_encoding(monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), encoding, "backslashreplace"))
    print_json({"text": "好 é 😊"})
    sys.stdout.flush()
    assert json.loads(pipe.getvalue()) == json.loads(pipe.getvalue().decode(encoding)) == {"text": "好 é 😊"}


@pytest.mark.skipif(not Path("/dev/full").exists() or sys.platform == "win32", reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments", [["attend", "--scores", "1,2"], ["attend", "--scores", "1,2", "--json"], ["--help"]]
)
def test_a_full_standard_output_gives_a_message(arguments):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-m", "glassformer", *arguments], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"Error: Cannot write: No space left on device.\n")


@pytest.mark.parametrize(
    ("own", "limits", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/pod/box", {"cpu.max": "max 100000", "pod/cpu.max": "200000 100000", "pod/box/cpu.max": "8 1"}, 2),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_a_containers_quota_is_read(tmp_path, own, limits, cores):
    for name, content in {"proc/self/cgroup": own, **{f"sys/fs/cgroup/{n}": x for n, x in limits.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert machine.cpu_quota(tmp_path) == cores


@pytest.mark.parametrize(
    ("quota", "setting", "expected"), [(2.5, None, [2]), (0.5, None, [1]), (1, "8", []), (9, None, [])]
)
def test_threads_keep_to_the_quota_unless_the_user_chose(monkeypatch, quota, setting, expected):
    monkeypatch.setattr(machine, "cpu_quota", lambda: quota)
    monkeypatch.setattr(machine.os, "environ", {"OMP_NUM_THREADS": setting} if setting else {})
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", (chosen := []).append)
    machine.keep_to_quota.cache_clear()
    machine.thread_count()
    assert chosen == expected


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that fails")
def test_a_gpu_that_is_listed_but_runs_nothing_is_passed_over(tiny, monkeypatch, caplog):
    folder = tiny.usual("gpt2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert gf.load(folder).device.type == "cpu"
    assert "cannot use this machine's GPU" in caplog.text


@pytest.mark.parametrize(
    ("path", "elsewhere", "on_windows"),
    [
        ("模型", "模型", "模型"),
        ("my model", "'my model'", '"my model"'),
        ("a&b", "'a&b'", '"a&b"'),
        (r"D:\runs\m", r"'D:\runs\m'", r"D:\runs\m"),
        ("%HOME%", "%HOME%", "FOLDER"),
    ],
)
def test_a_path_is_quoted_for_the_users_shell(path, elsewhere, on_windows):
    assert (as_argument(path, on_windows=False), as_argument(path, on_windows=True)) == (elsewhere, on_windows)


def test_a_file_that_cannot_be_replaced_is_moved_aside(tmp_path, monkeypatch):
    """As on Windows, while a model has it mapped."""
    (path := tmp_path / "weights").write_bytes(b"old")
    replace = Path.replace

    def replace_only_what_is_gone(source, target):
        if target.exists():
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_only_what_is_gone)
    atomic.write_whole(path, b"new")
    assert {one.name: one.read_bytes() for one in tmp_path.iterdir()} == {"weights": b"new"}
