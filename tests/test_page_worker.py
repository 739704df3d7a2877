"""The worker repeats some of explain/. The same requests go to it and to the server, and get the same replies."""

import json
from collections import Counter
from http.client import HTTPConnection
from operator import itemgetter
from urllib.parse import urlsplit

import numpy as np
import pytest

import glassformer as gf
from glassformer.checkpoints.hub import BUILTIN_NAMES
from glassformer.page.linking import link
from glassformer.text.tags import BEGINS_WITH_B
from support.browser import serving
from support.in_page import assert_alike, plain, worker_of, write_page
from support.tiny import edit_json

# The browser's dictionary and jieba's find the same words in these.
RUNS = [
    ("poet", "床，月😀\t", None),
    ("poet", "月，山，月，山，月，山，月，山，月", [300, 6900]),
    ("poet-experts", "日，山。河", None),
    ("reader", "我爱【mask】，北京", None),
    ("reader", "I don't like 苹果\u202e", None),
    ("translator", "我爱北京", None),
    ("translator", "他喜欢猫", [700]),
    ("decoder", "The cat sat 苹 on", [40]),
    ("labels", "The dog didn't mind.", None),
    ("labels", "The dog 苹\tdidn't mind.", None),
    ("reader", "我爱[MASK]\t北京", None),
    ("reader", "我爱\t ", None),
    ("mpnet", "The dog\tsat [MASK]", None),
    ("score", "The cat sat", None),
    ("last label", "A model reads", None),
    ("tags", "Mary Smith has worked in Beijing since 2024; she loves it", None),
    ("begun tags", "Mary Smith has worked in Beijing since 2024; she loves it", None),
    ("vectors", "We put an apple", None),
]


@pytest.fixture(scope="module")
def models(tiny):
    def tagger(*tags):
        return tiny.build("bert", "ForTokenClassification", id2label=dict(enumerate(tags)))

    folders = {
        "decoder": tiny.usual("gpt2"),
        "labels": tiny.build("bert", "ForSequenceClassification"),
        "score": tiny.build("bert", "ForSequenceClassification", num_labels=1, problem_type="regression"),
        "last label": tiny.build("llama", "ForSequenceClassification"),
        "tags": tagger("O", "B-PER", "I-PER", "E-PER", "S-LOC"),
        "begun tags": tagger("O", "I-LOC", "I-PER", "B-PER", "B-LOC"),
        "mpnet": tiny.usual("mpnet"),
        "vectors": tiny.build("bert", "Model"),
    }
    edit_json(folders["begun tags"] / "config.json", **{BEGINS_WITH_B: True})
    return {name: gf.load(folders.get(name, name)) for name in (*BUILTIN_NAMES, *folders)}


@pytest.fixture(scope="module")
def worker(browser, models, tmp_path_factory):
    with worker_of(browser, write_page(tmp_path_factory.mktemp("page") / "page.html", models)) as worker:
        yield worker


@pytest.fixture(scope="module")
def both(worker, models):
    """Asks both, and gives the reply if they agree. Scores that nearly tie may come in either order."""
    with serving(models) as address:

        def ask_both(route, by=(), **body):
            connection = HTTPConnection(urlsplit(address).netloc)
            connection.request("POST", f"/api/{route}", json.dumps(body), {"Content-Type": "application/json"})
            content = (response := connection.getresponse()).read()
            connection.close()
            assert response.status == 200, content
            shape = response.getheader("Shape")
            theirs = np.frombuffer(content, "<f4").reshape(json.loads(shape)) if shape else plain(content)
            ours = worker.ask(route, **body)
            in_order = [sorted(one, key=itemgetter(*by)) if by else one for one in (ours, theirs)]
            assert_alike(*in_order, route)
            return ours

        yield ask_both


@pytest.fixture(params=RUNS, ids=ascii)
def run(request):
    return dict(zip(("model", "text", "written"), request.param, strict=True))


def test_looking(both, run):
    scene = both("scene", run=run)
    for attention in scene["attentions"]:
        both("thumbnails", run=run, attention=attention["name"])
        both("tensor", run=run, name=f"{attention['stack']}.1.{attention['kind']}.mixed", index=[None, 1])
        for query, key in (([1, 2], None), ([1, 3], None), ([1, 3], [0, 2])):
            ranks = both("ranking", ("layer", "head"), run=run, attention=attention["name"], query=query, key=key)
            assert [one["score"] for one in ranks] == sorted((one["score"] for one in ranks), reverse=True)
    for position in (0, 2) if scene["spec"]["head"] != "none" else ():
        both("step", run=run, position=position)


