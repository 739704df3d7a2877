"""model.network and with_network: a change takes effect, or the user is told."""

import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

import glassformer as gf
from glassformer.engines.cpu.engine import CompiledEngine
from glassformer.explain.answers import read_step
from support.compare import largest_gap, run_oracle
from support.tiny import FAMILIES, Oracle

TEXT, OTHER = "The cat sat on 桌子", "I love it"
both_engines = pytest.mark.parametrize("engine", ["auto", "readable"])


class Blur(nn.Module):
    """It mixes all tokens, later ones too, so padding or a cache would change its result."""

    def forward(self, x):
        return x.mean(dim=1, keepdim=True).expand_as(x)


@torch.no_grad()
def by_hand(model, text):
    return copy.deepcopy(model.network).eval()(torch.tensor([model.tokenize(text).ids]))[0]


def greedy_by_hand(model, text, count):
    ids = model.tokenize(text).ids
    for _ in range(count):
        ids = [*ids, int(by_hand(model, gf.Tokens(ids))[-1].argmax())]
    return model.checkpoint.tokenizers.target.decode(ids[-count:], continues=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_network_trained_by_hand_is_asked_traced_and_saved(tiny, tmp_path, family):
    model = gf.load(tiny.usual(family))
    target = OTHER if model.kind == "encoder-decoder" else None
    before, trace = model.logits(TEXT, target=target), model.trace(TEXT, target=target)
    ids = [torch.tensor([tokens.ids]) for tokens in trace.tokens.values()]
    optimiser = torch.optim.AdamW(model.network.train().parameters(), lr=0.01, fused=True)
    model.network(*ids).square().mean().backward()
    optimiser.step()

    after = model.logits(TEXT, target=target)
    assert largest_gap(after, before) > 0.1
    assert largest_gap(model.trace(TEXT, target=target)["logits"], after) < 1e-4
    assert all(module.training for module in model.network.modules())
    assert isinstance(model.engine(), CompiledEngine)
    model.save(tmp_path)
    assert torch.equal(gf.load(tmp_path).logits(TEXT, target=target), after)
    assert largest_gap(run_oracle(Oracle.open(tmp_path), TEXT, target).logits[0], after) < 1e-4
    assert torch.equal(gf.load(tiny.usual(family)).logits(TEXT, target=target), before)


def swap_rows(network):
    weight = network.decoder.blocks[0].ffn.up.weight.data
    weight[[0, 1]] = weight[[1, 0]]


def share_a_block(network):
    network.decoder.blocks[1] = network.decoder.blocks[0]


def untie(network):
    network.head.output.weight = nn.Parameter(network.head.output.weight.detach().flip(0))


SAVED = {
    "through .data": lambda network: network.decoder.blocks[1].ffn.down.weight.data.zero_(),
    "through NumPy": lambda network: network.decoder.positions.weight.detach().numpy().fill(0),
    "two rows swapped": swap_rows,
    "a shared block": share_a_block,
    "an untied head": untie,
    "PyTorch's Linear": lambda network: setattr(network.decoder.blocks[0].ffn, "up", nn.Linear(24, 96)),
    "PyTorch's LayerNorm": lambda network: setattr(network.decoder, "output_norm", nn.LayerNorm(24)),
}
REFUSED = {
    "blocks.0.ffn is a Blur": lambda network: setattr(network.decoder.blocks[0], "ffn", Blur()),
    "blocks.0.self_attention is a Blur": lambda network: setattr(network.decoder.blocks[0], "self_attention", Blur()),
    "blocks.1.ffn is a Sequential": lambda network: setattr(
        network.decoder.blocks[1], "ffn", nn.Sequential(nn.Linear(24, 24), nn.Dropout(0.5))
    ),
    "blocks.0 is a Identity": lambda network: network.decoder.blocks.__setitem__(0, nn.Identity()),
    "blocks.1 has been removed": lambda network: network.decoder.blocks.pop(1),
    "blocks.2 is an added Block": lambda network: network.decoder.blocks.append(network.decoder.blocks[0]),
    "self_attention has another scale": lambda network: setattr(network.decoder.blocks[0].self_attention, "scale", 0),
    "ffn has another activation": lambda network: setattr(network.decoder.blocks[0].ffn, "activation", torch.sin),
    "decoder has another causal": lambda network: setattr(network.decoder, "causal", False),
    "ffn has another forward": lambda network: setattr(network.decoder.blocks[0].ffn, "forward", lambda x: -x),
    "the network has a forward hook": lambda network: network.register_forward_hook(lambda _, __, out: out.roll(1, -1)),
    "ffn.down has the tensors": lambda network: setattr(network.decoder.blocks[0].ffn.down, "bias", None),
}


@both_engines
@pytest.mark.parametrize("name", SAVED | REFUSED)
def test_any_change_takes_effect_and_is_saved_or_refused_by_name(tiny, tmp_path, name, engine):
    model = gf.load(tiny.usual("gpt2"), engine=engine)
    network, before = model.network, model.logits(TEXT)
    torch.manual_seed(0)
    (SAVED | REFUSED)[name](network)

    expected = by_hand(model, TEXT)
    assert largest_gap(expected, before) > 0.01
    assert largest_gap(model.logits([OTHER, TEXT])[1], expected) < 1e-4
    assert largest_gap(model.trace(TEXT)["logits"], expected if "hook" not in name else before) < 1e-4
    assert model.generate([TEXT, OTHER], max_tokens=4)[0] == greedy_by_hand(model, TEXT, 4)
    if name in SAVED:
        model.save(tmp_path)
        assert largest_gap(gf.load(tmp_path).logits(TEXT), expected) < 1e-4
    else:
        with pytest.raises(gf.GlassformerError, match=f"cannot be saved.*{name}"):
            model.save(tmp_path / "model")
        assert not list(tmp_path.iterdir())


@both_engines
def test_a_chat_does_not_go_on_from_the_old_weights_cache(tiny, engine):
    model, question = gf.load(tiny.usual("llama"), engine=engine), f"{TEXT} " * 5
    network = model.network
    before = model.chat(question, max_tokens=8)
    network.decoder.blocks[0].self_attention.value.weight.data.neg_()
    expected = gf.load(tiny.usual("llama")).with_network(copy.deepcopy(network)).chat(question, max_tokens=8)
    assert model.chat(question, max_tokens=8) == expected != before


def test_only_a_change_costs_packing_again_and_the_precision_stays(tiny):
    model = gf.load(tiny.usual("gpt2"), precision="int8")
    before, engine = model.logits(TEXT), model.engine()
    model.network.decoder.tokens.weight.sum().backward()
    assert model.engine() is engine
    other = model.with_network(copy.deepcopy(model.network))
    assert largest_gap(other.logits(TEXT), before) < 0.05
    other.network.decoder.output_norm.bias.data += 1
    assert 1e-4 < largest_gap(other.logits(TEXT), by_hand(other, TEXT)) < 0.2
    assert torch.equal(model.logits(TEXT), before)


def test_two_models_of_one_network_are_pointed_out(tiny, caplog):
    model = gf.load(tiny.usual("gpt2"))
    assert model.with_network(model.network).network is model.network
    assert "deepcopy" in caplog.text


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("gpt2", {"positions": "rotary"}),
        ("qwen3", {"width": 32}),
        ("llama", {"decoder_layers": 1}),
        ("marian", {"width": 12}),
        ("bert", {"head": "token-label", "labels": ("a", "b"), "tied_head": False}),
    ],
)
def test_a_new_network_of_another_shape_gets_the_tokenizer_and_the_settings(tiny, tmp_path, family, changes):
    model = gf.load(tiny.usual(family))
    new = model.with_network(gf.Transformer(replace(model.spec, **changes)))
    new.save(tmp_path)
    loaded, target = gf.load(tmp_path), OTHER if family == "marian" else None
    assert loaded.tokenize(TEXT) == model.tokenize(TEXT)
    assert replace(loaded.spec, dropout=0) == replace(new.spec, dropout=0) != replace(model.spec, dropout=0)
    assert loaded.checkpoint.generation == model.checkpoint.generation
    assert torch.equal(loaded.logits(TEXT, target=target), new.logits(TEXT, target=target))


