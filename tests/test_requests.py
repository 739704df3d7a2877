"""poet's two adapters, and the lesson that puts one request to all three stages."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import glassformer as gf
from glassformer.checkpoints.hub import BUILTIN_FOLDER
from glassformer.explain.page_model import carry
from glassformer.lessons import TEXTS, publishing
from glassformer.lessons.course import Library
from glassformer.lessons.jobs import TRIES, Ask, do
from glassformer.lessons.markdown import read_lessons
from glassformer.page.document import Parts
from glassformer.page.linking import link
from support.browser import HOSTILE, Visit, ask
from support.in_page import worker_of, write_page

Request = runpy.run_path(str(Path(__file__).parents[1] / "recipes/builtin/asking.py"))["Request"]
STAGES = {name: gf.load(name) for name in ("poet", "poet-tuned", "poet-preferred")}
ADAPTERS = [*STAGES][1:]
LESSON = {language: [one for one in own if one.name == "requests"] for language, own in read_lessons(TEXTS).items()}
MOON = "写一首五言绝句，要有月字。"


def replies(name, text, seeds=range(TRIES)):
    return do(STAGES[name], Ask(model=name, job="sample", text=text, seeds=seeds))["replies"]


def test_the_adapters_take_under_a_megabyte_and_add_only_their_factors_to_a_page():
    assert sum(path.stat().st_size for name in ADAPTERS for path in (BUILTIN_FOLDER / name).iterdir()) < 1e6
    carry({"poet": STAGES["poet"].origin}, alone := Parts())
    carry({name: model.origin for name, model in STAGES.items()}, together := Parts())
    assert 1e6 < sum(map(len, together.values())) - sum(map(len, alone.values())) < 1.25e6


def test_each_stage_meets_more_of_the_lessons_requests():
    figure = LESSON["zh"][0].pages[2].figure
    asked = [
        (Request(one.lines, one.length, text), one.words.format(text)) for one in figure.forms for text in figure.texts
    ]
    base, tuned, preferred = (
        np.mean([request.is_met_by(reply) for request, words in asked for reply in replies(name, words)])
        for name in STAGES
    )
    assert base < 0.05 < 0.2 < tuned < preferred - 0.1


def test_the_poem_that_is_not_li_bais_is_fluent_and_the_river_is_not_named():
    poem, river = (replies("poet-preferred", text, [0])[0] for text in LESSON["zh"][0].pages[3].figure.texts)
    assert Request(4, 5, "").has_its_form(poem) and "床前明月光" not in poem
    assert np.mean([len(line) in (5, 7) for line in re.findall("[^，。？]+", river)]) >= 0.8 and "长江" not in river


def test_a_chat_takes_each_request_alone(run):
    talk = [{"role": "user", "content": "写一首七律"}, {"role": "assistant", "content": "春" * 200}]
    model = STAGES["poet-preferred"]
    assert model.chat([*talk, {"role": "user", "content": MOON}]) == model.chat(MOON) == model.generate(f"{MOON}\n")
    assert model.chat(MOON) in run("chat", "-m", "poet-preferred", stdin=f"{MOON}\n".encode()).out


def test_a_model_of_ones_own_named_poet_is_not_their_base(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gf.load(tiny.usual("gpt2")).save("poet")
    assert gf.load("poet-tuned").chat(MOON) == STAGES["poet-tuned"].chat(MOON)


def test_the_page_draws_numpys_random_numbers(browser):
    page, seeds = browser.new_page(), [0, 1, 77, 2**32 - 1]
    script = f"seeds => seeds.map({link('worker/random.js')}.seeded).map((next) => Array.from(Array(99), next))"
    assert page.evaluate(script, seeds) == [np.random.default_rng(seed).random(99).tolist() for seed in seeds]
    page.close()


def test_a_seed_writes_the_same_poem_in_the_page(browser, tmp_path):
    """But for a draw that falls within rounding of the border between two tokens."""
    with worker_of(browser, write_page(tmp_path / "page.html", STAGES)) as worker:
        for name in STAGES:
            for text in (MOON, "七律，有花", "月", "写诗<|end|>[MASK]😀", "春" * 150):
                ours = worker.ask("figure", model=name, job="sample", text=text, seeds=[*range(TRIES)])["replies"]
                assert sum(a == b for a, b in zip(ours, replies(name, text), strict=True)) >= TRIES - 2, (name, text)
        too_long = worker.ask("figure", model="poet-tuned", job="sample", text="春" * 160, seeds=[0])
        assert too_long == {"refused": "tokens"}


def test_a_server_refuses_too_many_samples_and_a_model_that_is_no_decoder(live_course):
    body = {"model": "poet-tuned", "job": "sample", "text": MOON, "seeds": [3]}
    assert ask(live_course, "/api/figure", body)[1]["replies"] == replies("poet-tuned", MOON, [3])
    for wrong in ({"seeds": [0] * (TRIES + 1)}, {"seeds": [-1]}, {"model": "reader"}, {"text": "春" * 160}):
        assert 400 <= ask(live_course, "/api/figure", body | wrong)[0] < 500


@pytest.fixture(scope="module")
def one_file(tmp_path_factory):
    publishing.write_file(path := tmp_path_factory.mktemp("requests") / "course.html", LESSON, Library())
    return path.as_uri()


def check_marks(visit, request):
    """The page's rule is the recipe's. Returns the poems."""
    poems = []
    for stage, tally in enumerate(visit.texts(".tally")):
        for at in range(TRIES):
            visit.click(f"#try-{stage}-{at}")
            poems.append("".join(visit.texts(f".panels > :nth-child({stage + 1}) .passage")))
            assert visit.texts(f"#try-{stage}-{at}") == ["✗✓"[request.is_met_by(poems[-1])]]
        assert tally == f"{sum(map(request.is_met_by, poems[-TRIES:]))} of {TRIES} pass"
    return poems


@pytest.mark.parametrize("way", ["one_file", "live_course"])
def test_a_learner_puts_a_request_to_all_three_stages(browser, request, way):
    with Visit(browser, request.getfixturevalue(way), lesson="requests", page=2) as visit:
        visit.click(".example >> text=月")
        assert check_marks(visit, Request(4, 5, "月")) == [poem for name in STAGES for poem in replies(name, MOON)]
        visit.choose("#form", 1)
        visit.page.fill("#text", "山")
        assert visit.click("#text-run").texts("#request") == ["写一首七言绝句，要有山字。"]
        first = check_marks(visit, Request(4, 7, "山"))
        assert not {*first[TRIES:]} & {*check_marks(visit.click("#again"), Request(4, 7, "山"))}
        visit.page.fill("#text", HOSTILE)
        assert visit.click("#text-run").texts(".tally") == [f"0 of {TRIES} pass"] * 3
        assert (len(visit.texts(".warning")), visit.texts("img")) == (1, [])
