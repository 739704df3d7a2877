"""The page in real Chromium: what it shows is what the trace holds."""

import json

import pytest
import torch

import glassformer as gf
from support.browser import HOSTILE, Visit, serving

TEXTS = {"encoder": "我把[MASK]果放在桌子上", "decoder": "The cat sat on the", "encoder-decoder": "I love the cat"}
KINDS = list(TEXTS)
VIEWS = ["answer", "attention", "heads", "arithmetic", "flow", "whatIf", "compare"]
ATTENTIONS = [("encoder", "encoder"), ("decoder", "decoder")]
ATTENTIONS += [("encoder-decoder", attention) for attention in ("encoder", "decoder", "cross")]


@pytest.fixture
def models(explored):
    return explored


@pytest.fixture
def live(browser, explorer):
    def visit(model, text=None, **state):
        return Visit(browser, explorer, model=model, text=text or TEXTS.get(model, "我把苹果放在桌子上"), **state)

    return visit


@pytest.fixture(params=["live", "saved"])
def either(request, live, browser, models, tmp_path):
    """Opens a kind of model on its text, token by token, at layer 1 and head 2. Gives the trace too."""

    def visit(kind, **state):
        trace, state = models[kind].trace(TEXTS[kind]), {"words": "false", "layer": 1, "head": 2} | state
        if request.param == "live":
            return live(kind, **state), trace
        gf.draw(trace, tmp_path / "page.html", compare=models[kind].trace(state.pop("otherText", "a cat")))
        return Visit(browser, (tmp_path / "page.html").as_uri(), **state), trace

    return visit


def tap(attention, name, layer=1):
    return f"decoder.{layer}.cross.{name}" if attention == "cross" else f"{attention}.{layer}.self.{name}"


def test_the_words_stay_through_a_change_of_head_and_still_select(either):
    visit, trace = either("encoder", query=[3, 4])
    with visit:
        words = visit.page.query_selector("#query")
        visit.choose("#head", 1)
        assert words.evaluate("list => list.isConnected")
        visit.click("#query-4", modifiers=["Shift"])
        visit.shows("#lines .ends.key .number", trace[tap("encoder", "weights")][1, 3:5].mean(dim=0))


@pytest.mark.parametrize(("kind", "attention"), ATTENTIONS)
def test_attention_heads_and_arithmetic_show_the_trace(either, kind, attention):
    visit, trace = either(kind, attention=attention, query=[3, 4])
    weights = trace[tap(attention, "weights")][2, 3]
    seen = 4 if attention == "decoder" else len(weights)
    with visit:
        assert visit.texts("#lines .key .number")[seen:] == ["masked"] * (len(weights) - seen)
        visit.shows(f"#lines .key > :nth-child(-n+{seen}) .number", weights[:seen])
        widths = visit.page.eval_on_selector_all(
            ".line > :first-child", "all => all.map(one => +one.getAttribute('stroke-width'))"
        )
        assert widths == pytest.approx((18 * weights).tolist(), abs=1e-3)
        alphas = visit.page.eval_on_selector(
            ".cells canvas", "c => [...c.getContext('2d').getImageData(0, 3, c.width, 1).data]"
        )
        assert alphas[3::4] == pytest.approx((255 * weights.sqrt()).tolist(), abs=1)

        visit.click("#tab-heads")
        visit.click("#key-1")
        links = torch.stack([trace[tap(attention, "weights", layer)][:, 3, 1] for layer in (0, 1)])
        best = links.flatten().sort(descending=True)
        visit.shows("#ranking .number", best.values[best.values >= 0.005])
        assert visit.page.locator(".thumbnail").count() == links.numel()

        visit.click("#rank-0")
        layer, head = divmod(int(best.indices[0]), links.shape[1])
        own = {
            name: trace[tap(attention, name, layer)]
            for name in ("q", "k", "v", "products", "weights", "mixed", "output")
        }
        shared = head // (len(own["q"]) // len(own["k"]))
        q, k, products = own["q"][head, 3], own["k"][shared, 1], own["products"][head, 3]
        for name, vector in {"q": q, "k": k, "products": q * k, "mixed": own["mixed"][head, 3]}.items():
            visit.shows_vector(name, vector)
        heaviest = int(own["weights"][head, 3].argmax())
        visit.shows_vector(f"v-{heaviest}", own["v"][shared, heaviest])
        visit.shows_vector("joined", own["mixed"][:, 3].flatten())
        visit.shows_vector("output", own["output"][3])
        visit.shows("#product", products[1])
        visit.shows("tbody .product", products)
        visit.shows("tbody .scaled", products * trace.plan.last_stack.blocks[layer].attentions["self"].scale)
        visit.shows("tbody .weight", own["weights"][head, 3])
        scores = trace[tap(attention, "scores", layer)][head, 3]
        visit.shows("tbody .exp", (scores - scores.max()).exp())
        if kind == "encoder-decoder" and attention != "cross":
            visit.shows("tbody .bias", trace[f"{attention}.bias"][head, 3])
        assert visit.texts("tbody .mask").count("−∞") == len(weights) - seen


