"""The lessons in real Chromium, saved and live."""

import re

import pytest

import glassformer as gf
from glassformer.lessons import TEXTS
from glassformer.lessons.course import offline
from glassformer.lessons.markdown import read_lessons
from glassformer.page.document import document
from support.browser import HOSTILE, Visit

LESSONS = read_lessons(TEXTS)
KEYS, VALUES = [[1, 1], [1, 0], [0, 0]], [[2, 0], [0, 2], [-1, -1]]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("course") / "course.html"
    path.write_text(document("course", offline(LESSONS)), encoding="utf-8")
    return path.as_uri()


@pytest.fixture
def live(live_course):
    return live_course


@pytest.mark.parametrize(
    ("way", "language", "width"),
    [("saved", "en", 1366), ("saved", "zh", 390), ("live", "zh", 1366), ("live", "en", 390)],
)
def test_a_learner_goes_through_every_lesson(browser, request, way, language, width):
    with Visit(browser, request.getfixturevalue(way), locale=language, width=width) as visit:
        assert visit.texts(".contents b") == [lesson.question for lesson in LESSONS[language]]
        for page in (page for lesson in LESSONS[language] for page in lesson.pages):
            visit.click("#next")
            assert visit.texts("nav [aria-current]") == [page.heading]
            for example in visit.page.locator(".example").all():
                example.click()
                assert not any(visit.settle().texts("[role=alert], .warning")), page.heading
            assert bool(visit.texts("figure .card")) == bool(page.figure), page.heading
            assert not re.search(r"NaN|undefined|\*\*", "".join(visit.texts(".prose, .card"))), page.heading
            assert visit.page.evaluate("document.documentElement.scrollWidth") <= width, page.heading
            for number, quiz in enumerate(page.quizzes):
                why = visit.page.locator(".quiz").nth(number).locator(".why:visible")
                for tried, (at, option) in enumerate(sorted(enumerate(quiz.options), key=lambda one: one[1].right)):
                    assert why.count() == tried
                    visit.click(f"#option-{number}-{at}")
                    assert visit.texts(f"#option-{number}-{at} + .why b")[0][0] == "✗✓"[option.right]
        visit.click("#next")
        assert visit.texts(".contents")


def shows_attention(visit, expected):
    visit.shows("#by-hand .weight", expected.weights)
    visit.shows("#by-hand .exp", expected.exponentials)
    visit.shows("#output > :first-child .number", expected.output)
    widths = visit.page.eval_on_selector_all(".lines path", "all => all.map(one => +one.getAttribute('stroke-width'))")
    assert widths == pytest.approx((18 * expected.weights).tolist(), abs=1e-3)


def test_one_word_by_hand_follows_attend(browser, saved):
    with Visit(browser, saved, lesson="by-hand") as visit:
        assert visit.texts("#by-hand .weight") == ["0.67", "0.24", "0.09"]
        shows_attention(visit, gf.attend([1, 1], KEYS, VALUES, scale=1))
        visit.click("#scaled")
        shows_attention(visit, gf.attend([1, 1], KEYS, VALUES))
        visit.click("#reset")
        visit.page.fill("#k1-1", "1")
        assert visit.texts("#by-hand .weight") == ["0.47", "0.47", "0.06"]
        visit.page.fill("#k1-1", "")  # only begun, so nothing changes
        equal = gf.attend([1, 1], keys := [[1, 1], [1, 1], [0, 0]], VALUES, scale=1)
        shows_attention(visit, equal)

        visit.page.drag_and_drop("#q", "#k2")
        assert [visit.page.input_value(f"#q-{at}") for at in (0, 1)] == ["0", "0"]
        shows_attention(visit, first := gf.attend([0, 0], keys, VALUES, scale=1))
        visit.click("#two-heads")
        other = LESSONS["en"][3].pages[0].figure.heads[1]
        shows_attention(visit, second := gf.attend(other.q[0], other.k, other.v, scale=1))
        visit.shows("#joined .number", [*first.output, *second.output])


