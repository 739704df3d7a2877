"""Traces and edits, and attention by hand."""

import pytest
import torch

import glassformer as gf
from glassformer.plan.taps import tap_shapes
from support.compare import largest_gap
from support.consistency import assert_consistent
from support.tiny import FAMILIES

TEXT = "The cat sat on 桌子"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_trace_is_consistent(tiny, family):
    model = gf.load(tiny.usual(family))
    assert_consistent(model, TEXT, "I love it" if model.kind == "encoder-decoder" else None, tolerance=2e-5)


@pytest.mark.parametrize("family", ["bert", "llama", "t5", "marian"])
def test_every_tap_has_its_listed_shape_and_its_edit_reaches_the_logits(tiny, family):
    model = gf.load(tiny.usual(family))
    target = "I love it" if model.kind == "encoder-decoder" else None
    trace, generator = model.trace(TEXT, target=target), torch.Generator().manual_seed(0)
    counts = {stack: len(labels) for stack, labels in trace.labels.items()}
    assert {name: tuple(value.shape) for name, value in trace.items()} == tap_shapes(model.plan, counts)
    for name in trace:
        edits = {name: lambda value: value + torch.randn(value.shape, generator=generator)}
        assert largest_gap(model.logits(TEXT, target=target, edits=edits), trace["logits"]) > 1e-3, name


def test_the_taps_have_the_names_and_shapes_of_the_manual(tiny):
    trace = gf.load(tiny.usual("llama")).trace("!!!!", keep=["decoder.1.*", "decoder.[a-z]*"])
    tokens = len(trace.labels["decoder"])
    vectors, table = (tokens, 24), (4, tokens, tokens)
    layer = {"self.q": (4, tokens, 6), "self.k": (2, tokens, 6), "self.v": (2, tokens, 6), "self.products": table}
    layer |= {"self.scores": table, "self.weights": table, "self.mixed": (4, tokens, 6), "self.output": vectors}
    layer |= {"ffn.hidden": (tokens, 40), "ffn.output": vectors, "output": vectors, "self.residual": vectors}
    expected = {"tokens": vectors, "input": vectors, "mask": (tokens, tokens), "angles": (tokens, 3), "output": vectors}
    expected |= {f"1.{name}": shape for name, shape in layer.items()}
    assert {name.removeprefix("decoder."): value.shape for name, value in trace.items()} == expected


@pytest.mark.parametrize(("family", "tap"), [("bert", "positions"), ("llama", "angles"), ("t5", "bias")])
def test_zeros_switch_the_position_code_and_the_mask_off(tiny, family, tap):
    model, off = gf.load(tiny.usual(family)), dict.fromkeys([f"*.{tap}", "*.mask"], torch.zeros_like)
    orders = ["a 我 a 爱 a", "a 爱 a 我 a"]
    assert largest_gap(*model.embed(orders, edits=off)) < 1e-5
    assert largest_gap(*model.embed(orders)) > 1e-3


def test_edits_see_the_traced_shapes_in_every_call_and_may_work_in_place(tiny):
    model, shapes = gf.load(tiny.usual("gpt2")), set()

    def cut_link(weights):
        shapes.add(tuple(weights.shape))
        weights[1, 2, 0] = 0
        return weights

    before = model.logits("!!!")
    edits = {"decoder.0.self.weights": cut_link}
    model.generate(["!!!", "!!!!"], edits=edits, beams=2, min_tokens=2, max_tokens=2)
    assert shapes == {(3, size, size) for size in (3, 4, 5)}
    assert model.trace("!!!", edits=edits)["decoder.0.self.weights"][1, 2, 0] == 0
    assert torch.equal(model.logits("!!!"), before)


