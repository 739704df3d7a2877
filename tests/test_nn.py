"""The reference network on its own."""

import pickle
from dataclasses import asdict, replace
from inspect import signature

import pytest
import torch

import glassformer as gf
from glassformer.nn import Cache, Taps
from glassformer.nn.feed_forward import ACTIVATIONS
from glassformer.nn.kernels import using
from glassformer.nn.positions import fixed_sinusoids
from support.compare import largest_gap
from support.networks import POSITIONS, SMALL, random_network

IDS = torch.tensor([[5, 9, 2, 31, 7, 7, 12, 40]])


def test_the_two_gelus_differ_as_published():
    x = torch.tensor(-2.7)
    assert float(ACTIVATIONS["gelu"](x)) == pytest.approx(-0.00936, abs=1e-5)
    assert float(ACTIVATIONS["gelu-tanh"](x)) == pytest.approx(-0.00889, abs=1e-5)


def test_sinusoids_have_the_values_of_the_formula():
    expected = torch.tensor([3.0, 0.03])
    assert largest_gap(fixed_sinusoids(4, 4)[3], torch.cat([expected.sin(), expected.cos()])) < 1e-6


@pytest.mark.parametrize("positions", POSITIONS)
def test_only_a_position_code_tells_order(positions):
    network = random_network(replace(SMALL, encoder_layers=2, positions=positions))
    gap = largest_gap(network(IDS).mean(dim=1), network(IDS.flip(1)).mean(dim=1))
    assert gap < 1e-5 if positions == "none" else gap > 1e-2


@pytest.mark.parametrize("positions", POSITIONS)
def test_a_decoder_cannot_see_ahead(positions):
    network = random_network(replace(SMALL, encoder_layers=0, decoder_layers=2, positions=positions))
    changed = IDS.index_fill(1, torch.tensor([3]), 1)
    gaps = (network(IDS) - network(changed)).abs().amax(dim=-1)[0]
    assert (gaps[:3] == 0).all()
    assert (gaps[3:] > 1e-4).all()


@pytest.mark.parametrize("positions", POSITIONS)
def test_a_prompt_in_pieces_gives_the_logits_of_the_whole(positions):
    network = random_network(replace(SMALL, encoder_layers=0, decoder_layers=2, positions=positions))
    cache = Cache()
    pieces = [network(piece, cache=cache) for piece in IDS.split([3, 1, 4], dim=1)]
    assert largest_gap(torch.cat(pieces, dim=1), network(IDS)) < 1e-5


@pytest.mark.parametrize("head", ["token-label", "sentence-label"])
@pytest.mark.parametrize("layers", [{"encoder_layers": 2}, {"encoder_layers": 0, "decoder_layers": 2}])
@pytest.mark.parametrize("positions", POSITIONS)
def test_padding_on_either_side_changes_nothing(positions, layers, head):
    network = random_network(replace(SMALL, positions=positions, head=head, labels=("a", "b"), **layers))
    padded = torch.nn.functional.pad(IDS, (2, 3))
    logits = network(padded, real=padded != 0)
    assert largest_gap(logits[:, 2:-3] if head == "token-label" else logits, network(IDS)) < 1e-5