def test_a_sentence_by_hand_follows_attend(browser, saved):
    figure = LESSONS["en"][3].pages[1].figure
    head = figure.heads[0]
    with Visit(browser, saved, lesson="by-hand", page=1) as visit:
        for query, scores in enumerate(figure.scores):
            visit.choose("#asker", query)
            shows_attention(visit, gf.attend(scores=scores, v=head.v))
        visit.page.fill("#score-0", "-2.5")
        shows_attention(visit, gf.attend(scores=[-2.5, 8.9, 9.1], v=head.v))
        for switch in ("#typed", "#masked"):
            visit.click(switch)
        visit.choose("#asker", 1)
        visit.shows("#by-hand .weight", gf.attend(head.q, head.k, scale=1, causal=True).weights[1])


def test_by_hand_shows_the_numbers_that_it_computes_with(browser, saved):
    with Visit(browser, saved, lesson="by-hand") as visit:
        for typed, used in (("15", 15), ("1500", 100)):
            visit.page.fill("#k0-0", "")
            visit.page.type("#k0-0", typed)
            assert (visit.page.input_value("#k0-0"), visit.texts("#by-hand .product")[0]) == (str(used), str(used + 1))
        visit.click("#typed")
        for scores in ([-5, -6, -20], [-30, -31, -40], [900, 899, 0]):
            for at, score in enumerate(scores):
                visit.page.fill(f"#score-{at}", str(score))
            visit.shows("#by-hand .weight", weights := gf.attend(scores=scores).weights)
            (total,), parts = ([*map(float, visit.texts(f"#by-hand .{one}"))] for one in ("total", "exp"))
            assert [part / total for part in parts] == pytest.approx(weights.tolist(), abs=0.01)


def test_the_front_page_has_the_terms_and_a_real_picture(browser, saved):
    with Visit(browser, saved, locale="zh") as visit:
        assert {"自注意力", "查询", "键"} <= {*visit.texts("#lesson-attention .tag")}
        assert visit.texts("#arc-3 span") == ["苹果", "0.75"]
        visit.click("#arc-3")
        assert visit.texts(".cover .card h2") == ["“苹果”在看哪里？"]


def test_the_manuals_example_draws_each_word(browser, run, tmp_path):
    manual = (TEXTS.parents[3] / "docs/lessons.md").read_text(encoding="utf-8")
    (tmp_path / "en").mkdir()
    (tmp_path / "en/1-a.md").write_text(manual.split("````")[1].removeprefix("markdown"), encoding="utf-8")
    assert run("lessons", "--lessons", tmp_path, "-o", tmp_path / "a.html").status == 0
    with Visit(browser, (tmp_path / "a.html").as_uri(), lesson="a") as visit:
        for example, text in enumerate(["我爱你", "你爱我"]):
            visit.click(f"#text-{example}")
            assert visit.texts("#lines .key .name") == [*text]


def test_training_is_not_said_to_go_on_over_a_recording_or_without_a_server(browser, live):
    with Visit(browser, live, lesson="learning") as visit:
        visit.page.route("**/api/learn", lambda route: route.fulfill(json="ticket"))
        visit.page.route("**/api/learning", (polls := []).append)
        with visit.page.expect_request("**/api/learning"):
            visit.page.click("#train")
        visit.page.wait_for_selector("#learning:has-text('on your text')")
        assert visit.texts("#sample") == []
        polls[0].abort()
        visit.page.wait_for_selector("[role=alert]:has-text('does not answer')")
        assert "recorded run" in visit.texts("#learning")[0]
        visit.errors.pop()


