"""The page says only what is so, and stays readable."""

import pytest

import glassformer as gf
from glassformer.server.limits import LIMITS
from support.browser import Visit
from support.reviews import reviews

APPLE = "我把苹果放在桌子上，它很圆"


@pytest.fixture
def built_in(browser, live_course):
    return lambda model, text, **state: Visit(
        browser, live_course.removesuffix("lessons"), model=model, text=text, **state
    )


@pytest.fixture
def saved(browser, tmp_path):
    def visit(trace, **state):
        gf.draw(trace, tmp_path / "page.html")
        return Visit(browser, (tmp_path / "page.html").as_uri(), **state)

    return visit


def test_a_given_output_is_not_called_the_answer_and_hints_name_the_model(saved):
    with saved(gf.load("translator").trace("我爱猫", target="I hate cats."), view="whatIf") as visit:
        assert visit.texts(".short-answer > *") == ["Given output", "I hate cats."]
        assert visit.texts("code") == ["glassformer serve -m translator"]
        assert visit.page.title() == "我爱猫 · translator · Glassformer"
        visit.click("#tab-compare")
        assert visit.texts("code")[0].endswith("-m translator")


def test_an_edited_trace_says_so_and_shows_no_mask_that_was_off(saved):
    model = gf.load("poet")
    trace = model.trace("床前明月", edits=model.switch_off(mask=True))
    with saved(trace, query=[0, 1], layer=0, head=0, words="false") as visit:
        assert "edited at decoder.mask" in visit.texts(".notices")[0]
        visit.shows("#lines .key .number", trace["decoder.0.self.weights"][0, 0])
        for view in ("arithmetic", "answer"):
            visit.click(f"#tab-{view}")
            assert visit.page.locator(".mask").count() == 0


def test_a_translator_writes_on_from_a_chosen_token_and_what_if_agrees_with_itself(built_in):
    with built_in("translator", "我爱北京", view="answer") as visit:
        assert "beam search" in visit.texts("#beams")[0]
        visit.click("#choice-0")
        assert visit.texts(".short-answer > *") == ["Answer", "I love Beijing."]
        visit.click("#choice-1")
        name, output = visit.texts(".short-answer > *")
        assert (name, output != "I love Beijing.", output.endswith(".")) == ("With your choice", True, True)
        assert "not the likeliest" in visit.click("#back").texts("#taken")[0]
        visit.click("#tab-compare").page.fill("#other-text", "我爱北京")
        assert "the same" not in visit.click("#other-text-run").page.inner_text("main")
        visit.click("#tab-whatIf").click("#rank-heads").click("#effect-0")
        assert (visit.texts("#change"), visit.texts("#before .passage")) == (visit.texts("#effect-0 .number"), [output])
        assert visit.click("#own-answer").texts(".short-answer b") == ["I love Beijing."]


def test_with_the_mask_off_a_step_does_not_see_what_is_not_written_yet(built_in):
    model = gf.load("translator")
    edits, trace = model.switch_off(mask=True), model.trace("我爱北京")
    source, ids = (trace.tokens[stack].ids for stack in ("encoder", "decoder"))
    steps = [model.engine(edits).logits([source], [ids[: at + 1]]) for at in range(len(ids))]
    after = trace["logits"].new_tensor([next(logits)[-1].tolist() for logits in steps])
    with built_in("translator", "我爱北京", view="whatIf", offMask="true") as visit:
        visit.shows("#change", (after.softmax(1) - trace["logits"].softmax(1)).abs().sum(1).mean() / 2)
        assert "The words are the same" in visit.texts("#after")[0]


def test_compare_quotes_the_limit_of_the_model_that_refused(built_in):
    with built_in("poet", "春", view="compare", otherModel="translator", otherText="猫" * 300) as visit:
        assert (
            f"has 301 tokens. Here this model takes {gf.load('translator').spec.context}"
            in visit.texts("main .message")[0]
        )
        visit.errors.pop()


def test_what_if_asks_for_the_selected_word_and_hiding_it_keeps_the_link(built_in):
    with built_in("reader", APPLE, view="whatIf") as visit:
        visit.shows(
            "#before .number", [one.probability for one in gf.load("reader").fill(APPLE.replace("它", "[MASK]"))[0]]
        )
        after = visit.click(".switches label >> nth=1").texts("#after")
        assert visit.click("#query-3").texts("#after") == after
        visit.click("#hide")
        assert (visit.page.input_value("#text"), visit.texts("#after")) == (APPLE.replace("它", "[MASK]"), after)
        assert visit.page.locator(".switches :checked").count() == 1


def test_a_tiny_model_ranks_a_long_review_and_too_much_work_is_refused_with_its_size(browser, explorer, monkeypatch):
    text = "".join(text for text, *_ in reviews(12, seed=0))[:200]
    with Visit(browser, explorer, model="labels", text=text, view="whatIf", effects="words") as visit:
        assert visit.texts("#attributed") == [text]
        monkeypatch.setitem(LIMITS, "work", 10**6)
        assert "there are 202" in visit.click("#rank-heads").texts("#effects .message")[0]
        assert visit.texts("#before .name")
        visit.errors.pop()


def test_where_no_word_matters_the_page_says_so(browser, explorer, explored):
    with Visit(browser, explorer, model="indifferent", view="whatIf") as visit:
        for kind in ("word", "head"):
            assert f"No {kind} matters" in visit.click(f"#rank-{kind}s").texts("#effects")[0]
            assert visit.texts("#effects .bar") == []
        best = explored["indifferent"].classify("cat")[0].score
        assert f"{best:.2f}" in visit.click("#rank-words").texts("#unprompted")[0]


@pytest.mark.parametrize(("length", "named"), [(22, 24), (60, 62), (250, 23)])
def test_the_heat_map_keeps_its_labels(browser, explorer, length, named):
    with Visit(browser, explorer, model="encoder", text=(APPLE * 20)[:length]) as visit:
        assert len(visit.texts(".row-names span")) == len(visit.texts(".column-names span")) == named
        first, second = (visit.page.locator(".row-names span").nth(at).bounding_box() for at in (0, 1))
        assert second["y"] - first["y"] >= first["height"] - 1 > 8


@pytest.mark.parametrize("width", [390, 1024, 1366])
def test_the_answer_bar_holds_a_whole_translation(built_in, width):
    with built_in("translator", "我想知道他明天会不会来我们学校。", width=width) as visit:
        assert len(visit.texts(".short-answer b")[0].split()) >= 9
        sizes = "bar => [bar.scrollWidth - bar.clientWidth, bar.scrollHeight - bar.clientHeight]"
        assert visit.page.eval_on_selector(".short-answer", sizes) == [0, 0]
