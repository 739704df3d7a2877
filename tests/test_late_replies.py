"""The page on a slow line: no control acts on an old state, no late reply wins, and no typed text is lost."""

import json
import random
from urllib.parse import parse_qs, urlsplit

import pytest

from support.browser import Visit

CONTROLS = "#page :is(button, select, input, textarea):enabled:not(#theme, .example, #undo, #retry, .stale *)"
# All that the reader sees, but for what a box holds unsent and the way out of an error.
SEEN = """() => [
    ...[...document.querySelectorAll("#page > :not(.message), .message p")].map(
        (part) => part.innerText.replace(/(not run yet|尚未运行)\\n/, "")),
    ...[...document.querySelectorAll("select, input, [aria-pressed=true], [aria-current]")].map(
        (one) => [one.id, one.value, one.checked]),
]"""


def state_of(visit):
    return {key: value for key, (value,) in parse_qs(urlsplit(visit.page.url).fragment).items()}


def operate(visit, draw, typed, step):
    """One control, as a reader would use it. `typed` holds what each box must still have."""
    # Words are many, so a kind of control is drawn first.
    kinds = {}
    for name in visit.page.eval_on_selector_all(CONTROLS, "all => all.map((one) => one.id)"):
        kinds.setdefault("".join(filter(str.isalpha, name)), []).append(name)
    name = draw.choice(kinds[draw.choice(sorted(kinds))])
    if name in ("text", "other-text"):
        typed[name] = f"the cat {step} 桌子"
    visit.page.evaluate(
        """([id, share, text]) => {
            const control = document.getElementById(id);
            if (!control) return; // a reply has just taken it away
            if (control.matches("button, [type=checkbox]")) return control.click();
            if (control.matches("select")) control.selectedIndex = Math.floor(share * control.length);
            else control.value = text ?? Math.floor(share * control.max);
            for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind));
        }""",
        [name, draw.random(), typed.get(name)],
    )
    if name == "hide":
        typed.pop("text", None)


@pytest.mark.parametrize(("seed", "view"), list(enumerate(["whatIf", "compare", "answer", "heads"])))
def test_after_a_random_walk_the_page_is_that_of_its_link(browser, explorer, seed, view):
    draw, typed = random.Random(seed), {}
    with Visit(browser, explorer, model=("encoder", "decoder", "encoder-decoder")[seed % 3], view=view) as visit:
        for steps in (range(first, first + 12) for first in range(0, 72, 12)):
            with visit.on_a_slow_line() as let_through:
                for step in steps:
                    operate(visit, draw, typed, step)
                    for _ in range(draw.choice([0, 0, 1, 3, 8])):
                        let_through(draw.random())
            with Visit(browser, explorer, **state_of(visit)) as fresh:
                assert visit.page.evaluate(SEEN) == fresh.page.evaluate(SEEN)
            visit.click("#tab-compare")
            assert {name: visit.page.input_value(f"#{name}") for name in typed} == typed
            visit.click(f"#tab-{view}")


def test_two_quick_changes_both_hold(browser, explorer):
    off = [["encoder", 0, 1], ["encoder", 1, 2], ["encoder", 1, 0]]
    with Visit(browser, explorer, model="encoder", view="whatIf", offHeads=json.dumps(off), layer=0, head=0) as visit:
        with visit.on_a_slow_line():
            visit.page.click("#off-encoder-0-1")
            visit.page.click("#off-encoder-1-2")
            visit.page.select_option("#layer", "1")
            visit.page.select_option("#head", "2")
        assert [json.loads(state_of(visit)[key]) for key in ("offHeads", "layer", "head")] == [off[2:], 1, 2]


def test_a_ranked_head_joins_those_that_are_off(browser, explorer):
    with Visit(browser, explorer, model="decoder", view="whatIf", effects="heads") as visit:
        for row, ticked in ((0, 1), (1, 2), (0, 1)):
            visit.click(f"#effect-{row}")
            assert visit.page.locator(".switches :checked").count() == ticked


def test_a_token_drawn_for_one_text_does_not_land_in_the_next(browser, explorer):
    with Visit(browser, explorer, model="decoder", view="answer") as visit:
        with visit.on_a_slow_line():
            visit.page.click("#draw")
            visit.page.fill("#text", "A dog")
            visit.page.click("#text-run")
        assert (state_of(visit)["text"], "written" in state_of(visit)) == ("A dog", False)


def test_a_reply_does_not_take_the_box_from_under_the_typist(browser, explorer):
    with Visit(browser, explorer, model="encoder", view="compare", layer=0) as visit:
        with visit.on_a_slow_line():
            visit.page.select_option("#layer", "1")
            box = visit.page.query_selector("#other-text")
            box.fill("还没写")
        visit.page.keyboard.type("完")
        assert (box.evaluate("one => one.isConnected"), box.input_value()) == (True, "还没写完")


def test_typed_text_is_run_on_the_next_model_and_back_undoes_a_comparison(browser, explorer):
    with Visit(browser, explorer, model="encoder", view="compare") as visit:
        visit.page.fill("#text", "my own")
        visit.choose("#model", "decoder")
        visit.page.fill("#other-text", "the second")
        visit.click("#text-run")
        visit.page.fill("#other-text", "the third")
        visit.choose("#other-model", "encoder")
        assert visit.texts(".card h2") == ["my own", "the third"]
        visit.page.go_back()
        visit.page.wait_for_selector(".card h2:text('the second')")


def test_a_refused_text_stays_in_its_box_after_undo(browser, explorer):
    with Visit(browser, explorer, model="encoder") as visit:
        visit.page.fill("#text", "猫" * 30_000)
        visit.click("#text-run")
        assert "has 30,000 characters. The limit is 5,000" in visit.texts(".message")[0]
        visit.click("#undo")
        assert (visit.page.input_value("#text"), visit.page.locator("#lines").count()) == ("猫" * 30_000, 1)


def test_finding_the_heads_for_a_word_forgets_an_earlier_key(browser, explorer):
    with Visit(browser, explorer, model="encoder", key=[1, 2]) as visit:
        visit.click("#find-heads")
        assert "have something to say" in visit.texts(".card h2")[0]


def test_an_example_does_not_cost_the_text_in_the_box(browser, explorer, live_course):
    with Visit(browser, explorer, model="encoder") as visit:
        visit.page.fill("#text", "my own")
        visit.click("#example-1").page.go_back()
        visit.page.wait_for_function("() => document.getElementById('text').value === 'my own'")
    with Visit(browser, live_course, lesson="writing") as visit:
        visit.page.fill("#text", "春眠不觉")
        visit.click("#text-1").page.reload()
        assert visit.settle().page.input_value("#text") == "春眠不觉"
