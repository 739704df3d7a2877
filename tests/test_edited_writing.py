"""Writing with edits takes the cache wherever that gives the result of computing the whole text again."""

import pytest
import torch

import glassformer as gf
from glassformer.engines.whole_text import WholeTextEngine
from glassformer.plan.taps import tap_shapes
from support.compare import largest_gap
from support.networks import texts


def write(model, edits):
    """Steps with and without the cache. Returns whether it was kept to the end."""
    engine = model.engine(edits)
    sources = texts(4) if model.kind == "encoder-decoder" else [()]
    engines = [(one, one.start(sources)) for one in (engine, WholeTextEngine(engine.run, engine.taps))]
    for seed, length in enumerate([3, 1, 2, 1]):
        cached, whole = (one.step(handles, texts(length, seed=seed), each=True) for one, handles in engines)
        assert largest_gap(cached, whole) < 1e-4, edits
    return engines[0][1][0].may_cache


def last_row(x):
    x[..., -1, :] *= 0.5
    return x


def by_position(x):
    return x * (1 - 0.05 * torch.arange(x.shape[-2]))[:, None]


def by_length(x):
    return x * (1 - 0.05 * x.shape[-2])


@pytest.mark.parametrize("family", ["gpt2", "qwen3", "t5"])
def test_any_edit_of_any_tap_gives_the_result_of_the_whole_text(tiny, family):
    model = gf.load(tiny.usual(family))
    for tap in tap_shapes(model.plan, dict.fromkeys(model.plan.stacks, 1)):
        if ".1." not in tap:
            assert write(model, {tap: by_position}) == (not tap.endswith("self.products") or "encoder" in tap), tap
            for edit in (last_row, by_length, torch.zeros_like, torch.ones_like, lambda x: x.flip(-2), torch.neg):
                write(model, {tap: edit})


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5"])
def test_the_usual_edits_keep_the_cache_unless_they_lift_the_mask(tiny, family):
    model = gf.load(tiny.usual(family))
    links = [("decoder", 0, 1, 4, 2), ("decoder", 1, 0, 0, 0)]
    assert write(model, model.switch_off(heads=[("decoder", 1, 2)], links=links, positions=True))
    assert write(model, {"decoder.0.output": lambda x: x + 1, "logits": last_row})
    assert not write(model, model.switch_off(mask=True))
    assert not write(model, {"decoder.0.output": last_row})


def test_the_network_reads_each_token_once(tiny):
    model, read = gf.load(tiny.usual("gpt2")), []
    model.origin.network.decoder.tokens.register_forward_hook(lambda _, inputs, __: read.append(inputs[0].shape[1]))
    model.generate(gf.Tokens([5, 6, 7]), edits=model.switch_off(heads=[("decoder", 0, 0)]), min_tokens=4, max_tokens=4)
    assert read == [3, 1, 1, 1]


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_an_edit_that_changes_nothing_gives_the_same_beams(tiny, family):
    model, options = gf.load(tiny.usual(family)), {"beams": 3, "max_tokens": 8}
    assert model.generate("The cat", edits={"*.k": torch.clone, "*.output": torch.clone}, **options) == model.generate(
        "The cat", **options
    )
