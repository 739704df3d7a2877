"""The explorer on models with experts and latent attention."""

import pytest
import torch

import glassformer as gf
from support.browser import Visit, serving

TEXT = "The cat sat on <b>桌子"


@pytest.fixture(scope="module")
def models(tiny):
    return {family: gf.load(tiny.usual(family)) for family in ("deepseek_v3", "granitemoe", "llama")}


@pytest.fixture(scope="module")
def address(models):
    with serving(models) as own:
        yield own


@pytest.fixture(params=["live", "saved"])
def either(request, browser, address, models, tmp_path):
    def visit(family, **state):
        trace = models[family].trace(TEXT)
        if request.param == "live":
            return Visit(browser, address, model=family, text=TEXT, **state), trace
        gf.draw(trace, tmp_path / "page.html")
        return Visit(browser, (tmp_path / "page.html").as_uri(), **state), trace

    return visit


@pytest.mark.parametrize("family", ["deepseek_v3", "granitemoe"])
def test_the_experts_view_shows_the_trace(either, models, family):
    visit, trace = either(family)
    logits, routing = trace["decoder.1.ffn.router"], trace["decoder.1.ffn.routing"]
    with visit:
        visit.click("#tab-experts")
        visit.click("#path-1")
        visit.click("#routed-2")
        scores = logits[2].sigmoid() if family == "deepseek_v3" else logits[2].softmax(dim=0)
        visit.shows("#router .logit", logits[2])
        visit.shows("#router .score", scores)
        visit.shows("#router .chosen .weight", routing[2][routing[2] > 0])
        if family == "deepseek_v3":
            visit.shows(
                "#router .merit", scores + models[family].checkpoint.weights["decoder.blocks.1.ffn.balancing_bias"]
            )
        taken = visit.page.eval_on_selector_all("#taken .word", "all => all.map(one => one.id)")
        assert taken == [f"taken-{expert}-{token}" for expert, token in routing.T.nonzero().tolist()]
        coloured = visit.page.eval_on_selector_all(
            "#path-1 span:not(.axis)", "all => all.map(one => !!one.style.length)"
        )
        assert coloured == (routing[2] > 0).tolist()
        visit.click(f"#taken-{int(routing[0].argmax())}-0")
        visit.shows("#router .logit", logits[0])


def test_switching_an_expert_off_shows_what_changes(browser, address, models):
    model = models["deepseek_v3"]
    expert = int(model.trace(TEXT)["decoder.1.ffn.routing"][-1].argmax())
    edits = model.switch_off(experts=[("decoder", 1, expert)])
    before, after = (model.logits(TEXT, edits=own)[-1].softmax(dim=0) for own in (None, edits))
    with Visit(browser, address, model="deepseek_v3", text=TEXT, view="experts", layer=1) as visit:
        visit.click(f"#expert-{expert}")
        for view in ("experts", "whatIf"):
            visit.click(f"#tab-{view}")
            visit.shows("#after .bars .number", after.topk(5).values)
            visit.shows("#change", (before - after).abs().sum() / 2)
        visit.click(f"#off-expert-decoder-1-{expert}")
        assert not visit.texts("#change")


def test_the_arithmetic_of_latent_attention_is_true(either):
    visit, trace = either("deepseek_v3", view="arithmetic", layer=1, head=2, query=[3, 4], key=[1, 2])
    q, k, v, weights, latent = (trace[f"decoder.1.self.{name}"] for name in ("q", "k", "v", "weights", "latent"))
    with visit:
        for name, vector in {"q": q[2, 3], "k": k[2, 1], "latent": latent[1], "mixed": weights[2, 3] @ v[2]}.items():
            visit.shows_vector(name, vector)
        visit.shows("#product", q[2, 3] @ k[2, 1])
        scaled = torch.tensor([float(text.replace("−", "-")) for text in visit.texts("tbody .scaled")[:4]])
        assert scaled.softmax(dim=0) == pytest.approx(weights[2, 3, :4], abs=0.01)
        assert all(words in visit.texts("main")[0] for words in ("last 8 of each", "4 heads, of 5 numbers", "those 22"))


def test_the_way_through_shows_the_routing_and_granites_multiplier(either):
    visit, trace = either("granitemoe", view="flow", layer=1, query=[2, 3])
    with visit:
        visit.shows_vector("decoder.1.ffn.routing", trace["decoder.1.ffn.routing"][2])
        assert visit.texts('[data-vector="decoder.1.ffn.output"] .name') == ["+ 0.7 × experts"]


def test_a_dense_model_has_no_tab_for_experts(either):
    with either("llama", view="experts")[0] as visit:
        assert "no experts" in visit.texts("main")[0]
        assert not visit.click("#tab-answer").texts("#tab-experts")
