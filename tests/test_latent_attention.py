"""Latent attention and YaRN, with the options of DeepSeek's and Qwen's published configs."""

from dataclasses import replace

import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.configs import described
from glassformer.engines.cpu.layout import PANEL
from glassformer.nn import Cache
from glassformer.nn.planning import make_plan
from support.compare import largest_gap, measure_gaps
from support.consistency import assert_consistent
from support.networks import compiled, random_network, texts
from support.published import DEEPSEEK_V2_LITE, DEEPSEEK_V3, QWEN3_30B, QWEN_MOE, QWEN_YARN
from support.tiny import Oracle, edit_json


def plan_of(config):
    return make_plan(described(config)[0])


@pytest.mark.parametrize(
    ("config", "total", "active"),
    [(DEEPSEEK_V2_LITE, 15.7, 2.7), (DEEPSEEK_V3, 671.0, 37.6), (QWEN_MOE, 14.3, 2.7), (QWEN3_30B, 30.5, 3.4)],
    ids=["V2-Lite", "V3", "Qwen1.5-MoE", "Qwen3-30B"],
)
def test_a_published_config_has_its_billions_of_weights(config, total, active):
    plan = plan_of(config)
    assert (round(plan.parameters / 1e9, 1), round(plan.active_parameters / 1e9, 1)) == (total, active)


@pytest.mark.parametrize(("config", "gain"), [(DEEPSEEK_V2_LITE, 1.59), (DEEPSEEK_V3, 1.87)], ids=["V2-Lite", "V3"])
def test_deepseeks_yarn_sharpens_the_scores_and_leaves_the_table(config, gain):
    attention = plan_of(config).last_stack.blocks[0].attentions["self"]
    assert (round(attention.scale * 192**0.5, 2), attention.rotary.gain) == (gain, 1)


def test_at_v2_lites_layer_shape_both_caches_hold_576_numbers_a_token():
    small = {
        "decoder_layers": 2,
        "vocabulary": 50,
        "ffn_width": 64,
        "experts": 8,
        "expert_width": 8,
        "shared_expert_width": 8,
    }
    network, (ids,) = random_network(replace(described(DEEPSEEK_V2_LITE)[0], **small)), texts(2 * PANEL)
    expected = network(torch.tensor([ids]), cache=(cache := Cache()))[0]
    assert sum(x.numel() for layer in cache.layers.values() for x in layer.own) == 576 * 2 * len(ids)

    engine = compiled(network)
    (text,) = engine.start([()])
    engine.step([text], [ids[:-1]])
    assert largest_gap(engine.step([text], [ids[-1:]]), expected[-1:]) < 1e-4
    assert sum(x.nbytes for page in text.pages for slot in page.memory.slots for x in slot) == 4 * 576 * 2 * len(ids)
    assert network.plan.cached == 576 * 2


def test_more_heads_than_a_panel_has_columns():
    heads = {"heads": 70, "head_size": 4, "rotary_size": 2, "value_size": 3, "latent_size": 9}
    network = random_network(gf.Spec(vocabulary=50, width=16, decoder_layers=1, positions="rotary", **heads))
    assert largest_gap(next(compiled(network).logits(texts(70))), network(torch.tensor(texts(70)))[0]) < 1e-4


@pytest.mark.parametrize("family", ["qwen2", "qwen3", "qwen3_moe"])
def test_yarn_added_as_qwens_cards_say_reaches_past_the_original_length(tiny, family):
    folder, scaling = tiny.copy(family), QWEN_YARN | {"original_max_position_embeddings": 64}
    edit_json(
        folder / "config.json", rope_parameters=..., rope_theta=1e6, rope_scaling=scaling, max_position_embeddings=64
    )
    model, text = gf.load(folder, device="cpu"), "The cat sat on 桌子" * 15
    assert 2 * 64 < len(model.tokenize(text).ids) <= model.spec.context == 4 * 64
    assert measure_gaps(model, Oracle.open(folder), [text, "Yes"])["logits"] < 5e-5


def test_keys_and_values_in_a_trace_are_made_from_its_latent(tiny):
    model = gf.load(tiny.usual("deepseek_v3"))
    assert_consistent(model, "The cat sat on", None, 1e-4)
    trace = model.trace("The cat sat on")
    made = trace["decoder.1.self.latent"] @ model.checkpoint.weights["decoder.blocks.1.self_attention.kv_up.weight"].T
    k, v = made.unflatten(1, (4, -1)).transpose(0, 1).split([6, 5], dim=-1)
    assert max(largest_gap(trace["decoder.1.self.k"][..., :6], k), largest_gap(trace["decoder.1.self.v"], v)) < 1e-5
    assert (trace["decoder.1.self.k"][..., 6:] == trace["decoder.1.self.k"][0, :, 6:]).all()


def test_writing_with_an_edited_latent_is_as_with_whole_texts(tiny):
    model, ids = gf.load(tiny.usual("deepseek_v3")), texts(9)[0]
    edits = {"*.latent": lambda latent: latent * torch.arange(1, len(latent) + 1)[:, None] / 4}
    engine = model.engine(edits)
    handles = engine.start([()])
    for end in range(1, len(ids) + 1):
        assert (
            largest_gap(
                engine.step(handles, [ids[end - 1 : end]]), model.logits(gf.Tokens(ids[:end]), edits=edits)[-1:]
            )
            < 1e-4
        )
    assert handles[0].may_cache


@pytest.mark.parametrize(
    "outer", [{"original_max_position_embeddings": 20}, {"attention_factor": 2.0}, {"mscale_all_dim": 3.0}], ids=str
)
@pytest.mark.parametrize("family", ["qwen3", "deepseek_v3"])
def test_a_yarn_setting_outside_its_table_counts_as_in_transformers(tiny, family, outer):
    scaling = QWEN_YARN | {"original_max_position_embeddings": 256, "rope_theta": 1e4}
    edit_json((folder := tiny.copy(family)) / "config.json", rope_parameters=scaling, **outer)
    assert (
        measure_gaps(gf.load(folder, device="cpu"), Oracle.open(folder), ["The cat sat on 桌子" * 3])["logits"] < 5e-5
    )
