"""Running out of memory ends in a message that says what did not fit, and what would help."""

import errno
import subprocess
import sys

import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.engines.cpu import engine, pages
from glassformer.errors import is_out_of_memory
from glassformer.server.api.errors import as_api_error
from glassformer.server.runs import Runs
from support.browser import ask, serving


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def too_large_for_numpy(*_, **__):
    return np.empty(2**60, np.uint8)


def too_large_for_torch(*_, **__):
    return torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("fail", "said"),
    [
        (too_large_for_numpy, "memory for the model's weights in fp32: another 1 EiB did not fit."),
        (too_large_for_torch, "another 1,099,511,627,776.0 MiB did not fit."),
        (raising(MemoryError()), "memory for the model's weights in fp32. "),
        (raising(OSError(errno.ENOMEM, "Nicht genügend Hauptspeicher")), "memory for the model's weights"),
        (raising(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")), "on the GPU for the"),
    ],
)
def test_each_librarys_way_to_fail_gives_a_message(run, monkeypatch, fail, said):
    monkeypatch.setattr(engine, "assemble", fail)
    outcome = run("predict", "春", "-m", "poet")
    assert (outcome.status, said in outcome.err, "--precision int8" in outcome.err) == (2, True, True), outcome.err


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_cache_that_does_not_fit_is_named(run, monkeypatch):
    monkeypatch.setattr(pages, "allocate", too_large_for_numpy)
    assert "for the KV cache and the activations of" in run("generate", "春", "-m", "poet").err


def test_a_file_that_cannot_be_mapped_is_not_called_damaged(run, monkeypatch):
    monkeypatch.setattr(np, "memmap", raising(OSError(errno.ENOMEM, "Cannot allocate memory")))
    assert "for the model's weights, which take 6 MB in model.safetensors." in run("fill", "[MASK]", "-m", "reader").err
    with pytest.raises(OSError, match="allocate"):
        gf.load("reader")


def test_a_library_that_blames_a_missing_file_is_seen_through():
    blamed = OSError("Could not find/load shared object file 'libllvmlite.so'")
    blamed.__context__ = OSError("libllvmlite.so: failed to map segment from shared object")
    assert is_out_of_memory(blamed)


def test_other_faults_are_not_put_down_to_memory():
    others = [RuntimeError("shapes differ"), OSError(errno.ENOENT, "No such file", "out of memory.txt")]
    assert not any(map(is_out_of_memory, [*others, gf.GlassformerError("'out of memory' is no label")]))


def test_the_servers_reply_with_an_error_and_go_on(monkeypatch):
    request = {"run": {"model": "poet", "text": "春"}}
    with serving({"poet": gf.load("poet")}) as link:
        with monkeypatch.context() as patch:
            patch.setattr(Runs, "record", too_large_for_torch)
            status, reply = ask(link, "/api/scene", request)
        assert (status, reply["code"], ask(link, "/api/scene", request)[0]) == (503, "memory", 200)
    refusal = as_api_error(MemoryError())
    assert (refusal.status, refusal.code, refusal.body["error"]["type"]) == (503, "out_of_memory", "server_error")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_a_run_that_is_too_large_for_the_machine(tmp_path):
    (file := tmp_path / "poems.txt").write_text("床前明月光，疑是地上霜。\n" * 500, encoding="utf-8")
    shape = ["--width", "8192", "--layers", "1", "--set", "ffn_width=65536", "--steps", "1", "--device", "cpu"]
    limited = (
        "import resource, torch; from glassformer.cli import main;"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize();"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 2 * 10**9,) * 2); main()"
    )
    command = [sys.executable, "-c", limited, "train", "lm", file, "--out", tmp_path / "out", *shape]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert "not enough memory for `train` on poems.txt: another 2,048.0 MiB" in done.stderr
    assert "--micro-tokens" in done.stderr
