"""The compiled engine: its precisions, batches, threads and CPUs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import glassformer as gf
from glassformer.checkpoints.arrays import as_arrays, widened
from glassformer.engines.cpu import assembly, threads
from glassformer.engines.cpu.engine import PASS_ROWS, CompiledEngine
from glassformer.engines.cpu.layout import GROUP
from glassformer.engines.program import Part, Program, write_program
from glassformer.engines.pytorch import TorchEngine
from glassformer.engines.runner import Runner
from glassformer.nn.feed_forward import ACTIVATIONS
from support.compare import largest_gap
from support.networks import DECODER, DEEPSEEK, SMALL, TRANSLATOR, compiled, random_network, specs, texts
from support.processes import AVX2_ONLY, in_another_process, needs_avx2
from support.texts import MIXED

PRECISIONS = ["fp32", "bf16", "int8", "int4"]
WIDE = replace(DECODER, width=320, head_size=64, gated=True)  # its heads fill whole groups and panels


def engines(spec, precision="fp32"):
    network = random_network(spec)
    return compiled(network, precision), TorchEngine(Runner(network))


def test_bf16_only_rounds_the_weights():
    spec = replace(TRANSLATOR, width=70, head_size=6, ffn_width=300, gated=True, tied_head=False)
    fast, reference = engines(spec, "bf16")
    inputs = texts(1, 9, 70)
    ours, unrounded = list(fast.logits(inputs, inputs)), list(reference.logits(inputs, inputs))
    for module in reference.network.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight.copy_(module.weight.bfloat16())
    for logits, rounded, exact in zip(ours, reference.logits(inputs, inputs), unrounded, strict=True):
        assert largest_gap(logits, rounded) < 1e-4 < largest_gap(logits, exact) < 0.2


@settings(max_examples=40)
@given(specs(), st.sampled_from([1, 5, 13, 70]))
@pytest.mark.parametrize(("precision", "tolerance"), [("int8", 0.06), ("int4", 0.3)])
def test_any_spec_stays_near_the_reference_when_rounded(precision, tolerance, spec, length):
    assume(spec.head != "none")
    # All experts are chosen, for rounding may rightly tip a choice.
    spec = replace(spec, active_experts=spec.experts or spec.active_experts, active_groups=spec.expert_groups)
    fast, reference = engines(spec, precision)
    inputs = texts(length)
    (ours,), (expected,) = (one.logits(inputs, inputs * (len(spec.stacks) - 1)) for one in (fast, reference))
    assert np.abs(ours - expected).mean() < tolerance * max(expected.std(), 1)


def test_weights_published_in_bf16_give_fp32s_bits_from_less_memory():
    spec = replace(TRANSLATOR, width=128, head_scale=0.3)
    network = random_network(spec).bfloat16()
    program, published = write_program(network.plan), as_arrays(network.state_dict())
    narrow = CompiledEngine(program, published, "fp32")
    wide = CompiledEngine(program, {name: widened(tensor) for name, tensor in published.items()}, "fp32")
    assert np.array_equal(*(next(engine.logits(texts(20), texts(9))) for engine in (narrow, wide)))
    assert narrow.packed_bytes < 0.6 * wide.packed_bytes


def test_int4_takes_under_five_bits_a_weight():
    network = random_network(replace(DECODER, width=512, heads=8, kv_heads=8, gated=True))
    next((engine := compiled(network, "int4")).logits(texts(3)))
    assert 4 < 8 * engine.packed_bytes / network.plan.parameters < 5


def test_int8_confines_a_huge_channel_to_its_group():
    spec = replace(SMALL, width=256, head="masked-token", tied_head=False)
    network = random_network(spec)
    network.head.output.weight[:, 0] *= 1000
    network.encoder.output_norm.weight[:GROUP] = network.encoder.output_norm.bias[:GROUP] = 0  # that group is unread
    (ours,) = compiled(network, "int8").logits(texts(20))
    assert largest_gap(ours, network(torch.tensor(texts(20)))[0]) < 0.1


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "spec", [SMALL, DECODER, WIDE, TRANSLATOR, DEEPSEEK], ids=["encoder", "decoder", "wide", "both", "deepseek"]
)
def test_a_result_is_the_same_to_the_bit_in_any_batch(spec, precision):
    fast, _ = engines(spec, precision)
    inputs = texts(3, 200, 1, PASS_ROWS + 70, 64)

    def logits(batch):
        return list(fast.logits(batch, batch if spec is TRANSLATOR else None))

    for ids, together in zip(inputs, logits(inputs), strict=True):
        assert np.array_equal(logits([ids])[0], together)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("spec", [WIDE, TRANSLATOR, DEEPSEEK], ids=["wide", "both", "deepseek"])
def test_it_is_also_the_same_however_a_text_is_cut_into_steps(spec, precision):
    """Speculative decoding rests on this."""
    (fast, _), (ids, source) = engines(spec, precision), texts(sum(range(16)), 9 * (spec is TRANSLATOR))
    whole, handles = fast.step(fast.start([source]), [ids], each=True), fast.start([source])
    for count in range(1, 16):
        done = handles[0].length
        logits = fast.step(handles, [[*ids[done : done + count], *[1] * (count % 3)]], each=True)
        handles[0].take_back(count % 3)
        assert np.array_equal(logits[:count], whole[done : done + count])


@pytest.mark.parametrize("count", [1, 3, 9])
@pytest.mark.parametrize("spec", [DECODER, DEEPSEEK], ids=["dense", "deepseek"])
def test_any_number_of_threads_gives_the_same_bits(spec, count):
    fast, _ = engines(replace(spec, width=200))
    expected, usual = next(fast.logits(texts(150))), torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        assert np.array_equal(next(fast.logits(texts(150))), expected)
    finally:
        torch.set_num_threads(usual)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_polynomial_activations_are_as_exact_as_fp32(name):
    x = torch.cat([torch.linspace(-12, 12, 4001), torch.tensor([-1e6, -100, 100, 1e6])])
    steps = [
        {"op": "matmul", "weights": ["one"], "biases": [None], "source": 0, "target": 64},
        {"op": "activate", "activation": name, "target": 64, "size": 1, "gated": False},
    ]
    program = Program({"head": Part(steps, 128, (64, 65), [], 0)}, None, None)
    ours = CompiledEngine(program, {"one": np.ones((1, 1), np.float32)}, "fp32").head(x.numpy()[:, None])
    torch.testing.assert_close(
        torch.from_numpy(ours[:, 0]), ACTIVATIONS[name](x.double()).float(), atol=5e-7, rtol=5e-7
    )


def test_threads_can_share_a_model(tiny):
    def ask(model, text):
        return model.generate(text, max_tokens=8), model.chat(text, max_tokens=8), model.trace(text)["logits"].sum()

    expected = [ask(gf.load(tiny.usual("llama")), text) for text in MIXED]
    shared = gf.load(tiny.usual("llama"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: ask(shared, text), MIXED * 3)) == expected * 3


@pytest.mark.parametrize("before", ["predict", "embed"])  # after which the head is still to be packed
def test_a_thread_that_outlives_the_main_thread_can_go_on(tiny, before):
    code = (
        f"import threading, glassformer as gf; model = gf.load({str(tiny.usual('gpt2'))!r}); model.{before}('a')\n"
        "threading.Thread(target=lambda: threading.main_thread().join() or print(len(model.predict('a')))).start()"
    )
    assert in_another_process(code).stdout == "5\n"


ELSEWHERE = """
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
import torch
from support.networks import DECODER, SMALL, TRANSLATOR, compiled, random_network, specs, texts