@pytest.mark.parametrize("kind", KINDS)
def test_the_way_through_and_the_comparison_show_the_trace(either, models, kind):
    visit, trace = either(kind, view="flow", query=[2, 3], otherText="a cat sat")
    stack, network = list(trace.labels)[-1], models[kind].origin.network
    with visit:
        for name in ("tokens", "input", "0.output", "1.self.output", "1.ffn.output", "output"):
            visit.shows_vector(f"{stack}.{name}", trace[f"{stack}.{name}"][2])
        with torch.no_grad():
            early = network.head(network.last_stack.output_norm(trace[f"{stack}.0.output"][2]))
        visit.shows(".guess .number", [logits.softmax(0).topk(3).values for logits in (early, trace["logits"][2])])

        visit.click("#tab-compare")
        visit.click("#second-from-2")
        weights = tap("cross" if kind == "encoder-decoder" else kind, "weights")
        for panel, own in (("first", trace), ("second", models[kind].trace("a cat sat"))):
            seen = 3 if kind == "decoder" else own[weights].shape[-1]
            visit.shows(f"#{panel} .key > :nth-child(-n+{seen}) .number", own[weights][2, 2, :seen])


@pytest.mark.parametrize("kind", KINDS)
def test_the_answer_is_the_models(either, kind):
    visit, trace = either(kind, view="answer", step=2)
    with visit:
        if kind == "encoder":
            visit.shows("#answer .number", trace["logits"][3].softmax(0).topk(8).values)
            return
        for step in (2, 3):
            visit.shows("[id^=choice-] .number", trace["logits"][step].softmax(0).topk(8).values)
            assert visit.page.locator(".heat.mask .seen").count() == (step + 1) * (step + 2) // 2
            visit.click("#forward")
        visit.page.focus("#temperature")
        visit.press("Home")
        visit.page.focus("#top-p")
        visit.press("Home", "ArrowRight", "ArrowRight")
        chances = (trace["logits"][4] / 0.2).softmax(0).sort(descending=True).values
        kept = chances * (chances.cumsum(0) - chances < 0.5)
        visit.shows("[id^=choice-] .number", (kept / kept.sum())[:8])


def test_the_overview_ranks_as_python_does(either):
    visit, trace = either("encoder", view="heads", query=[7, 9])
    with visit:
        ranks = [rank.score for rank in gf.rank_heads(trace, "桌子")]
        visit.shows("#ranking .number", [score for score in ranks if score >= 0.005])


def test_labels_entities_and_a_model_with_no_head(live, models):
    text = "我把苹果放在桌子上"
    with live("labels", view="answer") as visit:
        visit.shows("#answer .number", [one.score for one in models["labels"].classify(text)])
    with live("tags", view="answer") as visit:
        visit.shows("#answer mark .number", [one.score for one in models["tags"].entities(text)])
    with live("vectors", view="answer") as visit:
        assert "no output layer" in visit.texts("#answer")[0]


def test_a_decoder_writes_token_by_token(live, models):
    model, text = models["decoder"], TEXTS["decoder"]
    with live("decoder", view="answer") as visit:
        visit.click("#forward")
        visit.click("#choice-1")
        ids = model.tokenize(text).ids
        for place in (0, 1):
            ids.append(int(model.origin.network(torch.tensor([ids]))[0, -1].topk(2).indices[place]))
        visit.shows(
            "[id^=choice-] .number", model.origin.network(torch.tensor([ids]))[0, -1].softmax(0).topk(8).values.detach()
        )
        visit.page.click("#draw")
        visit.page.wait_for_selector(f"#step-{len(ids)}")
        visit.settle().click("#again")
        assert visit.page.locator("#step .word").count() == len(ids) - 2


