"""Mixtures of experts: the routers by hand, how checkpoints store them, and switching one off."""

import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file

import glassformer as gf
from glassformer.checkpoints.networks import make_network
from glassformer.explain.page_data import describe
from glassformer.explain.query_token import choose_focus
from glassformer.explain.selection import select
from glassformer.nn import Taps
from glassformer.nn.experts import route
from glassformer.plan import RoutingPlan
from support.compare import NEAR_TIE, gap_but_for_near_ties, largest_gap, run_oracle
from support.networks import DECODER, DEEPSEEK, EXPERTS, compiled, random_network, texts
from support.published import DEEPSEEK_V2_LITE, DEEPSEEK_V3, QWEN3_30B, QWEN_MOE
from support.tiny import MIXTURES, Oracle, edit_weights, redraw

TEXT = "The cat sat on 桌子"
PLAIN = RoutingPlan("softmax", active=2, groups=1, active_groups=1, judged_by=1, normalise=False, scale=1.0)
V3 = PLAIN._replace(scoring="sigmoid", judged_by=2, normalise=True, scale=2.5)


@pytest.mark.parametrize(
    ("plan", "scores", "bias", "expected"),
    [
        (PLAIN, [0.1, 0.4, 0.2, 0.3], None, [0, 0.4, 0, 0.3]),
        (PLAIN._replace(normalise=True), [0.1, 0.5, 0.1, 0.3], None, [0, 0.625, 0, 0.375]),
        (PLAIN, [0.25] * 4, None, [0.25, 0.25, 0, 0]),  # in a tie, the earlier
        (PLAIN._replace(groups=2), [0.05, 0.4, 0.25, 0.3], None, [0.05, 0.4, 0, 0]),  # V2 judges a group by its best
        (V3._replace(groups=2), [0.1, 0.9, 0.5, 0.75], [0.0] * 4, [0, 0, 1, 1.5]),  # and V3 by its best two
        (V3, [0.2, 0.8, 0.5, 0.4], [0.4, 0, 0, 0], [0.5, 2, 0, 0]),  # the bias chooses, and does not weigh
        (V3._replace(groups=2), [0.2, 0.8, 0.1, 0.1], [-1.0] * 4, [0.5, 2, 0, 0]),  # a closed group is not worth 0
    ],
)
def test_a_router_by_hand(plan, scores, bias, expected):
    logits = torch.tensor(scores).logit() if plan.scoring == "sigmoid" else torch.tensor(scores).log()
    assert route(logits, bias and torch.tensor(bias), plan).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("router", ["softmax", "sigmoid"])
def test_both_engines_break_an_exact_tie_alike(router):
    network = random_network(replace(DECODER, **EXPERTS, router=router, expert_groups=4, active_groups=2))
    for name, tensor in network.state_dict().items():
        tensor *= "router" not in name and "balancing" not in name
    assert largest_gap(next(compiled(network).logits(texts(9))), network(torch.tensor(texts(9)))[0]) < 1e-4


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_an_expert_that_is_not_chosen_is_not_read_but_a_broken_router_shows(precision):
    network = random_network(DEEPSEEK)
    (mixture := network.decoder.blocks[2].ffn).balancing_bias[5] = -9
    mixture.experts[5].down.bias.fill_(torch.nan)
    assert np.isfinite(next(compiled(network, precision).logits(texts(200)))).all()
    assert network(torch.tensor(texts(200))).isfinite().all()
    mixture.router.weight[3, 0] = torch.nan
    assert np.isnan(next(compiled(network, precision).logits(texts(9)))).all()
    assert network(torch.tensor(texts(9))).isnan().all()


@pytest.mark.parametrize("engine", ["auto", "readable"])
@pytest.mark.parametrize("family", MIXTURES)
def test_a_text_fed_in_pieces_gives_the_logits_of_transformers(tiny, family, engine):
    model, text = gf.load(tiny.usual(family), engine=engine, device="cpu"), TEXT * 15
    ids, runner = model.tokenize(text).ids, model.engine()
    handles, ends = runner.start([()]), [1, 2, 60, 64, 65, 66, 130, len(ids)]
    pieces = [runner.step(handles, [ids[start:end]], each=True) for start, end in zip([0, *ends], ends, strict=False)]
    assert largest_gap(np.concatenate(pieces), run_oracle(Oracle.open(tiny.usual(family)), text, None).logits[0]) < 5e-5


@pytest.mark.parametrize("family", MIXTURES)
def test_experts_load_stacked_too_and_are_saved_as_published(tiny, family, tmp_path):
    published, other = tiny.usual(family), tiny.copy(family)
    stacked = Oracle.open(published).model.state_dict()
    assert any(name.endswith("experts.gate_up_proj") for name in stacked)
    edit_weights(other, lambda _: stacked)
    assert torch.equal(gf.load(other).logits(TEXT), gf.load(published).logits(TEXT))
    gf.load(other).save(tmp_path)
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (tmp_path, published))
    assert ours.keys() == theirs.keys()
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)


