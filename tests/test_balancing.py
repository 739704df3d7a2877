"""Training with experts: the preset, and evening out their load."""

import json
from dataclasses import replace

import pytest
import torch

import glassformer as gf
from glassformer.experiments.prose import Prose
from glassformer.experiments.small import new_transformer, plain_recipe, small_spec
from glassformer.nn import Taps
from glassformer.training.loop.distributed import World
from glassformer.training.loop.examples import Example, numbers
from glassformer.training.loop.update import Stepper
from support.compare import measure_gaps
from support.networks import DEEPSEEK, EXPERTS, TRANSLATOR, random_network, texts
from support.tiny import Oracle
from support.training_files import write_file

QUICK = {"progress": False, "device": "cpu", "precision": "fp32"}


def stepper_of(network, balance=1, dtype=torch.float32):
    recipe = replace(plain_recipe(steps=1), learning_rate=0.03, balance=balance)
    return Stepper(network.requires_grad_(), recipe, World(torch.device("cpu")), dtype, 2**31, readable=False)


def examples(*lengths, seed=0):
    return [Example.of_next_tokens(numbers(ids)) for ids in texts(*lengths, seed=seed)]


@pytest.mark.parametrize("spec", [DEEPSEEK, replace(TRANSLATOR, **EXPERTS)], ids=lambda spec: spec.kind)
def test_padding_counts_towards_no_load(spec):
    network, batch = random_network(spec), examples(40, 3, 5)
    if spec.encoder_layers:
        batch = [replace(one, source=numbers(ids)) for one, ids in zip(batch, texts(2, 30, 4), strict=True)]
    taken = dict.fromkeys(network.plan.mixtures, 0)
    for one in batch:
        stacks = (torch.tensor(ids).long()[None] for ids in (one.source, one.ids) if ids is not None)
        network(*stacks, taps=(taps := Taps(["*.routing"])))
        taken = {
            layer: count + (taps.recorded[f"{layer}.ffn.routing"][0] > 0).sum(dim=0) for layer, count in taken.items()
        }
    (stepper := stepper_of(network)).update(batch, None, 0, 1.0)
    for layer, count in taken.items():
        assert stepper.balancer.load[layer] == pytest.approx((0.75 + 0.25 * 8 * count / count.sum()).tolist())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_expert_with_no_token_stays_finite_and_its_bias_rises(dtype):
    network = random_network(DEEPSEEK)
    (bias := network.decoder.blocks[1].ffn.balancing_bias)[3] = -9
    assert stepper_of(network, dtype=dtype).update(examples(9, 9), None, 0, 1.0).is_finite
    assert all(tensor.isfinite().all() for tensor in network.parameters())
    assert bias[3] > -9


@pytest.mark.parametrize("router", ["sigmoid", "softmax"])
def test_balancing_evens_out_the_load(router):
    prose, spread = Prose(), {}
    shape = {"vocabulary": len(prose.characters), "decoder_layers": 2, "experts": 8, "router": router}
    for balance in (0, 1):
        torch.manual_seed(0)
        stepper, sampler = (
            stepper_of(new_transformer(small_spec(width=32, heads=2, **shape)), balance),
            prose.sampler(0),
        )
        for step in range(120):
            stepper.update(sampler.batch(step, 1.0), None, step, 1.0)
        spread[balance] = torch.tensor([*stepper.balancer.load.values()]).std()
    assert spread[1] < spread[0] / 2


@pytest.mark.parametrize(
    ("task", "name"), [("lm", "ForCausalLM"), ("chat", "ForCausalLM"), ("classify", "ForSequenceClassification")]
)
def test_transformers_loads_the_deepseek_preset_and_the_report_has_the_load(run, tmp_path, task, name):
    flags = ["--preset", "deepseek", "--steps", 12, "--width", 32, "--layers", 3]
    outcome = run("train", task, write_file(task, tmp_path), "--out", out := tmp_path / "model", *flags)
    assert "times an even share" in outcome.err
    oracle = Oracle.open(out)
    assert type(oracle.model).__name__ == f"DeepseekV3{name}"
    assert oracle.model.model.layers[1].mlp.gate.e_score_correction_bias.any()
    assert measure_gaps(gf.load(out), oracle, ["床前明月光", "The cat"])["logits"] < 1e-4
    load = json.loads((out / "metrics.json").read_bytes())["expert_load"]
    assert {layer: round(sum(own), 1) for layer, own in load.items()} == {"decoder.1": 8, "decoder.2": 8}
    assert str(load["decoder.2"]) in (out / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("balance", "moves"), [(None, False), (1, True)])
def test_fine_tuning_leaves_the_bias_unless_asked(tiny, tmp_path, balance, moves):
    base, name = tiny.usual("deepseek_v3"), "decoder.blocks.1.ffn.balancing_bias"
    file = write_file("lm", tmp_path)
    tuned = gf.train("lm", file, tmp_path / "model", from_model=base, steps=2, balance=balance, **QUICK)
    assert torch.equal(tuned.checkpoint.weights[name], gf.load(base).checkpoint.weights[name]) != moves


def test_a_frozen_layer_keeps_its_bias(tiny, tmp_path):
    base, file = tiny.usual("deepseek_v3"), write_file("classify", tmp_path)
    tuned = gf.train("classify", file, tmp_path / "model", from_model=base, steps=2, balance=1, freeze=2, **QUICK)
    names = [f"decoder.blocks.{layer}.ffn.balancing_bias" for layer in (1, 2)]
    assert [torch.equal(tuned.checkpoint.weights[name], gf.load(base).checkpoint.weights[name]) for name in names] == [
        True,
        False,
    ]


def test_the_router_of_a_lone_expert_has_a_gradient(tmp_path):
    spec = {"width": 32, "layers": 2, "active_experts": 1}
    model = gf.train(
        "lm", write_file("lm", tmp_path), tmp_path / "model", preset="deepseek", spec=spec, steps=4, **QUICK
    )
    assert model.gradients("床前明月", lambda logits: logits[-1, 9])["decoder.1.ffn.router"].abs().max() > 1e-5


@pytest.mark.parametrize("field", ["experts", "latent_size"])
def test_either_half_of_the_preset_can_be_left_out(tmp_path, field):
    file, spec = write_file("lm", tmp_path), {"width": 32, field: 0}
    spec = gf.train("lm", file, tmp_path / "model", preset="deepseek", spec=spec, steps=1, **QUICK).spec
    assert (bool(spec.experts), bool(spec.latent_size)) == (field != "experts", field == "experts")
