"""The model is stated twice, as nn/ and as the program. Both follow the plan, and must agree on any Spec."""

import json
from dataclasses import fields, replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import glassformer as gf
from glassformer.checkpoints.arrays import as_arrays
from glassformer.engines.cpu.engine import CompiledEngine
from glassformer.engines.program import Part, Program, write_program
from glassformer.nn import Taps
from glassformer.nn.kernels import using
from glassformer.nn.planning import make_plan
from glassformer.nn.stack import Stack
from glassformer.plan import tensor_shapes
from glassformer.plan.taps import tap_shapes
from support.compare import largest_gap
from support.networks import CHOICES, DECODER, EXPERTS, LATENT, TRANSLATOR, compiled, random_network, specs, texts
from support.processes import in_another_process

# A field does something only beside certain others.
BESIDE = {
    "position_offset": {"positions": "learned"},
    "distance_bias": {"positions": "learned"},
    "rotary_base": {"positions": "rotary"},
    "rotary_scaling": {"positions": "rotary"},
    "labels": {"head": "token-label"},
    "pad_token": {"head": "sentence-label", "labels": ("a", "b")},
    "decoder_vocabulary": {"shared_embeddings": False},
    "width": {"head_size": 6},
    "heads": {"kv_heads": 1},
    "decoder_layers": {"head": "masked-token"},
    **{field: {"positions": "rotary"} for field in ("rotary_size", "rotary_interleaved")},
    "latent_size": LATENT | {"value_size": 0},
    **dict.fromkeys(("query_latent_size", "value_size"), LATENT),
    **dict.fromkeys(("active_experts", "expert_width", "shared_expert_width", "shared_expert_gate"), EXPERTS),
    **dict.fromkeys(("dense_layers", "router", "expert_groups", "normalise_routing", "routing_scale"), EXPERTS),
    "active_groups": EXPERTS | {"expert_groups": 4, "router": "sigmoid"},
}


def assert_agree(network, engine, lengths):
    """The texts end in token 0, which may be the padding that pooling skips."""
    inputs = [[*ids[1:], 0] for ids in texts(*lengths)]
    stacks = [inputs, inputs[::-1]][: len(network.plan.stacks)]
    if network.spec.head == "none":  # only the first stack's vectors are offered
        ours, expected = engine.vectors(inputs), network.get_submodule(network.plan.first_stack.name)
        stacks = stacks[:1]
    else:
        ours, expected = engine.logits(*stacks), network
    for result, *ids in zip(ours, *stacks, strict=True):
        with using(readable=True):
            wanted = expected(*(torch.tensor([one]) for one in ids))[0]
        assert largest_gap(result, wanted) < 1e-4 * max(float(wanted.std(correction=0)), 1)


def test_every_field_of_spec_has_values_to_try():
    assert CHOICES.keys() == {field.name for field in fields(gf.Spec)}, "Add the new field to support/networks.py."


@settings(max_examples=100)
@given(specs(), st.lists(st.sampled_from([1, 2, 5, 7, 13, 63, 64, 65, 140]), min_size=1, max_size=4))
def test_the_program_gives_the_logits_of_nn_for_any_spec(spec, lengths):
    network = random_network(spec)
    assert_agree(network, compiled(network), lengths)


@pytest.mark.parametrize("field", [field.name for field in fields(gf.Spec)])
def test_each_field_changes_the_plan_and_both_follow_it(field):
    """Chance might never try a field where it counts."""
    plans = []
    for value in CHOICES[field]:
        labels = {"labels": ("a", "b")} if str(value).endswith("label") else {}
        encoder = {"decoder_layers": 0} if value == "span" else {}
        network = random_network(replace(TRANSLATOR, **BESIDE.get(field, {}) | labels | encoder | {field: value}))
        assert_agree(network, compiled(network), [3, 70])
        plans.append(network.plan)
    assert any(plan != plans[0] for plan in plans)


@given(specs())
@settings(max_examples=30)
def test_the_plan_lists_the_tensors_and_the_taps_of_nn(spec):
    network, taps = random_network(spec), Taps(["*"])
    assert list(tensor_shapes(network.plan).items()) == [(name, x.shape) for name, x in network.state_dict().items()]
    assert network.plan.parameters == sum(x.numel() for x in (*network.parameters(), *network.buffers()))
    counts = dict(zip(spec.stacks, (3, 5), strict=False))
    network(*(torch.ones(1, count, dtype=torch.long) for count in counts.values()), taps=taps)
    assert {name: x.shape[1:] for name, x in taps.recorded.items()} == tap_shapes(network.plan, counts)


def test_layers_may_differ():
    other = make_plan(replace(DECODER, heads=3, kv_heads=1, ffn_width=70, gated=True, norm="rms", positions="none"))
    network = gf.Transformer(replace(DECODER, positions="none"))
    stack = network.plan.last_stack
    stack = stack._replace(blocks=(stack.blocks[0], other.last_stack.blocks[1]))
    network.plan, network.decoder = network.plan._replace(stacks={"decoder": stack}), Stack(stack)
    engine, (ids,) = compiled(network.requires_grad_(False)), texts(70)
    (handle,) = engine.start([()])
    engine.step([handle], [ids])
    assert (
        largest_gap(engine.step([handle.fork(66)], [ids[66:]], each=True), network(torch.tensor([ids]))[0, 66:]) < 1e-4
    )


def test_a_program_that_went_through_json_runs():
    network = random_network(TRANSLATOR)
    parts, *rest = json.loads(json.dumps(write_program(network.plan)))
    program = Program({name: Part(*part) for name, part in parts.items()}, *rest)
    assert_agree(network, CompiledEngine(program, as_arrays(network.state_dict()), "fp32"), [5, 9])


def test_a_spec_becomes_a_program_without_pytorch():
    code = """
import sys, glassformer as gf
from glassformer.engines.program import write_program
from glassformer.nn.kernels import using
from glassformer.nn.planning import make_plan
program = write_program(make_plan(gf.Spec(vocabulary=9, width=8, heads=2, decoder_layers=1, positions="rotary")))
print(*program.parts, "torch" in sys.modules)
"""
    assert in_another_process(code).stdout == "decoder head log_softmax False\n"