def test_v3s_layer_for_the_token_after_next_is_left_out_and_kept(tiny, tmp_path):
    folder, extra = tiny.copy("deepseek_v3"), "model.layers.3.eh_proj.weight"
    edit_weights(folder, lambda own: own | {extra: torch.ones(24, 48)})
    assert torch.equal(gf.load(folder).logits(TEXT), gf.load(tiny.usual("deepseek_v3")).logits(TEXT))
    gf.load(folder).save(tmp_path)
    assert extra in load_file(tmp_path / "model.safetensors")


FIRST_EXPERT = "model.layers.1.mlp.experts.0.up_proj.weight"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda own: {"model.layers.4.eh_proj.weight": torch.ones(2)}, "more than it explains"),
        (lambda own: {"model.layers.1.mlp.experts.12.up_proj.weight": own[FIRST_EXPERT]}, "more than it explains"),
        (lambda own: {"model.layers.1.mlp.experts.down_proj": torch.ones(12, 24, 14)}, "two of"),
        (
            lambda own: {
                FIRST_EXPERT: own[FIRST_EXPERT].to(torch.float8_e4m3fn),
                f"{FIRST_EXPERT}_scale_inv": torch.ones(1),
            },
            "fp8 weights are not supported",
        ),
    ],
)
def test_weights_that_do_not_fit_are_refused(tiny, change, words):
    edit_weights(folder := tiny.copy("deepseek_v3"), lambda own: own | change(own))
    with pytest.raises(gf.GlassformerError, match=words):
        gf.load(folder)


def test_a_mixture_that_no_family_can_state_is_saved_in_our_own_layout(tiny, tmp_path):
    base = gf.load(tiny.usual("llama"))
    spec = replace(
        DEEPSEEK, vocabulary=base.spec.vocabulary, rotary_scaling=gf.load(tiny.usual("deepseek_v2")).spec.rotary_scaling
    )
    (model := base.with_network(random_network(spec))).save(tmp_path)
    assert (gf.load(tmp_path).checkpoint.family.name, gf.load(tmp_path).spec) == ("Glassformer", spec)
    assert torch.equal(gf.load(tmp_path).logits(TEXT), model.logits(TEXT))


def test_a_changed_balancing_bias_reaches_the_fast_engine(tiny):
    model = gf.load(tiny.usual("deepseek_v3"), device="cpu")
    before = model.logits(TEXT)
    model.network.decoder.blocks[1].ffn.balancing_bias[0] += 5
    assert largest_gap(model.logits(TEXT), model.trace(TEXT)["logits"]) < 1e-4 < largest_gap(model.logits(TEXT), before)
    assert torch.equal(gf.load(tiny.usual("deepseek_v3")).logits(TEXT), before)


@pytest.mark.parametrize("family", MIXTURES)
def test_the_taps_hold_the_routers_logits_and_the_weights_used(tiny, family):
    oracle, trace = Oracle.open(tiny.usual(family)), gf.load(tiny.usual(family)).trace(TEXT)
    given = []
    for module in oracle.model.modules():
        if type(module).__name__.endswith("Router"):
            module.register_forward_hook(lambda _, __, outputs: given.append(outputs))
    run_oracle(oracle, TEXT, None)
    for layer, (logits, weights, chosen) in zip(trace.plan.mixtures, given, strict=True):
        assert largest_gap(trace[f"{layer}.ffn.router"], logits) < 5e-5
        assert largest_gap(trace[f"{layer}.ffn.routing"], torch.zeros_like(logits).scatter(1, chosen, weights)) < 5e-5


def test_an_expert_that_is_switched_off_is_one_that_gives_zeros(tiny):
    model, silenced = (gf.load(tiny.usual("deepseek_v3")) for _ in range(2))
    busiest = model.trace(TEXT)["decoder.1.ffn.routing"].sum(dim=0).topk(2).indices.tolist()
    edits = model.switch_off(experts=[("decoder", 1, expert) for expert in busiest])
    for expert in busiest:
        silenced.network.decoder.blocks[1].ffn.experts[expert].down.weight.data.zero_()
    off = model.logits(TEXT, edits=edits)
    assert largest_gap(off, silenced.logits(TEXT)) < 1e-4 < 0.1 < largest_gap(off, model.logits(TEXT))
    assert model.generate(TEXT, max_tokens=12, edits=edits) == silenced.generate(TEXT, max_tokens=12)


@pytest.mark.parametrize(
    ("family", "experts", "words"),
    [
        ("llama", [("decoder", 0, 0)], "no experts"),
        ("deepseek_v3", [("decoder", 0, 0)], "one plain feed-forward"),
        ("deepseek_v3", [("decoder", 1, 12)], "The expert"),
        ("deepseek_v3", [("decoder", 1, -1)], "The expert"),
        ("deepseek_v3", [("encoder", 1, 0)], "The stack"),
        ("deepseek_v3", ("decoder", 1, 0), "a list of"),
        ("deepseek_v3", 3, "take a list"),
    ],
)
def test_an_expert_that_does_not_exist_is_refused(tiny, family, experts, words):
    with pytest.raises(gf.GlassformerError, match=words):
        gf.load(tiny.usual(family)).switch_off(experts=experts)