@pytest.mark.parametrize("kind", KINDS)
def test_what_if_shows_the_edited_model(live, models, kind):
    model, text, attention = models[kind], TEXTS[kind], "cross" if kind == "encoder-decoder" else kind
    with live(kind, view="whatIf", layer=0, head=1, query=[3, 4], key=[1, 2], words="false") as visit:
        off = {}
        switches = {f"{attention}-0-1": {"heads": [(attention, 0, 1)]}, "positions": {"positions": True}}
        switches |= {f"{attention}-0-1-3-4-1-2": {"links": [(attention, 0, 1, 3, 1)]}}
        for switch, more in (switches | ({} if kind == "encoder" else {"mask": {"mask": True}})).items():
            visit.click(f"#off-{switch}")
            edits = model.switch_off(**(off := off | more))
            if kind == "encoder-decoder":
                assert visit.texts("#after .passage") == [model.generate(text, edits=edits)]
            else:
                after = model.fill(text, edits=edits)[0] if kind == "encoder" else model.predict(text, edits=edits)
                visit.shows("#after .bars .number", [one.probability for one in after])
        visit.click("#rank-heads")
        visit.shows("#effects .number", [one.change for one in model.head_effects(text)[:10] if one.change >= 5e-4])
        visit.click("#rank-words")
        words = sorted(model.attribute(text), key=lambda one: one.start)
        tints = visit.page.eval_on_selector_all(
            "#attributed .tinted", "all => all.map(one => [one.textContent, +one.style.getPropertyValue('--strength')])"
        )
        assert tints == [[one.text, pytest.approx(abs(one.value) / (abs(one.value) + 3), abs=1e-3)] for one in words]
        assert visit.texts("#attributed .against") == [one.text for one in words if one.value < 0]
        assert visit.texts("#attributed") == [text]


def test_a_word_of_several_tokens_is_one_and_the_link_keeps_it(live, models):
    weights = models["encoder"].trace("我把苹果放在桌子上")["encoder.1.self.weights"][0]
    with live("encoder", "我把苹果放在桌子上", layer=1, head=0) as visit:
        visit.click("#query >> text=桌子")
        visit.click("#special")
        visit.page.reload()
        assert visit.settle().texts("#lines-to-3 .name") == ["苹果"]
        visit.shows("#lines-to-3 .number", weights[7:9, 3:5].sum() / 2)
        assert f"{weights[7:9, [0, -1]].sum() / 2:.2f}" in visit.texts(".hidden-share")[0]
        visit.click("#query >> text=上", modifiers=["Shift"])
        visit.shows("#lines-to-3 .number", weights[7:10, 3:5].sum() / 3)
        visit.page.locator('.line[data-key="3"] .target').dispatch_event("click")
        assert visit.settle().texts("nav [aria-current]") == ["Arithmetic"]


def test_the_keyboard_reaches_a_word_and_keeps_its_place(live):
    with live("encoder", words="false", query=[1, 2]) as visit:
        visit.page.focus("#tab-compare")
        visit.press("Tab", "ArrowRight", "Enter", "ArrowRight", "Space")
        assert visit.texts("#query [aria-pressed=true]") == ["[MASK]"]


@pytest.mark.parametrize("model", [*KINDS, "labels", "tags", "vectors"])
def test_every_view_fits_a_phone_in_chinese_and_text_stays_text(live, model):
    with live(model, HOSTILE, locale="zh-CN", width=390) as visit:
        for view in VIEWS:
            visit.click(f"#tab-{view}")
            assert visit.page.locator(".card").count() > 0
            assert visit.page.evaluate("[document.images.length, document.documentElement.scrollWidth]") == [0, 390], (
                view
            )
        assert (visit.texts("#tab-answer"), visit.page.input_value("#text")) == (["答案"], HOSTILE)
        visit.click("#language")
        assert visit.texts("#tab-answer") == ["Answer"]