def test_switching_off(both, run):
    scene = both("scene", run=run)
    names = [attention["name"] for attention in scene["attentions"]]
    cases = [{"heads": [[name, 0, 1], [name, 0, 0], [name, 1, 1]]} for name in names]
    cases += [{"links": [[name, 0, 1, 2, 1], [name, 0, 1, 0, 0], [name, 1, 0, 90, 0]]} for name in names]
    cases += [{"positions": True}, *[{"mask": True}] * ("decoder" in names)]
    cases += [{"experts": [["decoder", 1, expert] for expert in range(5)]}] * bool(scene["mixtures"])
    assert max(both("without", run=run, off=off)["change"] for off in cases) > 1e-3


def test_what_the_answer_depends_on(both, run):
    both("effects", ("start",), run=run, of="words")
    both("effects", ("attention", "layer", "head"), run=run, of="heads")
    scene = both("scene", run=run)
    if scene["answer"]["positions"] and not scene["answer"]["entities"] and not run["written"]:
        both("attribute", run=run)


def test_sampled_attributions_add_up_to_the_same(worker, models):
    text = "Each head asks its own question, and gathers the answers"
    ours = worker.ask("attribute", run={"model": "labels", "text": text, "written": None})["words"]
    theirs = {word.start: word.value for word in models["labels"].attribute(text)}
    assert sum(word["value"] for word in ours) == pytest.approx(sum(theirs.values()), abs=1e-3)
    assert np.corrcoef([[word["value"], theirs[word["start"]]] for word in ours], rowvar=False)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("model", "job", "text"),
    [
        *(("reader", job, "我爱[MASK]，北京") for job in ("tokens", "order", "removal", "fill")),
        *(("poet", job, "春😀江") for job in ("tokens", "order", "removal", "predict", "generate")),
        *(("translator", job, "我爱北京") for job in ("tokens", "order", "removal", "predict", "generate")),
        ("labels", "classify", "The dog didn't mind."),
        ("tags", "entities", "Mary Smith has worked in Beijing"),
    ],
)
def test_a_lessons_figures(both, model, job, text):
    both("figure", model=model, job=job, text=text)


def test_draws_follow_the_chances(worker):
    run = {"model": "poet", "text": "春", "written": None}
    sampling = worker.ask("step", run=run, position=0)["sampling"]
    heat, cut = 1, 3  # 0.4 and 0.7
    request = ("draw", {"run": run, "draw": {"position": 0, "temperature": 0.4, "top_p": 0.7}})
    worker.page.workers[-1].evaluate("() => { let draws = 0; Math.random = () => (draws++ + 0.5) / 200; }")
    counts = Counter(worker.ask_all([request] * 200))
    kept = sampling["kept"][heat][cut]
    assert 1 < kept == len(counts) <= len(sampling["ids"])
    shares = np.array(sampling["chances"][heat][:kept]) / sampling["mass"][heat][cut]
    assert [counts[token] for token in sampling["ids"][:kept]] == pytest.approx(200 * shares, abs=1)


def test_writing_over_a_tap_does_not_change_the_trace(worker):
    script = f"""() => {{
        const trace = {{ taps: new Map([["x", {{ shape: [2, 1], values: Float32Array.of(1, 2) }}]]) }};
        const {{ tapOf }} = {link("worker/trace.js")};
        for (const index of [[], [1]]) tapOf(trace, "x", ...index).values.fill(0);
        return [...tapOf(trace, "x").values];
    }}"""
    assert worker.page.evaluate(script) == [1, 2]


@pytest.mark.parametrize(
    ("code", "route", "run", "more"),
    [
        ("model", "scene", {"model": "constructor"}, {}),
        ("empty", "scene", {"text": " \n"}, {}),
        ("tokens", "scene", {"text": "春" * 161}, {}),
        ("characters", "scene", {"text": "春" * 5001}, {}),
        ("written", "scene", {"written": [5] * 129}, {}),
        ("request", "scene", {"written": [99_999]}, {}),
        ("request", "scene", {"model": "reader", "written": [5]}, {}),
        ("request", "step", {}, {"position": 1}),
        ("request", "without", {}, {"off": {"heads": [["decoder", 0, 4]]}}),
        ("request", "without", {}, {"off": {"links": [["cross", 0, 0, 0, 0]]}}),
        ("request", "without", {}, {"off": {"experts": [["decoder", 1, 0]]}}),
        ("request", "without", {"model": "reader"}, {"off": {"mask": True}}),
    ],
)
def test_refusals(worker, code, route, run, more):
    assert worker.ask(route, run={"model": "poet", "text": "春", "written": None} | run, **more) == {"refused": code}
