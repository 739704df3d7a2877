"""Asking for text or labels on a CPU imports neither PyTorch nor, once its kernels are compiled, Numba."""

import json

import pytest

from support.processes import in_another_process

ASK = """
import glassformer as gf
for precision in ("fp32", "int4"):
    load = lambda name: gf.load(name, precision=precision)
    assert load("translator").generate("我爱北京", beams=2) == "I love Beijing."
    assert "".join(load("poet-experts").stream("春江", temperature=0.8, top_p=0.9))
    assert load("poet").predict("床前明月") and load("poet").score("床前明月", "光").total < 0
    assert load("reader").fill("床前明[MASK]光") and load("reader").search("猫", ["狗"]) and repr(load("reader"))
    assert load({classifier!r}).classify("Hi") and load({tagger!r}).entities("Hi") is not None
    load({chatter!r}).chat("Hi", max_tokens=3)
print(sorted({{"torch", "numba"}} & sys.modules.keys()))
print(type(load("poet").logits("春")).__name__)
"""
COMMAND = """
import atexit
from glassformer import cli
atexit.register(lambda: print("torch" in sys.modules))
sys.argv = ["glassformer", *{words!r}]
cli.main()
"""


def test_the_library(tiny):
    heads = {"classifier": "ForSequenceClassification", "tagger": "ForTokenClassification"}
    code = ASK.format(
        chatter=str(tiny.usual("llama")), **{name: str(tiny.build("bert", head)) for name, head in heads.items()}
    )
    assert "torch" not in in_another_process(code).stdout
    assert in_another_process(code).stdout == "[]\nTensor\n"


@pytest.mark.parametrize(
    "words", ["translate 我爱北京 -m translator", "generate 春江", "predict 春", "fill 明[MASK]光", "info poet"]
)
def test_the_commands(words):
    assert in_another_process(COMMAND.format(words=words.split())).stdout.endswith("\nFalse\n")


def test_only_the_formats_in_use_are_compiled(tmp_path):
    in_another_process(COMMAND.format(words=["predict", "春"]), NUMBA_CACHE_DIR=str(tmp_path))
    assert {path.name.partition(".")[0] for path in tmp_path.iterdir()} == {
        "step",
        "norm",
        "matmul",
        "store",
        "attend",
        "fp32",
    }


def test_threads_are_counted_without_pytorch():
    code = "from glassformer.engines.machine import thread_count as n; own = n(); import torch; print([own, n()])"
    assert json.loads(in_another_process(code, OMP_NUM_THREADS="2").stdout)[0] == 2
    own, pytorchs = json.loads(in_another_process("import os; os.environ.pop('OMP_NUM_THREADS', 0)\n" + code).stdout)
    assert own == pytorchs
