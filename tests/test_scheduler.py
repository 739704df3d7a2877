"""Requests that join and leave the scheduler come out as they would alone, and none waits for another's crowd."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassformer as gf
from glassformer.decoding import guide, speculation
from glassformer.decoding.prefix_cache import PrefixCache
from glassformer.decoding.request import Request
from glassformer.decoding.scheduler import Capacity, Scheduler
from glassformer.engines.cpu.engine import CompiledEngine
from glassformer.tasks.generation import Writer

CHUNK = 192
OPENING = [5 + at % 90 for at in range(CHUNK + 70)]
ARRIVAL = st.tuples(st.integers(0, len(OPENING)), st.integers(5, 9), st.integers(1, 12), st.integers(0, 4))


@pytest.fixture
def steps(monkeypatch):
    """The number of tokens that each sequence read, at each step."""
    made, step = [], CompiledEngine.step

    def counted(engine, handles, tokens, **options):
        made.append([*map(len, tokens)])
        return step(engine, handles, tokens, **options)

    monkeypatch.setattr(CompiledEngine, "step", counted)
    return made


def serving(model, room=10_000, running=16, prefixes=None):
    return Scheduler(model.engine(), Capacity(running, room, CHUNK), prefixes or PrefixCache(32))


def writer(model, tokens=6, **options):
    return Writer(model.checkpoint, model.engine(), {"min_tokens": tokens, "max_tokens": tokens, "beams": 1} | options)


def finish(scheduler):
    while scheduler.requests:
        scheduler.step()


@pytest.fixture(scope="module", params=[("llama", "auto"), ("llama", "readable"), ("t5", "auto")], ids=" ".join)
def any_model(tiny, request):
    return gf.load(tiny.usual(request.param[0]), engine=request.param[1])


@pytest.fixture(scope="module")
def model(tiny):
    return gf.load(tiny.usual("llama"))


@settings(max_examples=20)
@given(
    st.lists(ARRIVAL, min_size=2, max_size=20),
    st.sampled_from([(1, 16), (300, 16), (10_000, 16), (10_000, 2)]),
    st.sampled_from([0.0, 1.0]),
)
def test_no_text_depends_on_its_company(any_model, arrivals, capacity, temperature):
    scheduler, expected = serving(any_model, *capacity), {}
    for seed, (shared, last, tokens, steps) in enumerate(arrivals):
        own, prompt = writer(any_model, tokens, temperature=temperature, seed=seed), [*OPENING[:shared], last]
        scheduler.join([request := Request(own.job(prompt), client=seed % 3, make_drafter=any_model.drafter)])
        expected[request] = own.write([prompt])[0]
        for _ in range(steps):
            scheduler.step()
        if seed % 5 == 4 and scheduler.requests:
            del expected[scheduler.requests[0]]
            scheduler.leave(scheduler.requests[:1])
    finish(scheduler)
    assert [request.new for request in expected] == [*expected.values()]


def test_a_shared_opening_is_read_once_be_its_request_running_or_finished(model, steps):
    scheduler, requests = serving(model), [Request(writer(model).job([*OPENING, last])) for last in range(1, 5)]
    for group in (requests[:3], requests[3:]):
        scheduler.join(group)
        finish(scheduler)
    assert sum(map(sum, steps)) == len(OPENING) + 4 * 6
    assert [request.cached_tokens for request in requests] == [0, *[len(OPENING)] * 3]


@pytest.mark.parametrize("is_running", [True, False])
def test_another_clients_prompt_changes_nothing_of_the_work(model, steps, is_running):
    def work(secret):
        scheduler = serving(model)
        scheduler.join([Request(writer(model, 30).job(secret), client="a")])
        for _ in range(3 if is_running else 40):
            scheduler.step()
        steps.clear()
        scheduler.join([guess := Request(writer(model).job(OPENING), client="b")])
        finish(scheduler)
        return guess.cached_tokens, [*steps]

    assert work(OPENING) == work(OPENING[::-1])


def test_a_long_prompt_holds_up_no_other(model):
    scheduler = serving(model)
    scheduler.join([long := Request(writer(model).job(OPENING * 3))])
    scheduler.step()
    scheduler.join([short := Request(writer(model).job([9]))])
    scheduler.step(), scheduler.step()
    assert (len(short.new), len(long.new), long.handle.length) == (2, 0, 3 * CHUNK - 1)


@pytest.mark.parametrize("client", ["the same", "another"])
def test_a_short_request_starts_at_once_beside_48_and_none_is_read_again(model, steps, client):
    scheduler = serving(model)
    scheduler.join([Request(job, client="the same") for job in writer(model, 20).job([5, 6]).samples(48)])
    for _ in range(10):
        scheduler.step()
    steps.clear()
    scheduler.join([short := Request(writer(model, 1).job([7]), client=client)])
    scheduler.step()
    assert short.is_done
    scheduler.step()
    assert steps == [[1] * 16] * 2


def test_the_caches_keep_within_their_room(model):
    scheduler, most = serving(model, 600, prefixes=(cache := PrefixCache(32))), 0
    scheduler.join([Request(writer(model, 40).job([first, *OPENING[:150]])) for first in range(10)])
    while scheduler.requests:
        scheduler.step()
        most = max(most, sum(one.handle.length for one in (*scheduler.requests, *cache.prefixes) if one.handle))
    assert 450 < most <= 600 + 151  # a new request may fork from one that is about to be dropped


def test_one_requests_failure_spares_the_others(model):
    job, scheduler = writer(model).job([5, 6]), serving(model)
    scheduler.join([bad := Request(replace(job, has_stop_string=lambda _: 1 / 0)), good := Request(job)])
    finish(scheduler)
    assert (type(bad.error), good.error, len(good.new)) == (ZeroDivisionError, None, 6)


def test_a_request_speculates_once_it_is_alone(tiny, steps, monkeypatch):
    monkeypatch.setattr(speculation._Price, "note", lambda *_: None)  # whatever the clock says
    model = gf.load(tiny.usual("llama"), draft=tiny.usual("llama"))
    requests = [Request(writer(model, tokens).job([tokens]), make_drafter=model.drafter) for tokens in (5, 40)]
    (scheduler := serving(model)).join(requests)
    taken = 0
    while scheduler.requests:
        scheduler.step()
        taken += 1
    assert steps[:5] == [[1, 1]] * 5
    assert taken < 20
    assert requests[1].new == writer(model, 40).write([[40]])[0]


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_n_samples_differ_repeat_and_come_from_one_reading(tiny, steps, monkeypatch, family):
    model, options = gf.load(tiny.usual(family), draft=False), {"min_tokens": 8, "max_tokens": 8}
    sources, start = [], CompiledEngine.start
    monkeypatch.setattr(CompiledEngine, "start", lambda engine, ids: sources.extend(ids) or start(engine, ids))
    samples = model.generate(gf.Tokens(OPENING), n=4, seed=3, **options)
    assert sum(map(sum, steps)) + sum(map(len, sources)) <= len(OPENING) + 4 * 8
    assert len(set(samples)) == 4
    assert samples == [model.generate(gf.Tokens(OPENING), temperature=1, seed=3 + at, **options) for at in range(4)]
    assert model.generate(["Hi", gf.Tokens(OPENING)], n=4, seed=3, **options)[1] == samples
    with pytest.raises(gf.GlassformerError, match="would be the same"):
        model.generate("Hi", n=2, temperature=0)


def test_n_samples_share_one_compiled_grammar(model, monkeypatch):
    built, matcher = [], guide.LLMatcher
    monkeypatch.setattr(guide, "LLMatcher", lambda *given, **rest: built.append(1) or matcher(*given, **rest))
    replies = model.chat("Hi", n=12, seed=0, temperature=5, choices=["the cat", "a dog"])
    assert (set(replies), len(built)) == ({"the cat", "a dog"}, 1)


def test_conversations_share_their_steps(model, steps):
    asked, options = {"role": "user", "content": "Hi"}, {"min_tokens": 6, "max_tokens": 6}
    conversations = [[asked], [asked, {"role": "assistant", "content": "the"}], "你好"]
    replies = model.chat(conversations, **options)
    assert max(map(len, steps)) == 2
    assert replies == [model.chat(conversation, **options) for conversation in conversations]


PHRASES = [*" .,'?\n", "n't", "s", " ' ", " a", "cat", "苹果", "龘", "😀", "，"]


@pytest.fixture(scope="module", params=["bert", "gpt2", "llama", "t5", "marian"])
def speaker(tiny, request):
    return gf.load(tiny.build("gpt2", vocabulary="bert") if request.param == "bert" else tiny.usual(request.param))


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(PHRASES), min_size=60, max_size=200),
    st.sampled_from([None, "cat苹果", "😀😀.", " a cat"]),
    st.integers(1, 5),
)
def test_a_stream_joins_to_the_whole_text_and_stops_where_it_does(speaker, phrases, stop, stride):
    own = Writer(speaker.checkpoint, speaker.engine(), {"stop": stop})
    ids = speaker.checkpoint.tokenizers.target.bare_ids(["".join(phrases)])[0]
    ends = [end for end in range(1, len(ids) + 1) if stop and stop in own._decode(ids[:end])]
    assert [end for end in range(1, len(ids) + 1) if own._has_stop_string(ids[:end])][:1] == ends[:1]
    stream, ids = own.text_stream(), ids[: ends[0]] if ends else ids
    pieces = [stream.more(ids, count, finished=False) for count in range(0, len(ids), stride)]
    assert "".join(pieces) + stream.more(ids, len(ids), finished=True) == own.text(ids)


def test_a_stream_decodes_only_its_latest_tokens(tiny, monkeypatch):
    model, sizes = gf.load(tiny.usual("gpt2")), []
    tokenizer = model.checkpoint.tokenizers.target
    decode = tokenizer.decode
    monkeypatch.setattr(tokenizer, "decode", lambda ids, **how: sizes.append(len(ids)) or decode(ids, **how))
    assert "".join(model.stream("Hi", min_tokens=600, max_tokens=600, temperature=1, seed=0, stop="never"))
    assert max(sizes) < 100
