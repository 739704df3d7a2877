"""Present, in real Chromium: every page fits the screen, and a clicker always turns it."""

import pytest

from glassformer.lessons import TEXTS
from glassformer.lessons.markdown import read_lessons
from support.browser import Visit

LESSONS = read_lessons(TEXTS)

# Pixels of the page, or of a box in it, that would have to be scrolled to.
HIDDEN = """() => Math.max(...[...document.querySelectorAll("html, main, .scroll, pre")]
    .filter((box) => box.checkVisibility())
    .flatMap((box) => [box.scrollHeight - box.clientHeight, box.scrollWidth - box.clientWidth]))"""
SMALLEST_TYPE = """(within) => Math.min(...[...document.querySelectorAll(`${within}:not(svg *)`)]
    .filter((one) => one.checkVisibility() && [...one.childNodes].some((node) => node.data?.trim()))
    .map((one) => parseFloat(getComputedStyle(one).fontSize)), 99)"""


@pytest.mark.parametrize("size", [(1280, 720), (1024, 768)], ids=str)
@pytest.mark.parametrize("language", LESSONS)
def test_every_page_fits_in_large_type_whatever_is_clicked(browser, live_course, language, size):
    """Live, since there a figure has a box to type in as well."""
    headings = [None, None, *(page.heading for lesson in LESSONS[language] for page in lesson.pages)]
    with Visit(browser, live_course, locale=language, width=size[0], height=size[1], present="true") as visit:
        for heading in headings:
            assert visit.texts(".heading") == [heading] * bool(heading)
            assert visit.page.evaluate(HIDDEN) == 0, heading
            assert visit.page.evaluate(SMALLEST_TYPE, ".prose :is(p, li)") >= 19, heading
            assert visit.page.evaluate(SMALLEST_TYPE, "main *") >= 16, heading
            controls = visit.page.locator(".example, .quiz button, [data-show=by-hand] [type=checkbox]")
            for at in range(controls.count()):
                controls.nth(at).dispatch_event("click")
                assert visit.settle().page.evaluate(HIDDEN) == 0, (heading, at)
            visit.press("PageDown")


@pytest.mark.parametrize(
    ("lesson", "page", "control"),
    [
        ("writing", 0, "#temperature"),
        ("writing", 0, "#text"),
        ("writing", 0, "#step-1"),
        ("by-hand", 0, "#q-0"),
        ("attention", 1, "#layer"),
    ],
)
def test_a_clicker_turns_the_page_wherever_the_focus_is(browser, live_course, lesson, page, control):
    with Visit(browser, live_course, present="true", lesson=lesson, page=page) as visit:
        before = visit.page.inner_text("main"), visit.page.eval_on_selector(control, "one => one.value")
        for there, back in (("PageDown", "PageUp"), ("ArrowRight", "ArrowLeft"), ("PageUp", "PageDown")):
            visit.page.focus(control)
            visit.press(there)
            assert visit.page.inner_text("main") != before[0]
            visit.press(back)
            assert (visit.page.inner_text("main"), visit.page.eval_on_selector(control, "one => one.value")) == before
        visit.page.focus(control)
        visit.press("Escape")
        assert visit.texts("#present") == ["Present"]


def test_a_teachers_long_page_is_shown_to_its_end_before_it_turns(browser, run, tmp_path):
    (tmp_path / "en").mkdir()
    (tmp_path / "en/1-mine.md").write_text("# Q\n## Long\n" + "Words.\n\n" * 40 + "The end.\n## Next\nMore.")
    assert run("lessons", "--lessons", tmp_path, "-o", tmp_path / "course.html").status == 0
    with Visit(browser, (tmp_path / "course.html").as_uri(), present="true", lesson="mine") as visit:
        while visit.texts(".heading") == ["Long"]:
            end, footer = (visit.page.locator(one).bounding_box() for one in ("text=The end.", "footer"))
            visit.press("PageDown")
        assert 0 < end["y"] + end["height"] <= footer["y"] + 1