def test_without_a_target_the_model_writes_one(tiny):
    model = gf.load(tiny.build("t5", generation={"max_new_tokens": 6, "suppress_tokens": [0, 1, 2]}))
    trace = model.trace(TEXT)
    assert trace.texts["decoder"] == model.generate(TEXT)
    assert trace.labels["decoder"][0] == "<pad>"
    trace["logits"][:, :3] = -torch.inf
    assert trace["logits"].argmax(dim=1).tolist()[:-1] == trace.tokens["decoder"].ids[1:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "decoder.0.self.weight"}, "No tap.*nearest are decoder.0.self.weights"),
        ({"edits": {"encoder.*": torch.zeros_like}}, "No tap"),
        ({"edits": {"logits": 0}}, "functions"),
        ({"edits": {"logits": lambda logits: logits[0]}}, "must return a tensor of shape"),
        ({"edits": {"logits": lambda logits: None}}, "not None"),
    ],
)
def test_a_mistaken_tap_or_edit_is_refused(tiny, options, message):
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load(tiny.usual("gpt2")).trace(TEXT, **options)


def test_an_oversized_trace_is_refused_and_a_narrow_one_is_not(tiny):
    model, text = gf.load(tiny.build("llama", max_position_embeddings=20_000)), "!" * 10_000
    with pytest.raises(gf.GlassformerError, match=r"GB.*keep"):
        model.trace(text)
    assert list(model.trace(text[:3000], keep="decoder.output")) == ["decoder.output"]


KEYS = [[1, 1], [1, 0], [0, 0]]


def test_the_worked_example_of_query_key_and_value():
    result = gf.attend([1, 1], KEYS, [[1, 0], [0, 1], [2, 2]], scale=1)
    assert result.scores.tolist() == [2, 1, 0]
    assert result.exponentials.tolist() == pytest.approx([7.39, 2.72, 1], abs=5e-3)
    assert float(result.exponentials.sum()) == pytest.approx(11.11, abs=5e-3)
    assert result.weights.tolist() == pytest.approx([0.665, 0.245, 0.090], abs=5e-4)
    assert result.output.tolist() == pytest.approx([0.665 + 0.180, 0.245 + 0.180], abs=1e-3)
    assert gf.attend([1, 1], KEYS).weights.tolist() == pytest.approx([0.576, 0.284, 0.140], abs=5e-4)
    equal_keys = gf.attend(torch.ones(2), [[1, 1], [1, 1], [0, 0]], scale=1)
    assert equal_keys.weights.tolist() == pytest.approx([0.468, 0.468, 0.063], abs=5e-4)
    assert equal_keys.output is None


def test_the_worked_example_of_a_whole_sentence():
    scores = [[8.2, 3.1, 5.7], [4.5, 6.8, 9.3], [7.4, 8.9, 9.1]]
    expected = [[0.919, 0.006, 0.075], [0.008, 0.075, 0.917], [0.091, 0.409, 0.500]]
    assert largest_gap(gf.attend(scores=scores).weights, expected) < 5e-4
    masked = gf.attend(scores=scores, causal=True)
    assert largest_gap(masked.weights, [[1, 0, 0], [0.091, 0.909, 0], expected[2]]) < 5e-4
    assert masked.exponentials[0, 1] == 0


def test_huge_scores_still_give_weights():
    assert gf.attend(scores=[1000, 1000, 0]).weights.tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "queries and keys, or scores"),
        ({"q": [1], "k": [[1]], "scores": [1]}, "not both"),
        ({"q": [1, 1, 1], "k": KEYS}, "3 numbers but a key has 2"),
        ({"q": [1, 1], "k": [[1, 1], [1]]}, "equal length"),
        ({"q": [1, 1], "k": KEYS, "v": [[1]]}, "3 keys but 1 values"),
        ({"scores": [1, float("nan")]}, "finite"),
        ({"scores": []}, "finite"),
        ({"q": [1e30], "k": [[1e30]]}, "too large"),
        ({"scores": [[1], [2]], "causal": True}, "key for each query"),
    ],
)
def test_attend_refuses_what_does_not_add_up(arguments, message):
    with pytest.raises(gf.GlassformerError, match=message):
        gf.attend(**arguments)