@pytest.mark.parametrize("readable", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_row_with_every_key_masked_gives_no_nan(dtype, readable):
    network = random_network(replace(SMALL, decoder_layers=1, positions="relative")).to(dtype)
    nothing = torch.zeros_like(IDS, dtype=torch.bool)
    with using(readable):
        assert network(IDS, IDS, real=nothing, target_real=nothing).isfinite().all()
        assert network(IDS, IDS, taps=Taps(edits={"*.mask": lambda mask: mask - torch.inf})).isfinite().all()


def test_the_fused_kernel_serves_all_but_a_watched_layer_and_the_readable_engine(monkeypatch):
    fused, calls = torch.nn.functional.scaled_dot_product_attention, []

    def spy(q, k, v, mask, **options):
        calls.append((mask, options["is_causal"]))
        return fused(q, k, v, mask, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    spec = replace(SMALL, encoder_layers=2, decoder_layers=1)
    network, readable = random_network(spec), gf.Transformer(spec, engine="readable").requires_grad_(False)
    readable.load_state_dict(network.state_dict())
    assert largest_gap(network(IDS, IDS), readable(IDS, IDS)) < 1e-5
    assert calls == [(None, False), (None, False), (None, True), (None, False)]
    network(IDS, IDS, taps=Taps(["encoder.1.self.weights"]))
    assert len(calls) == 4 + 3


def test_a_new_model_learns_in_an_ordinary_loop():
    torch.manual_seed(0)
    network = gf.Transformer(gf.Spec(vocabulary=50, width=32, heads=4, encoder_layers=1, decoder_layers=1))
    assert network.head.output.weight is network.decoder.tokens.weight is network.encoder.tokens.weight
    optimiser, losses = torch.optim.AdamW(network.parameters(), lr=0.01), []
    for _ in range(40):
        loss = torch.nn.functional.cross_entropy(network(IDS, IDS[:, :-1])[0], IDS[0, 1:])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[0] == pytest.approx(torch.tensor(50.0).log().item(), abs=0.3)
    assert losses[-1] < 0.1
    assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoder_layers": 0}, "encoder_layers, decoder_layers or both"),
        ({"heads": 5, "head_size": 0}, "must divide width"),
        ({"kv_heads": 3}, "kv_heads"),
        ({"positions": "absolute"}, "positions must be one of"),
        ({"positions": "rotary", "head_size": 7}, "even"),
        ({"head": "sentence-label"}, "labels"),
        ({"labels": ("a", "b")}, "labels need the head"),
        ({"head": "next-token"}, "decoder_layers"),
        ({"width": 2.5}, "whole number"),
        ({"dropout": 2}, "dropout"),
    ],
)
def test_an_impossible_spec_is_refused(changes, message):
    with pytest.raises(gf.GlassformerError, match=message):
        replace(SMALL, **changes)


def test_sizes_that_were_left_out_follow_a_replacement():
    spec = gf.Spec(vocabulary=9, width=64, heads=4, encoder_layers=1)
    changes = {"width": 128, "heads": 1, "decoder_layers": 1}
    assert replace(spec, **changes) == gf.Spec(vocabulary=9, encoder_layers=1, **changes)
    assert replace(replace(spec, head_size=16), heads=8).head_size == 16


@pytest.mark.parametrize("name", ["kv_heads", "head_size", "ffn_width", "head"])
def test_a_value_that_is_taken_from_another_spec_is_kept(name):
    spec = gf.Spec(vocabulary=9, width=64, heads=4, encoder_layers=1)
    given, changes = {name: getattr(spec, name)}, {"width": 256, "heads": 8, "decoder_layers": 1}
    replaced, new = replace(spec, **changes, **given), gf.Spec(vocabulary=9, encoder_layers=1, **changes, **given)
    assert replaced == new != replace(spec, **changes)
    assert getattr(replace(replaced, width=512), name) == getattr(replace(new, width=512), name) == given[name]


def test_a_copy_of_a_spec_knows_what_was_given_and_shows_only_its_fields():
    spec = gf.Spec(vocabulary=9, width=64, heads=4, encoder_layers=1)
    narrow = pickle.loads(pickle.dumps(replace(spec, heads=2, head_size=spec.head_size)))
    assert gf.Transformer(narrow).encoder.blocks[0].self_attention.query.out_features == 2 * 16
    assert (replace(narrow, width=32).head_size, replace(narrow, width=32).ffn_width) == (16, 128)
    assert replace(narrow, head_size=0).head_size == 32
    assert list(asdict(narrow))[:2] == ["vocabulary", "width"]
    assert "head_size" in signature(gf.Spec).parameters


@pytest.mark.parametrize("readable", [False, True])
def test_the_stack_alone_decides_the_causal_mask(readable):
    decoder = random_network(replace(SMALL, encoder_layers=0, decoder_layers=1))
    decoder.decoder.causal = False
    with using(readable):
        assert largest_gap(decoder(IDS), random_network(SMALL)(IDS)) < 1e-5


def test_more_tokens_than_positions_is_refused():
    with pytest.raises(gf.GlassformerError, match=r"8 tokens.* 7"):
        gf.Transformer(replace(SMALL, context=7))(IDS)


def test_torch_compile_takes_the_network_as_one_graph():
    network = random_network(replace(SMALL, decoder_layers=1, positions="rotary"))
    assert largest_gap(torch.compile(network, backend="eager", fullgraph=True)(IDS, IDS), network(IDS, IDS)) < 1e-5


@pytest.mark.parametrize("positions", POSITIONS)
def test_every_tap_has_a_row_for_each_text(positions):
    taps = Taps(["*"])
    random_network(replace(SMALL, positions=positions))(IDS.repeat(3, 1), taps=taps)
    assert {len(value) for value in taps.recorded.values()} == {3}
