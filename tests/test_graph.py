"""The step with a cache of fixed size. All but the capture by CUDA can be checked on a CPU."""

from dataclasses import replace

import pytest
import torch

import glassformer as gf
from glassformer.engines import graph
from glassformer.engines.runner import Runner
from support.compare import largest_gap
from support.networks import DECODER, LATENT, TRANSLATOR, random_network, texts
from support.texts import MIXED

SPECS = {
    "rotary": DECODER,
    "learned": replace(DECODER, positions="learned", context=30),
    "latent": replace(DECODER, **LATENT),
    "relative": TRANSLATOR,
}


@pytest.fixture
def graphs(monkeypatch):
    """Those that torch.compile has taken, each of which is a whole step."""
    taken = []
    torch.compiler.reset()
    monkeypatch.setattr(graph, "BACKEND", lambda module, inputs: taken.append(module) or module)
    return taken


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_sequences_that_fork_leave_and_take_turns_get_the_logits_of_their_whole_texts(graphs, monkeypatch, spec):
    monkeypatch.setattr(graph, "LEAST_SLOTS", 16)
    engine = graph.GraphEngine(Runner(network := random_network(spec)))
    sources = texts(5, 3, 4) if spec.encoder_layers else [[]] * 3
    handles, read = engine.start(sources), [[], [], []]

    def step(rows, tokens):
        for row, new, logits in zip(rows, tokens, engine.step([handles[row] for row in rows], tokens), strict=True):
            read[row] = read[row] + new
            whole = network(*(torch.tensor([ids]) for ids in (sources[row], read[row]) if ids))
            assert largest_gap(logits, whole[0, -1]) < 1e-4

    step([0, 1], texts(6, 2))
    step([2], texts(4))
    for turn, rows in enumerate([[0, 1]] * 3 + [[2]] * 2 + [[1, 0]] * 9 + [[1]] * 2):
        step(rows, texts(*[1] * len(rows), seed=turn))
    handles[2], sources[2], read[2] = handles[1].fork(5), sources[1], read[1][:5]
    for turn, rows in enumerate([[1], [2], [2], [0]]):
        step(rows, texts(1, seed=turn))
    assert len(graphs) == 2  # the cache doubled once


def test_a_model_writes_the_same_text_through_one_graph(tiny, graphs, monkeypatch):
    monkeypatch.setattr(graph, "LEAST_SLOTS", 1024)
    model, usual = gf.load(tiny.usual("llama"), engine="graph"), gf.load(tiny.usual("llama"))
    for text in MIXED:
        assert model.generate(text, min_tokens=12, max_tokens=12) == usual.generate(text, min_tokens=12, max_tokens=12)
    assert model.chat("Hi", max_tokens=9) == usual.chat("Hi", max_tokens=9)
    assert len(graphs) == 1
    assert model.generate(MIXED, max_tokens=6, beams=2) == usual.generate(MIXED, max_tokens=6, beams=2)


def test_experts_are_refused():
    with pytest.raises(gf.GlassformerError, match="experts"):
        gf.load("poet-experts", engine="graph")


def test_a_missing_compiler_is_named(graphs, monkeypatch):
    def fail(module, inputs):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(graph, "BACKEND", fail)
    with pytest.raises(gf.GlassformerError, match="Use the auto engine"):
        gf.load("poet", engine="graph").generate("春", max_tokens=3)


@pytest.mark.real
def test_pytorchs_own_compiler_takes_it():
    """It needs a C++ compiler, and a minute."""
    assert gf.load("translator", engine="graph").generate("我爱北京") == "I love Beijing."