def test_info_gives_the_active_weights_and_the_cache(tiny, run):
    facts = json.loads(run("info", folder := tiny.usual("deepseek_v3"), "--json").out)
    assert facts["parameters"] == sum(map(torch.numel, load_file(folder / "model.safetensors").values()))
    assert facts["parameters"] - facts["active_parameters"] == 2 * (12 - 3) * 3 * 24 * 14
    assert facts["cache_bytes_per_token"] == 3 * (14 + 8) * 4
    assert all(words in run("info", folder).out for words in ("cache bytes per token  264", "router"))
    assert "router" not in run("info", "poet").out


@pytest.mark.parametrize(("nudge", "is_forgiven"), [(1e-5, True), (0.3, False)])
def test_the_comparison_forgives_a_near_tie_and_nothing_more(tiny, nudge, is_forgiven):
    """The first token's third and fourth experts are put `nudge` apart, one way for them and the other way for us."""
    model, oracle = gf.load(tiny.usual("granitemoe")), Oracle.open(tiny.usual("granitemoe"))
    block, given = model.network.decoder.blocks[0], model.trace("The cat")
    x = block.ffn_norm(given["decoder.0.self.residual"][0]).detach()
    logits, order = given["decoder.0.ffn.router"][0].sort(descending=True)
    middle, theirs = (logits[2] + logits[3]) / 2, oracle.model.model.layers[0].block_sparse_moe.router
    for router, sign in ((block.ffn.router, 1), (theirs, -1)):
        for place, side in ((2, sign), (3, -sign)):
            router.weight.data[order[place]] += (middle + side * nudge / 2 - logits[place]) * x / x.square().sum()
    assert largest_gap(model.logits("The cat"), run_oracle(oracle, "The cat", None).logits[0]) > 0.01
    assert (gap_but_for_near_ties(model.logits("The cat"), oracle, "The cat")[0] < 1e-3) == is_forgiven


def test_a_network_in_bf16_keeps_its_routers_exact(tiny):
    model, taps = gf.load(tiny.usual("deepseek_v3")), Taps(["*.router"])
    network = make_network(model.checkpoint, "cpu", torch.bfloat16)
    assert network(torch.tensor([model.tokenize(TEXT).ids]), taps=taps).isfinite().all()
    logits = taps.recorded["decoder.1.ffn.router"]
    assert network.decoder.blocks[1].ffn.experts[0].up.weight.dtype == torch.bfloat16
    assert not torch.equal(logits, logits.bfloat16().float())


def test_the_page_describes_a_router_as_the_user_has_changed_it(tiny):
    model = gf.load(tiny.usual("deepseek_v3"))
    mixture = model.network.decoder.blocks[2].ffn
    mixture.routing = mixture.routing._replace(active=5)
    trace = model.trace(TEXT)
    scene = describe(trace, select(trace, choose_focus(trace, None, None, None)))
    assert [one["active"] for one in scene["mixtures"]] == [3, 5]


@pytest.mark.parametrize(
    ("config", "tokens"),
    [(DEEPSEEK_V2_LITE, 4200), (DEEPSEEK_V3, 4200), (QWEN_MOE, 300), (QWEN3_30B, 300)],
    ids=["V2-Lite", "V3", "Qwen1.5-MoE", "Qwen3-30B"],
)
def test_a_published_config_matches_when_only_its_widths_and_layers_are_cut(tiny, config, tokens):
    """Only the last layer has experts, so a near-tie in its router touches one token. Those are left out."""
    layers = 2 if "first_k_dense_replace" in config else 1
    cut = {"hidden_size": 32, "intermediate_size": 40, "moe_intermediate_size": 8, "num_hidden_layers": layers}
    cut |= {"shared_expert_intermediate_size": 24, "num_attention_heads": 2, "num_key_value_heads": 2}
    cut |= {"first_k_dense_replace": 1, "vocab_size": gf.load(tiny.usual(config["model_type"])).spec.vocabulary}
    config = config | {key: value for key, value in cut.items() if key in config}
    theirs = tf.AutoModelForCausalLM.from_config(tf.AutoConfig.for_model(**deepcopy(config)))
    redraw(theirs, seed=0)
    theirs.save_pretrained(folder := tiny.copy(config["model_type"]))
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")

    model, ids = gf.load(folder, device="cpu"), texts(tokens)[0]
    trace = model.trace(gf.Tokens(ids), keep=["*.router", "logits"])
    logits, mixture = trace[f"decoder.{layers - 1}.ffn.router"], model.origin.network.decoder.blocks[-1].ffn
    nudges = NEAR_TIE * torch.randn(20, *logits.shape, generator=torch.Generator().manual_seed(0))
    chosen = route(logits + nudges, mixture.balancing_bias, mixture.routing) > 0
    is_clear = (chosen == chosen[0]).all(dim=0).all(dim=1)
    with torch.no_grad():
        expected = Oracle.open(folder).model(torch.tensor([ids])).logits[0]
    assert is_clear.float().mean() > 0.97
    for ours in (model.logits(gf.Tokens(ids)), trace["logits"]):
        assert largest_gap(ours[is_clear], expected[is_clear]) < 1e-3
