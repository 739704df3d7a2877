"""Ranking heads, switching parts off, and what that changes."""

import pytest
import torch

import glassformer as gf
from glassformer.explain.query_token import Focus
from glassformer.explain.ranking import plain_patterns
from glassformer.nn import Taps
from glassformer.nn.planning import make_plan
from support.networks import SMALL

CHINESE, ENGLISH = "我把[MASK]果放在桌子上", "The cat sat on"


def moved(before, after):
    return ((before.softmax(-1) - after.softmax(-1)).abs().sum(-1) / 2).mean().item()


def test_a_link_between_words_is_the_mean_of_the_sums(tiny):
    trace = gf.load(tiny.usual("bert")).trace("我把苹果放在桌子上", keep="*.1.self.weights")
    expected = trace["encoder.1.self.weights"][:, 7:9, 3:5].sum(2).mean(1).sort(descending=True)
    ranks = gf.rank_heads(trace, "桌子", to="苹果")
    assert [(rank.layer, rank.head) for rank in ranks] == [(1, head) for head in expected.indices.tolist()]
    assert [rank.score for rank in ranks] == pytest.approx(expected.values.tolist())


def test_ranking_needs_the_weights(tiny):
    with pytest.raises(gf.GlassformerError, match="no weights"):
        gf.rank_heads(gf.load(tiny.usual("bert")).trace("我把苹果", keep="*.q"), "苹果")


def patterns_of(heads, ids):
    class Kept(dict):
        plan = make_plan(SMALL)

    trace = Kept({"encoder.0.self.weights": torch.stack(heads)})
    trace.tokens = {"encoder": gf.Tokens(ids)}
    return plain_patterns(trace, Focus("", "encoder", "self", 0, (0,)))[0]


def test_plain_patterns_are_named():
    eye = torch.eye(6)
    heads = [eye, eye.roll(-1, 1), eye.roll(1, 1), eye[[0] * 6], eye[[5] * 6], torch.full((6, 6), 1 / 6)]
    assert patterns_of(heads, range(6)) == ["itself", "previous", "next", "first", "last", None]


def test_induction_is_named_where_a_text_repeats_and_an_even_spread_is_not():
    eye = torch.eye(12)
    induction, duplicate, even = eye[[0] * 8 + [1, 2, 3, 4]], eye[[0] * 8 + [0, 1, 2, 3]], torch.full((12, 12), 1 / 12)
    assert patterns_of([induction, duplicate, even], [*range(8), *range(4)]) == ["induction", "first", None]
    assert patterns_of([induction], range(12)) == ["first"]
    assert patterns_of([even, eye.roll(-1, 1)], [7] * 12) == [None, "previous"]


@pytest.mark.parametrize("family", ["bert", "t5", "marian"])
def test_without_positions_order_does_not_count(tiny, family):
    model = gf.load(tiny.usual(family))

    def gap(edits):
        one, other = model.embed(["the cat sat", "the sat cat"], edits=edits)
        return (one - other).abs().max()

    assert gap(model.switch_off(positions=True)) < 1e-5 < 1e-3 < gap({})


def test_heads_links_and_the_mask_are_switched_off(tiny):
    model = gf.load(tiny.usual("llama"))
    edits = model.switch_off(
        heads=[("decoder", 1, 0), ("decoder", 1, 3)], links=[("decoder", 0, 2, 3, 1), ("decoder", 0, 2, 99, 1)]
    )
    plain, edited = model.trace(ENGLISH), model.trace(ENGLISH, edits=edits)
    assert edited["decoder.1.self.mixed"].flatten(1).any(dim=1).tolist() == [False, True, True, False]
    expected = plain["decoder.0.self.weights"].clone()
    expected[2, 3, 1] = 0
    torch.testing.assert_close(edited["decoder.0.self.weights"], expected / expected.sum(-1, keepdim=True))
    assert model.trace(ENGLISH, edits=model.switch_off(mask=True))["decoder.0.self.weights"].all()
    assert not model.trace(ENGLISH, edits=model.switch_off(positions=True))["decoder.angles"].any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mask": True}, "Only a decoder"),
        ({"heads": [("cross", 0, 0)]}, "one of encoder"),
        ({"heads": [("encoder", 0, 3)]}, "The head .* 0 to 2"),
        ({"heads": ("encoder", 0, 1)}, "a list of"),
        ({"links": [("encoder", 0, 0, -1, 0)]}, "The query"),
    ],
)
def test_a_switch_that_the_model_lacks_is_refused(tiny, options, words):
    with pytest.raises(gf.GlassformerError, match=words):
        gf.load(tiny.usual("bert")).switch_off(**options)


@pytest.mark.parametrize(
    ("family", "text", "rows"), [("bert", CHINESE, [3]), ("llama", ENGLISH, [-1]), ("t5", ENGLISH, slice(None))]
)
def test_a_heads_effect_is_what_switching_it_off_moves(tiny, family, text, rows):
    model = gf.load(tiny.build(family, generation={"max_new_tokens": 4}) if family == "t5" else tiny.usual(family))
    effects, trace = model.head_effects(text), model.trace(text)
    assert len(effects) == sum(len(trace[name]) for name in trace if name.endswith("mixed"))
    assert effects == sorted(effects, key=lambda effect: -effect.change)
    ids = [torch.tensor([tokens.ids]) for tokens in trace.tokens.values()]
    for effect in effects:
        (name,) = model.switch_off(heads=[(effect.attention, effect.layer, effect.head)])
        taps = Taps(edits={name: lambda mixed, head=effect.head: mixed.index_fill(1, torch.tensor(head), 0)})
        after = model.origin.network(*ids, taps=taps)[0]
        assert effect.change == pytest.approx(moved(trace["logits"][rows], after[rows]), abs=1e-5)


def test_a_words_effect_is_what_leaving_it_out_moves(tiny):
    model = gf.load(tiny.usual("bert"))
    effects = model.word_effects(CHINESE)
    assert sorted(effect.text for effect in effects) == sorted(CHINESE.replace("[MASK]", ""))
    for effect in effects:
        after = model.logits(CHINESE[: effect.start] + CHINESE[effect.end :])[3 - (effect.start < 2)]
        assert effect.change == pytest.approx(moved(model.logits(CHINESE)[3], after), abs=1e-5)
    assert model.word_effects("我") == []


def test_with_no_blank_the_other_tokens_are_compared(tiny):
    model = gf.load(tiny.usual("bert"))
    change = next(effect.change for effect in model.word_effects("我把苹果") if effect.text == "把")
    assert change == pytest.approx(moved(model.logits("我把苹果")[[0, 1, 3, 4, 5]], model.logits("我苹果")), abs=1e-5)


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_cutting_a_tokens_only_link_does_not_show_it_the_future(tiny, family):
    model = gf.load(tiny.usual(family))
    edits, target = model.switch_off(links=[("decoder", 0, 0, 0, 0)]), "a cat" if family == "t5" else None
    assert not model.trace(ENGLISH, target=target, edits=edits)["decoder.0.self.weights"][0, 0].any()
