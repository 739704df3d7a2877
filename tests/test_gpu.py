"""nn/ on CUDA, against the compiled engine on the CPU."""

import pytest
import torch

import glassformer as gf
from support.compare import largest_gap
from support.texts import MIXED
from support.tiny import FAMILIES, WRITERS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.3)])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_traces_match_the_cpu(tiny, family, precision, tolerance):
    gpu, cpu = gf.load(tiny.usual(family), precision=precision), gf.load(tiny.usual(family), device="cpu")
    targets = MIXED[::-1] if cpu.kind == "encoder-decoder" else None
    assert gpu.device.type == "cuda"
    traces = gpu.trace(MIXED, target=targets, keep="logits")
    for ours, trace, expected in zip(
        gpu.logits(MIXED, target=targets), traces, cpu.logits(MIXED, target=targets), strict=True
    ):
        assert largest_gap(ours, expected) < tolerance
        assert largest_gap(trace["logits"], expected) < tolerance


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("family", WRITERS)
def test_text_matches_the_cpu(tiny, family, beams):
    gpu, cpu = (gf.load(tiny.usual(family), device=device) for device in ("cuda", "cpu"))
    assert gpu.generate(MIXED, max_tokens=10, beams=beams) == cpu.generate(MIXED, max_tokens=10, beams=beams)


def test_int8_stays_on_the_cpu(tiny):
    assert gf.load(tiny.usual("gpt2"), precision="int8").device.type == "cpu"
    with pytest.raises(gf.GlassformerError, match="CPU only"):
        gf.load(tiny.usual("gpt2"), precision="int8", device="cuda")


@pytest.mark.parametrize("family", ["llama", "gpt2", "t5"])
def test_the_captured_step_writes_the_same(tiny, family):
    captured, plain = (gf.load(tiny.usual(family), engine=engine) for engine in ("graph", "auto"))
    assert captured.generate(MIXED, max_tokens=20) == plain.generate(MIXED, max_tokens=20)