def test_recordings_are_labelled_and_served_models_take_any_text(browser, saved, live):
    with Visit(browser, live, lesson="attention") as visit:
        assert visit.texts(".credit") == ["Recorded output of the model “google-bert/bert-base-chinese”."]
        assert (visit.texts("#lines-to-3 span"), visit.texts("textarea")) == (["苹果", "0.75"], [])
        visit.click("#contents")
        visit.click("#lesson-heads")
        assert visit.texts("#rank-0 span")[0] == "Layer 4, head 3"
    with Visit(browser, live, lesson="kinds", page=2) as visit:
        assert visit.texts(".credit") == ["The model “translator” is running live."]
        visit.page.fill("#text-0", "我爱上海")
        visit.click("#text-0-run")
        assert visit.texts(".passage") == ["I love Shanghai."]
    with Visit(browser, saved, lesson="positions") as visit:
        assert visit.texts("#gap") == ["0.000"]
        visit.click("#code")
        first, second = (gf.load("reader").trace(text)["encoder.output"].mean(dim=0) for text in ("我爱你", "你爱我"))
        visit.shows("#gap", (first - second).norm() / first.norm())


def test_presenting_has_large_type_and_arrow_keys(browser, saved):
    size = "parseFloat(getComputedStyle(document.querySelector('.prose')).fontSize)"
    with Visit(browser, saved, lesson="vectors") as visit:
        usual = visit.page.evaluate(size)
        visit.click("#present")
        assert visit.page.evaluate(size) > 1.25 * usual
        visit.press("ArrowRight", "PageDown", "ArrowLeft")
        assert visit.texts("#dot") == ["4"]
        visit.press("Escape", "ArrowRight")
        assert (visit.texts("#dot"), visit.page.evaluate(size)) == (["4"], usual)


def test_the_race_counts_the_steps(browser, saved):
    with Visit(browser, saved, lesson="rnn") as visit:
        visit.page.fill("#length", "0")
        visit.click("#go")
        assert visit.page.locator("#parallel .done").count() == 5
        visit.page.wait_for_selector("#serial .done:nth-child(5)")
        assert visit.texts(".result") == ["Done in 5 steps for each layer", "Done in 1 step for each layer"]


def test_one_learner_trains_at_a_time_and_can_stop(browser, live):
    with Visit(browser, live, lesson="learning") as visit, Visit(browser, live, lesson="learning") as other:
        visit.page.fill("#practice", HOSTILE * 10)
        visit.click("#train")
        visit.page.wait_for_selector(f"#sample:text-matches('^{HOSTILE[:9]}')")
        other.click("#train")
        other.page.wait_for_selector("[role=alert]:has-text('only one')")
        visit.page.reload()
        visit.page.wait_for_selector(f"#sample:text-matches('^{HOSTILE[:9]}')")
        assert visit.page.input_value("#practice") == HOSTILE * 10
        visit.click("#stop")
        visit.page.wait_for_selector("#learning:has-text('was stopped')")
        other.page.fill("#practice", "too short")
        other.click("#train")
        other.page.wait_for_selector("[role=alert]:has-text('at least 200')")
        assert all("Failed to load resource" in error for error in other.errors)
        other.errors.clear()


def test_a_teachers_own_lesson_stays_text(browser, run, tmp_path):
    figure = f"```figure\nshow = 'lines'\nmodel = 'reader'\ntexts = ['{HOSTILE}']\n```"
    (tmp_path / "zh").mkdir()
    lesson = f"# {HOSTILE}\n## a\n{HOSTILE} [b](javascript:alert(1))\n{figure}\nc\n- [x] {HOSTILE}\n  > {HOSTILE}"
    (tmp_path / "zh/1-mine.md").write_text(lesson, encoding="utf-8")
    assert run("lessons", "--lessons", tmp_path, "-o", tmp_path / "course.html").status == 0
    with Visit(browser, (tmp_path / "course.html").as_uri(), lesson="mine") as visit:
        assert all(HOSTILE in text for text in visit.texts(".question, .prose, .example, .quiz button, .why"))
        assert (visit.page.locator("main img, main a").count(), len(visit.texts("#lines"))) == (0, 1)
