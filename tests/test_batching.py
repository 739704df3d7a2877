"""Texts that join and leave a running batch come out as they would alone."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassformer as gf
from glassformer.decoding.batching import STRETCH, RunningBatch, Writing
from glassformer.tasks.generation import Writer

OPENING = [5 + at % 90 for at in range(STRETCH + 70)]
ARRIVAL = st.tuples(st.integers(0, len(OPENING)), st.integers(5, 9), st.integers(1, 12), st.integers(0, 4))


class Counting:
    def __init__(self, engine):
        self.engine, self.read = engine, 0

    def __getattr__(self, name):
        return getattr(self.engine, name)

    def step(self, handles, tokens):
        self.read += sum(map(len, tokens))
        return self.engine.step(handles, tokens)


def writer(model, tokens=6, **options):
    return Writer(model.checkpoint, model.engine(), {"min_tokens": tokens, "max_tokens": tokens, "beams": 1} | options)


def finish(batch):
    while not all(text.is_done for text in batch.texts):
        batch.step()


@pytest.fixture(scope="module", params=[("llama", "auto"), ("llama", "readable"), ("t5", "auto")], ids=" ".join)
def any_model(tiny, request):
    return gf.load(tiny.usual(request.param[0]), engine=request.param[1])


@pytest.fixture(scope="module")
def model(tiny):
    return gf.load(tiny.usual("llama"))


@settings(max_examples=15)
@given(st.lists(ARRIVAL, min_size=2, max_size=20), st.sampled_from([1, 300, 10_000]), st.sampled_from([0.0, 1.0]))
def test_no_text_depends_on_its_company(any_model, arrivals, room, temperature):
    batch, expected = RunningBatch(any_model.engine(), room), {}
    for seed, (shared, last, tokens, steps) in enumerate(arrivals):
        own, prompt = writer(any_model, tokens, temperature=temperature, seed=seed), [*OPENING[:shared], last]
        batch.join([text := Writing(own.job(prompt))])
        expected[text] = own.write([prompt])[0]
        for _ in range(steps):
            batch.step()
        if seed % 5 == 4:
            batch.leave(batch.texts[:1])
    finish(batch)
    assert [text.new for text in batch.texts] == [expected[text] for text in batch.texts]


def test_a_shared_opening_is_read_once_be_its_text_running_or_finished(model):
    batch = RunningBatch(engine := Counting(model.engine()), 10_000)
    for lasts in ([1, 2, 3], [4]):
        batch.join([Writing(writer(model).job([*OPENING, last])) for last in lasts])
        finish(batch)
    assert engine.read == len(OPENING) + 4 * 6
    assert [text.reused for text in batch.texts] == [0, *[len(OPENING)] * 3]


def test_a_long_prompt_does_not_hold_up_a_running_text(model):
    batch = RunningBatch(model.engine(), 10_000)
    batch.join([short := Writing(writer(model).job([5])), long := Writing(writer(model).job(OPENING))])
    batch.step(), batch.step()
    assert (len(short.new), len(long.new), long.handle.length) == (2, 0, 1 + STRETCH)  # the first token is forked


def test_the_caches_keep_within_their_room(model):
    batch, most = RunningBatch(model.engine(), 600), 0
    batch.join([Writing(writer(model, 40).job([first, *OPENING[:150]])) for first in range(10)])
    while not all(text.is_done for text in batch.texts):
        batch.step()
        handles = [text.handle for text in batch.texts if text.handle] + [kept.handle for kept in batch._kept]
        most = max(most, sum(handle.length for handle in handles))
    assert 450 < most <= 600 + 151  # a new text may fork from one that is about to be dropped


def test_one_texts_failure_spares_the_others(model):
    job, batch = writer(model).job([5, 6]), RunningBatch(model.engine(), 10_000)
    batch.join([bad := Writing(replace(job, has_stop_string=lambda _: 1 / 0)), good := Writing(job)])
    finish(batch)
    assert (type(bad.error), good.error, len(good.new)) == (ZeroDivisionError, None, 6)