def test_a_tap_that_a_swapped_module_lacks_is_refused_and_its_own_is_offered(tiny):
    class Tapped(nn.Module):
        def forward(self, x, taps):
            return taps("mine", x.tanh())

    model = gf.load(tiny.usual("gpt2"))
    model.network.decoder.blocks[0].ffn = Tapped()
    with pytest.raises(gf.GlassformerError, match="No tap"):
        model.predict(TEXT, edits={"decoder.0.ffn.hidden": torch.zeros_like})
    trace = model.trace(TEXT, keep="decoder.0.ffn.*", edits={"decoder.0.ffn.mine": torch.ones_like})
    assert list(trace) == ["decoder.0.ffn.mine", "decoder.0.ffn.output"]
    assert (trace["decoder.0.ffn.output"] == 1).all()


def test_an_edit_that_would_miss_a_wrapped_layer_is_refused(tiny):
    class Wrapper(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, x, bias, angles, memory, cache):
            return self.inner(x, bias=bias, angles=angles, memory=memory, cache=cache)

    model = gf.load(tiny.usual("llama"))
    before, block = model.logits(TEXT), model.network.decoder.blocks[0]
    block.self_attention = Wrapper(block.self_attention)
    assert largest_gap(model.logits(TEXT), before) < 1e-4
    with pytest.raises(gf.GlassformerError, match=r"decoder.0.self.mixed cannot be edited"):
        model.predict(TEXT, edits={"*.mixed": torch.zeros_like})
    with pytest.raises(gf.GlassformerError, match="No tap"):
        model.head_effects(TEXT)
    model.network.decoder.blocks.append(block)
    with pytest.raises(gf.GlassformerError, match="has 3 blocks"):
        model.patch(TEXT, TEXT, torch.sum, over="layers")