torch.backends.mkldnn.enabled = False
spec = replace(SMALL, width=70, head_size=6, decoder_layers=1, positions="rotary")
network = random_network(spec)
for precision in ("fp32", "bf16", "int8", "int4"):
    engine = compiled(network, precision)
    def gap(length):
        ids = [list(range(length))]
        return abs(next(engine.logits(ids, ids)) - network(torch.tensor(ids), torch.tensor(ids))[0].numpy()).max()
    print(max(ThreadPoolExecutor(3).map(gap, range(1, 14))))
"""


@pytest.mark.parametrize("cpu", [{"NUMBA_CPU_NAME": "generic"}, pytest.param(AVX2_ONLY, marks=needs_avx2)], ids=str)
def test_an_older_cpu_without_onednn_or_a_compiler_gives_the_same_results(tmp_path, cpu):
    """Under Numba's workqueue layer, which aborts if two threads start parallel kernels. Then from the cache."""
    environment = cpu | {"NUMBA_THREADING_LAYER": "workqueue", "PATH": ""}
    first, second = (in_another_process(ELSEWHERE, NUMBA_CACHE_DIR=str(tmp_path), **environment) for _ in range(2))
    fp32, bf16, int8, int4 = map(float, first.stdout.split())
    assert fp32 < 1e-4
    assert max(bf16, int8) < 0.2
    assert int4 < 1
    assert second.stdout == first.stdout
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_channels_that_the_last_norm_amplifies_meet_exact_weights(precision):
    """GPT-2 has such channels. Rounded, they moved its perplexity by 2%."""
    spec = replace(DECODER, head_scale=0.5, head_bias=True)
    network = random_network(spec)
    network.decoder.output_norm.weight[[3, 17]] = 40.0
    x = torch.randn(5, spec.width, generator=torch.Generator().manual_seed(0))
    x[:, [3, 17]] *= 200
    logits = compiled(network, precision).head(x.numpy())
    assert largest_gap(logits, network.head(x)) < 0.02  # what rounding the quiet channels costs


def test_the_neurons_that_reach_thousands_meet_finer_weights(monkeypatch):
    network, ids = random_network(replace(WIDE, decoder_layers=1, ffn_bias=False, ffn_width=128)), texts(20)
    ffn = network.decoder.blocks[0].ffn
    ffn.gate.weight[5] *= 30
    ffn.up.weight[5] *= 30

    exact = network.decoder(torch.tensor(ids))[0].numpy()

    def error():
        return np.abs(next(compiled(network, "int4").vectors(ids)) - exact).mean()

    boosted = error()
    monkeypatch.setattr(assembly, "neuron_boosts", lambda *_: None)
    assert boosted < 0.8 * error()


def test_threads_whose_first_calls_coincide_share_one_pool(monkeypatch):
    """A second pool would be freed while its helpers still wrote to it."""
    monkeypatch.setattr(threads, "_pools", {})
    both = threading.Barrier(2)
    monkeypatch.setattr(threads, "_Pool", lambda: [both.wait()])
    with ThreadPoolExecutor(2) as callers:
        first, second = callers.map(threads._pool, [0, 0])
    assert first is second
