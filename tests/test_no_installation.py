"""The course as one file and as a site, and a page with a model of one's own: as a student meets them."""

import json
import shutil
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.hub import BUILTIN_FOLDER, BUILTIN_NAMES
from glassformer.explain import page_model
from glassformer.lessons import TEXTS, publishing
from glassformer.lessons.course import Library
from glassformer.lessons.markdown import read_lessons
from support.browser import HOSTILE, Visit
from support.firefox import firefox
from support.tiny import edit_json

LESSONS = read_lessons(TEXTS)
OWN = "明天我们去[MASK]山"
VIEWS = ["answer", "attention", "heads", "arithmetic", "flow", "whatIf", "compare"]
LESSON = """# A question

## A page

```figure
show = "answers"
texts = ["The cat sat"]
[[panels]]
title = "Mine"
model = {}
job = "classify"
```
"""


@pytest.fixture(scope="module")
def one_file(tmp_path_factory):
    publishing.write_file(path := tmp_path_factory.mktemp("课程 1") / "course.html", LESSONS, Library())
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    publishing.write_as_site(folder := tmp_path_factory.mktemp("网站 1"), LESSONS, Library())
    return folder


@contextmanager
def hosting(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def send(visit, text, box="#text"):
    visit.page.fill(box, text)
    return visit.click(f"{box}-run")


def problems(visit):
    return [text for text in visit.texts("[role=alert]") if text]


def test_each_figure_on_a_built_in_model_takes_a_students_text(browser, one_file):
    assert one_file.stat().st_size < 40e6
    with Visit(browser, one_file.as_uri(), locale="zh", width=390) as visit:
        for number, page in enumerate(page for lesson in LESSONS["zh"] for page in lesson.pages):
            visit.click("#next")
            asks = [ask for ask in page.figure.asks() if ask.text] if page.figure else []
            boxes = visit.page.locator("figure textarea").all()
            assert bool(boxes) == any(ask.model in BUILTIN_NAMES for ask in asks), page.heading
            if any(ask.model not in BUILTIN_NAMES for ask in asks):
                assert "事先录下" in "".join(visit.texts(".credit"))
            for box in boxes:
                before = visit.texts("figure .slow")
                send(visit, f"{number}{OWN}", f"#{box.get_attribute('id')}")
                assert visit.texts("figure .slow") != before, page.heading
            assert not problems(visit), page.heading
            assert visit.page.evaluate("document.documentElement.scrollWidth") <= 390, page.heading


def test_every_view_of_the_explorer_works_on_any_text_which_stays_text(browser, one_file):
    with Visit(browser, one_file.as_uri()) as visit:
        visit.click("#other-page")
        visit.page.wait_for_selector("#model")
        for name in BUILTIN_NAMES:
            visit.settle().choose("#model", name)
            send(visit, f"月{HOSTILE}")
            for view in [*VIEWS, *["experts"] * (name == "poet-experts")]:
                visit.click(f"#tab-{view}")
                assert visit.texts("main .card")
                assert not problems(visit), (name, view)
                assert not visit.texts("img")
        visit.click("#other-page")
        visit.page.wait_for_selector(".contents")
        assert visit.requests[0].startswith(one_file.as_uri())
        assert all(url.startswith(("blob:", "data:")) for url in visit.requests[1:])


def test_the_page_can_send_nothing(browser, site):
    with hosting(site) as address:
        page = browser.new_page()
        page.goto(address)
        assert page.evaluate("fetch('index.html').then(() => 'sent', () => 'blocked')") == "blocked"
        page.close()


def test_writing_on_and_what_if_give_pythons_numbers(browser, one_file):
    poet = gf.load("poet")
    with Visit(browser, one_file.as_uri(), explorer="true", model="poet", text="孤舟", view="answer") as visit:
        visit.click("#forward")
        text = "孤舟" + poet.generate("孤舟", max_tokens=1)
        visit.shows("#answer .number >> nth=0", [poet.predict(text)[0].probability])
        visit.click("#draw").click("#again").click("#tab-whatIf").click("#off-positions")
        without = poet.predict("孤舟", edits=poet.switch_off(positions=True))
        visit.shows("#after .bar-row .number", [one.probability for one in without])


def test_long_work_shows_its_progress_and_stops(browser, one_file):
    state = {"explorer": "true", "model": "reader", "text": "山高月小，水落石出。" * 15 + "[MASK]", "view": "whatIf"}
    with Visit(browser, one_file.as_uri(), **state) as visit:
        visit.page.click("#rank-words")
        visit.page.wait_for_selector(".work progress[value]")
        visit.click("#stop-work")
        visit.page.wait_for_selector(".work", state="hidden")
        assert not visit.texts("#effects")
        visit.page.click("#rank-words")
        visit.page.wait_for_selector(".work progress[value]")
        send(visit, "床前明[MASK]光").click("#rank-words")  # another text stops it too
        assert visit.texts("#attributed") == ["床前明[MASK]光"]


def test_the_explorer_warns_of_what_a_model_cannot_read_and_leads_back_to_the_lesson(browser, one_file):
    with Visit(browser, one_file.as_uri(), lesson="kinds", page=2) as visit:
        heading = visit.texts("h2.heading")
        assert not visit.texts("#chinese-only")
        send(visit, "I love Beijing", "#text-0")
        assert visit.texts("#chinese-only")
        visit.click("#other-page")
        visit.page.wait_for_selector("#model")
        visit.settle().choose("#model", "poet")
        assert send(visit, "To be").texts("#chinese-only")
        assert [text[-1] for text in send(visit, "床前 明月").texts(".warning")] == ["␣"]
        visit.click("#other-page")
        visit.page.wait_for_selector("h2.heading", state="attached")
        assert visit.texts("h2.heading") == heading


def test_a_site_loads_a_model_only_when_it_is_needed(browser, site):
    with hosting(site) as address, Visit(browser, address) as visit:

        def loaded():
            names = [url.partition("#")[0].removeprefix(address) for url in visit.requests if url.startswith(address)]
            return sum((site / (name or "index.html")).stat().st_size for name in names)

        for _ in LESSONS["en"][0].pages:
            visit.click("#next")
        assert loaded() < 1e6
        send(visit.click("#page-0"), OWN)
        assert "山" in visit.texts(".words button")
        assert 1 < loaded() / (BUILTIN_FOLDER / "reader/model.safetensors").stat().st_size < 1.7


def test_a_site_works_from_a_disk_and_tells_of_a_missing_file(browser, site, tmp_path):
    state = {"explorer": "true", "model": "translator", "text": "我喜欢猫"}
    with Visit(browser, (site / "index.html").as_uri(), **state) as visit:
        assert visit.texts(".short-answer b") == [gf.load("translator").generate("我喜欢猫")]
    with Visit(browser, shutil.copy(site / "index.html", tmp_path / "index.html").as_uri(), **state) as visit:
        assert "copy the whole folder" in problems(visit)[0]
        visit.errors.clear()


def test_both_work_in_firefox(one_file, site):
    with firefox() as tab:
        for path in (one_file, site / "index.html"):
            tab.goto(f"{path.as_uri()}#explorer=true&model=translator&text=我喜欢猫")
            while not (shown := tab.evaluate("() => document.querySelector('.short-answer b, .message p')?.innerText")):
                time.sleep(0.1)
            assert shown == gf.load("translator").generate("我喜欢猫")


def test_a_file_that_was_cut_short_says_so(browser, one_file, tmp_path):
    (path := tmp_path / "half.html").write_bytes(one_file.read_bytes()[:-1000])
    with Visit(browser, path.as_uri(), explorer="true", model=BUILTIN_NAMES[-1]) as visit:
        assert "not whole" in problems(visit)[0]


def test_a_site_replaces_its_own_files_and_no_others(run, site, tmp_path):
    folder = shutil.copytree(site, tmp_path / "site")
    own, stale = folder / "parts/notes.js", folder / f"parts/{'0' * 16}.js"
    own.touch(), stale.touch()
    assert run("lessons", "--site", folder).status == 0
    assert (own.exists(), stale.exists()) == (True, False)
    (folder / "index.html").write_text("My home page", encoding="utf-8")
    assert "another page" in run("lessons", "--site", folder).err
    assert (folder / "index.html").read_text(encoding="utf-8") == "My home page"
    assert "is a file" in run("lessons", "--site", own).err
    assert "Leave out" in run("lessons", "--site", tmp_path / "new", "--recorded").err


def test_the_small_file_has_no_models(run, tmp_path):
    assert run("lessons", "-o", path := tmp_path / "small.html", "--recorded").status == 0
    assert path.stat().st_size < 4e6


@pytest.mark.parametrize("is_named", [False, True])
def test_a_teachers_model_runs_in_a_lesson(browser, run, tiny, tmp_path, is_named):
    folder = tiny.usual("bert", "ForSequenceClassification")
    (tmp_path / "en").mkdir()
    (tmp_path / "en/1-own.md").write_text(LESSON.format(json.dumps(folder.name if is_named else str(folder))), "utf-8")
    assert run("lessons", "--lessons", tmp_path, "--site", tmp_path / "site", *["-m", folder] * is_named).status == 0
    with Visit(browser, (tmp_path / "site/index.html").as_uri(), lesson="own") as visit:
        send(visit, "a dog").shows(".bar-row .number", [one.score for one in gf.load(folder).classify("a dog")])


def test_explain_opens_on_its_choices_and_takes_another_text(browser, run, tiny, tmp_path):
    folder, page = tiny.usual("llama"), tmp_path / "page.html"
    choices = ["--word", "cat", "--layer", 1, "--head", 2, "--compare", "A dog"]
    assert run("explain", "The cat sat", "-m", folder, "-o", page, *choices).status == 0
    assert str(folder.parent) not in page.read_text(encoding="utf-8")
    with Visit(browser, page.as_uri()) as visit:
        assert [visit.page.input_value(f"#{name}") for name in ("text", "layer", "head")] == ["The cat sat", "1", "2"]
        assert "cat" in visit.texts("main h2")[0]
        assert visit.click("#tab-compare").page.input_value("#other-text") == "A dog"
        send(visit, "We put").click("#tab-answer")
        visit.shows("#answer .number >> nth=0", [gf.load(folder).predict("We put")[0].probability])


def test_a_changed_network_goes_into_the_page_as_it_is(browser, tiny, tmp_path):
    model = gf.load(tiny.usual("llama"))
    model.network.decoder.blocks[0].ffn.down.weight.data *= -3
    gf.draw(model.trace("We put"), page := tmp_path / "page.html", live=True)
    with Visit(browser, page.as_uri()) as visit:
        visit.click("#tab-answer").shows("#answer .number >> nth=0", [model.predict("We put")[0].probability])
    model.network.decoder.blocks[0].ffn.register_forward_hook(lambda *_: None)
    with pytest.raises(gf.GlassformerError, match="hooks of your own"):
        gf.draw(model.trace("We put"), page, live=True)


def test_a_model_that_is_too_large_is_refused_or_recorded(run, tmp_path, monkeypatch):
    monkeypatch.setattr(page_model, "MOST_BYTES", 5 * 10**6)
    page, words = tmp_path / "page.html", "its weights take 5.6 MB, and the limit is 5 MB"
    for command in (["explain", "春江", "-m", "poet", "--live"], ["lessons", "-m", "poet"]):
        outcome = run(*command, "-o", page)
        assert (outcome.status, words in outcome.err, page.exists()) == (2, True, False)
    outcome = run("explain", "春江", "-m", "poet", "-o", page)
    assert (outcome.status, words in outcome.err, page.stat().st_size < 1e6) == (0, True, True)


def test_what_the_page_would_run_differently_is_refused(tiny, tmp_path):
    edit_json((folder := tiny.copy("gpt2")) / "generation_config.json", no_repeat_ngram_size=2)
    poet, translator = gf.load("poet"), gf.load("translator")
    for trace, words in [
        (gf.load(folder).trace("A cat"), "no_repeat"),
        (gf.load(tiny.usual("xlm-roberta")).trace("A cat"), "tokenizer"),
        (poet.trace("春江", edits={"*.angles": torch.zeros_like}), "edits"),
        (poet.trace(gf.Tokens([1, 500])), "its own tokens"),
        (translator.trace("我爱你", target="No."), "a target"),
    ]:
        with pytest.raises(gf.GlassformerError, match=words):
            gf.draw(trace, tmp_path / "page.html", live=True)