def test_a_saved_page_and_a_notebook_fetch_nothing_and_text_stays_text(browser, models, tmp_path):
    trace = models["decoder"].trace(HOSTILE)
    gf.draw(trace, page := tmp_path / "page.html")
    with Visit(browser, page.as_uri()) as visit:
        for view in VIEWS:
            visit.click(f"#tab-{view}")
        assert visit.texts(".saved-text")[0].endswith(HOSTILE)
        assert visit.page.evaluate("document.images.length") == 0

    frames = trace._repr_html_() + models["encoder"].trace("我把苹果", keep="*.weights")._repr_html_()
    (notebook := tmp_path / "notebook.html").write_text(
        f'<meta charset="utf-8"><main aria-busy="false">{frames}', "utf-8"
    )
    with Visit(browser, notebook.as_uri()) as visit:
        first, second = (visit.page.frame_locator("iframe").nth(at) for at in (0, 1))
        first.locator("#tab-arithmetic").click()
        first.locator("#product").wait_for()
        assert first.locator(".saved-text").text_content().endswith(HOSTILE)
        assert second.locator("#lines").is_visible()
        second.locator("#tab-arithmetic").click()
        assert "left out" in second.locator(".message p").text_content()
        assert visit.page.evaluate("document.images.length") == 0


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"text": "猫 " * 600}, "has 602 tokens. Here this model takes 512"),
        ({"text": " "}, "empty"),
        ({"model": "../other"}, "no such model"),
        ({"model": "decoder", "written": [10**6]}, "do not fit"),
    ],
)
def test_a_refusal_is_shown_in_words(live, state, words):
    with live(**{"model": "encoder"} | state) as visit:
        assert words in visit.texts(".message")[0]
        assert "Failed to load resource" in visit.errors.pop()  # the browser's own line about the status


def test_a_garbled_link_falls_back_to_the_usual_choices(live):
    with live("encoder", view="x", layer=99, head=-1, query=[5, 99], key="{", offHeads=json.dumps(3)) as visit:
        assert visit.page.locator("#lines").count() == 1


def test_a_class_needs_the_token_in_the_link(browser, models):
    with serving(models, token="secret") as address:
        with Visit(browser, f"{address}?token=secret") as visit:
            visit.click("#tab-heads")
            assert visit.page.locator("#grid").count() == 1
        with Visit(browser, address) as visit:
            assert "whole link" in visit.texts(".message")[0]
            visit.errors.pop()


def test_a_step_is_the_other_views_query_and_writing_keeps_the_head(live):
    with live("decoder", words="false") as visit:
        head = [visit.page.input_value(menu) for menu in ("#layer", "#head")]
        visit.click("#query-1")
        visit.click("#tab-answer")
        assert visit.page.get_attribute("#step [aria-pressed=true]", "id") == "step-1"
        visit.click("#step .word >> nth=-1")
        for _ in range(3):
            visit.click("#forward")
        written = visit.texts("#step [aria-pressed=true]")
        visit.page.go_back()
        visit.page.wait_for_selector("#lines")
        visit.page.go_forward()
        visit.page.wait_for_selector(".heat.mask")
        visit.click("#tab-attention")
        assert visit.texts("#query [aria-pressed=true]") == written
        assert [visit.page.input_value(menu) for menu in ("#layer", "#head")] == head


def test_redrawing_keeps_unsent_text_open_vectors_and_the_focus(live):
    with live("encoder", "我把苹果放在桌子上", query=[3, 5]) as visit:
        visit.page.fill("#text", "还没写完")
        visit.click("#language")
        assert visit.page.input_value("#text") == "还没写完"
        line = visit.texts("#lines-to-7 .number")[0]
        visit.page.focus("#lines-to-7")
        visit.press("Enter")
        assert visit.page.evaluate("document.activeElement.tagName") == "MAIN"
        assert line in visit.texts(".mean-weight")[0]
        visit.page.click('[data-vector="q"] summary')
        visit.click("#row-1")
        visit.page.wait_for_selector('[data-vector="q"] .all-numbers .number')
        visit.click("#words")
        assert visit.texts("#query [aria-pressed=true]") == ["果"]


def test_a_huge_number_shows_only_digits_that_are_right(browser, models, tmp_path):
    huge = torch.tensor([123.456, -3000.33, 25000.37, 7.654321e6] * 6)
    trace = models["decoder"].trace("cat", edits={"decoder.tokens": lambda tokens: huge.expand_as(tokens)})
    gf.draw(trace, page := tmp_path / "page.html")
    with Visit(browser, page.as_uri(), view="flow") as visit:
        assert visit.texts('[data-vector="decoder.tokens"] .number') == ["123.5", "−3000", "2.500e4"]


def test_hundreds_of_tokens_keep_every_view_small_and_right(live, models):
    text = "我把苹果放在桌子上，" * 50
    weights = models["encoder"].trace(text)[tap("encoder", "weights")][2, 300]
    with live("encoder", text, view="attention", words="false", layer=1, head=2, query=[300, 301]) as visit:
        visit.shows(f"#lines-to-{weights.argmax()} .number", weights.max())
        for view in ("heads", "arithmetic", "flow", "attention"):
            visit.click(f"#tab-{view}")
            assert visit.page.locator("main *").count() < 10 * len(weights)  # never an element for each weight
