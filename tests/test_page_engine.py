"""The page's tokenizer and engine give Python's results: from file://, in Chromium and in Firefox."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import glassformer as gf
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import config_for
from glassformer.checkpoints.hub import BUILTIN_NAMES
from glassformer.engines.program import write_program
from glassformer.engines.runtime import Runtime
from glassformer.text.schemes import frame_texts
from glassformer.text.tokenizer_training import END, ROLES, START, learn_tokenizer
from support.browser import chromium
from support.firefox import firefox
from support.in_page import varied_texts, worker_of, write_page
from support.networks import random_network, specs
from support.texts import CHINESE, CORPUS, ENGLISH

BUILT_IN = {name: gf.load(name) for name in BUILTIN_NAMES}
FAMILIES = ["bert", "gpt2", "llama", "roberta"]


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request):
    with request.param() as running:
        yield running


@pytest.fixture(scope="module")
def models(tiny):
    return BUILT_IN | {family: gf.load(tiny.usual(family)) for family in FAMILIES}


@pytest.fixture(scope="module")
def worker(browser, models, tmp_path_factory):
    with worker_of(browser, write_page(tmp_path_factory.mktemp("page") / "page.html", models)) as worker:
        yield worker


def words_of(text, offsets):
    """Tokenizers differ in whether a token's span takes in the space before it."""
    return [text[start:end].strip() for start, end in offsets]


@pytest.mark.parametrize("name", [*BUILTIN_NAMES, *FAMILIES])
def test_the_same_tokens_on_a_thousand_texts(worker, models, name):
    texts = varied_texts(1000)
    found = worker.ask_all([("tokens", {"model": name, "text": text}) for text in texts])
    for text, ours in zip(texts, found, strict=True):
        theirs = models[name].tokenize(text)
        assert ours["ids"] == theirs.ids, ascii(text)
        assert words_of(text, ours["offsets"]) == words_of(text, theirs.offsets), ascii(text)
        assert name in FAMILIES or [*map(tuple, ours["offsets"])] == theirs.offsets, ascii(text)


def largest_gap_at_any_tap(worker, name, model, text):
    trace, run = model.trace(text), {"model": name, "text": text, "written": None}
    sides = worker.ask("scene", run=run)["sides"]
    assert {stack: sides[stack]["ids"] for stack in trace.tokens} == {s: own.ids for s, own in trace.tokens.items()}
    found = worker.ask_all([("tensor", {"run": run, "name": tap, "index": []}) for tap in trace])
    gaps = {}
    for ours, (tap, theirs) in zip(found, trace.items(), strict=True):
        assert ours.shape == theirs.shape, tap
        gaps[tap] = float(np.abs(ours - theirs.numpy()).max())
    return max((gap, tap) for tap, gap in gaps.items())


@pytest.mark.parametrize("name", [*BUILTIN_NAMES, *FAMILIES])
def test_every_tap_is_within_a_thousandth(worker, models, name):
    gap = max(largest_gap_at_any_tap(worker, name, models[name], text) for text in (CHINESE[1], "床前[MASK]月 😀 ok"))
    print(name, gap)
    assert gap[0] < 1e-3


@pytest.mark.parametrize("name", ["poet", "poet-experts", "translator", "gpt2", "llama"])
def test_the_same_greedy_and_beam_text(worker, models, name):
    for text in ["春江", "我爱北京", "明天会下雨吗？", "他不喜欢😀", CHINESE[0], ENGLISH[0][:11]]:
        ours = worker.ask("figure", model=name, job="generate", text=text)["written"]
        assert ours == models[name].generate(text, max_tokens=48)


def test_it_works_without_webassembly(browser, tmp_path):
    page = write_page(tmp_path / "page.html", {"poet-experts": BUILT_IN["poet-experts"]})
    page.write_bytes(page.read_bytes().replace(b" 'wasm-unsafe-eval'", b""))
    with worker_of(browser, page) as worker:
        assert largest_gap_at_any_tap(worker, "poet-experts", BUILT_IN["poet-experts"], "白日依山尽")[0] < 1e-3


def model_of(spec, generation):
    """Random weights behind a tokenizer of ours."""
    tokenizer = learn_tokenizer(CORPUS[:2], 60)
    frame_texts(tokenizer, [START], [END])
    size = tokenizer.get_vocab_size()
    spec = replace(spec, vocabulary=size, decoder_vocabulary=spec.decoder_vocabulary and size + 3)
    if spec.kind == "encoder-decoder":
        spec = replace(spec, head="next-token", labels=())
    generation |= {"decoder_start_token_id": 1, "eos_token_id": [2, *range(40, size, 30)], "max_new_tokens": 6}
    files = {"tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", **ROLES}}
    files |= {"generation_config.json": generation, "tokenizer.json": json.loads(tokenizer.to_str())}
    companions = {Path(name): json.dumps(content).encode() for name, content in files.items()}
    checkpoint = Checkpoint.assemble(config_for(spec), companions, random_network(spec).state_dict())
    return gf.Model("random", Runtime(checkpoint, "cpu", "fp32", True))


@pytest.fixture(scope="module")
def random_models():
    found, searches = [], [{}, {"num_beams": 3}, {"num_beams": 2, "length_penalty": 0.2, "min_new_tokens": 2}]
    searches += [{"num_beams": 4, "early_stopping": way} for way in (True, "never")]

    @settings(max_examples=60, phases=[Phase.generate])
    @given(specs().filter(lambda spec: spec.width < 100))
    def collect(spec):
        found.append(model_of(spec, dict(searches[len(found) % len(searches)])))

    collect()
    return {f"random {number}": model for number, model in enumerate(found)}


def test_any_spec(browser, random_models, tmp_path):
    with worker_of(browser, write_page(tmp_path / "page.html", random_models)) as worker:
        gaps = [largest_gap_at_any_tap(worker, name, model, "The cat sat, 猫") for name, model in random_models.items()]
        print(max(gaps))
        assert max(gaps)[0] < 1e-3
        writers = {name: model for name, model in random_models.items() if model.plan.head.kind == "next-token"}
        for name, model in writers.items():
            ours = worker.ask("figure", model=name, job="generate", text="A model reads")["written"]
            assert ours == model.generate("A model reads", max_tokens=48), model.spec
    parts = [part for model in random_models.values() for part in write_program(model.plan).parts.values()]
    assert len({step["op"] for part in parts for step in part.instructions}) == 18, "Each instruction has run."