def test_a_hook_sees_only_the_users_text_and_reaches_the_lens(tiny):
    model, seen = gf.load(tiny.usual("bert")), []
    model.network.encoder.segments.register_forward_hook(lambda _, __, out: seen.append(1) or -out)
    model.network.register_forward_hook(lambda _, __, out: out / 2)
    model.trace(TEXT, keep="logits")
    assert seen == [1]
    ours, expected = model.lens("a [mask] b")[-1][0], model.fill("a [mask] b")[0][0]
    assert (ours.token, ours.probability) == (expected.token, pytest.approx(expected.probability, abs=1e-5))


def test_a_weight_that_is_put_back_gives_the_answer_back(tiny):
    model = gf.load(tiny.usual("gpt2"))
    table = model.network.decoder.positions.weight
    table.data *= 2
    before, saved = model.logits(TEXT), table.data.clone()
    table.data.zero_()
    table.data = saved
    assert torch.equal(model.logits(TEXT), before)


def test_an_earlier_trace_is_not_read_with_a_later_head(tiny):
    model = gf.load(tiny.usual("gpt2"))
    network, trace = model.network, model.trace(TEXT)
    assert len(read_step(trace, 0).by_layer) == 2
    network.decoder.output_norm.weight.data.neg_()
    assert read_step(trace, 0).by_layer == []


def test_a_replaced_spec_is_pointed_out(tiny):
    model = gf.load(tiny.usual("gpt2"))
    model.network.spec = replace(model.spec, scale_scores=False)
    with pytest.raises(gf.GlassformerError, match="not rebuilt"):
        model.predict(TEXT)


def test_the_readable_engine_goes_with_its_network(tiny):
    auto, readable = (gf.load(tiny.usual("gpt2"), engine=engine) for engine in ("auto", "readable"))
    assert (auto.network.readable, readable.network.readable) == (False, True)
    assert auto.with_network(readable.network).runtime.readable


def test_a_wrapper_that_would_lose_the_mask_fails_aloud(tiny):
    model = gf.load(tiny.usual("gpt2"))
    block = model.network.decoder.blocks[0]
    block.self_attention = nn.Sequential(block.self_attention, nn.Tanh())
    with pytest.raises(TypeError, match=r"bias.*angles.*memory"):
        model.predict(TEXT)


def test_only_a_transformer_is_taken(tiny):
    with pytest.raises(gf.GlassformerError, match="not a Linear"):
        gf.load(tiny.usual("gpt2")).with_network(nn.Linear(2, 2))
