"""Choosing tokens: the checkpoint's rules, sampling, stopping, streaming and chat."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import glassformer as gf
from glassformer.decoding.sampling import choose
from glassformer.decoding.scores import best
from glassformer.decoding.settings import Settings
from glassformer.decoding.stopping import cut_at_stop
from glassformer.engines.cpu.engine import CompiledEngine
from glassformer.engines.pytorch import TorchEngine
from glassformer.tasks.generation import Writer
from support.compare import oracle_tokens
from support.texts import CORPUS, MIXED
from support.tiny import WRITERS, Oracle, edit_json

PROMPTS = ["The", "The cat sat on", "我爱北京"]
MANY_ENDS = list(range(0, 400, 7))  # so that texts end by themselves, at different times


def written(model, texts, engine=None, **options):
    writer = Writer(model.checkpoint, engine or model.engine(), options)
    return writer.write([tokens.ids for tokens in model.tokenize(texts)])


RULES = [
    {"eos_token_id": MANY_ENDS},
    {"eos_token_id": MANY_ENDS, "length_penalty": 2.0, "early_stopping": True},
    {"eos_token_id": MANY_ENDS, "length_penalty": 1.5, "early_stopping": "never"},
    {"eos_token_id": MANY_ENDS, "length_penalty": -0.5},
    {"eos_token_id": MANY_ENDS, "min_length": 12},
    {"eos_token_id": MANY_ENDS, "min_new_tokens": 6},
    {"no_repeat_ngram_size": 2},
    {"no_repeat_ngram_size": 1},
    {"repetition_penalty": 1.7},
    {"forced_bos_token_id": 9, "forced_eos_token_id": 2, "begin_suppress_tokens": list(range(10, 300))},
    {"suppress_tokens": list(range(100, 400)), "renormalize_logits": True},
    {"bad_words_ids": [[token] for token in range(3, 390)] + [[a, b] for a in range(390, 400) for b in (a, 395)]},
]


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("family", ["qwen2", "bart"])
@pytest.mark.parametrize("rules", RULES, ids=lambda rules: "+".join(rules))
def test_the_checkpoints_own_rules_apply(tiny, family, beams, rules):
    folder = tiny.copy(family)
    edit_json(folder / "generation_config.json", _from_model_config=False, num_beams=beams, max_length=22, **rules)
    oracle = Oracle.open(folder)
    assert written(gf.load(folder), PROMPTS) == [oracle_tokens(oracle, text) for text in PROMPTS]


def test_the_source_is_not_copied_where_the_checkpoint_forbids_it(tiny):
    edit_json((folder := tiny.copy("bart")) / "generation_config.json", encoder_no_repeat_ngram_size=1, max_length=20)
    text = " ".join(CORPUS)
    assert written(gf.load(folder), [text]) == [oracle_tokens(Oracle.open(folder), text)]


def test_marians_padding_token_stays_banned(tiny):
    folder = tiny.copy("marian")
    edit_json(folder / "generation_config.json", bad_words_ids=[[2]])
    love_padding = {"logits": lambda logits: logits.index_fill(1, torch.tensor([2]), 50)}
    for model, is_written in ((gf.load(tiny.usual("marian")), True), (gf.load(folder), False)):
        (tokens,) = written(model, ["Hi"], model.engine(love_padding), beams=2, max_tokens=4)
        assert (2 in tokens) == is_written


def test_settings_in_an_older_config_apply(tiny):
    ((folder := tiny.copy("bart")) / "generation_config.json").unlink()
    edit_json(folder / "config.json", max_length=6, min_length=6, forced_bos_token_id=7, num_beams=2)
    (tokens,) = written(gf.load(folder), ["Hi"])
    assert (tokens[0], len(tokens), tokens[-1]) == (7, 5, 2)


def test_a_checkpoint_that_asks_for_sampling_is_still_greedy(tiny):
    edit_json((folder := tiny.copy("gpt2")) / "generation_config.json", do_sample=True, temperature=2.0, top_k=1)
    greedy = gf.load(tiny.usual("gpt2")).generate("Hi")
    assert gf.load(folder).generate("Hi") == greedy
    assert gf.load(folder).generate("Hi", temperature=5.0) == greedy  # its top_k applies
    assert gf.load(folder).generate("Hi", temperature=5.0, top_k=0, seed=1) != greedy


def test_a_rule_that_is_not_implemented_is_refused(tiny):
    edit_json((folder := tiny.copy("gpt2")) / "generation_config.json", sequence_bias=[[[1], 2.0]])
    with pytest.raises(gf.GlassformerError, match="sequence_bias"):
        gf.load(folder).generate("Hi")


@pytest.mark.parametrize("options", [{}, {"beams": 3}, {"temperature": 1.0, "seed": 5}], ids=str)
@pytest.mark.parametrize("family", ["llama", "t5"])
def test_the_reference_path_writes_what_the_fast_path_does(tiny, family, options):
    model = gf.load(tiny.usual(family))
    expected = written(model, MIXED, max_tokens=8, **options)
    assert written(model, MIXED, TorchEngine(model.origin.run), max_tokens=8, **options) == expected
    assert written(model, MIXED, model.engine({"logits": lambda x: x}), max_tokens=8, **options) == expected


@pytest.mark.parametrize("options", [{}, {"beams": 4}, {"temperature": 0.9, "top_p": 0.9, "seed": 3}], ids=str)
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_text_does_not_depend_on_its_batch(tiny, precision, options):
    edit_json((folder := tiny.copy("qwen3")) / "generation_config.json", eos_token_id=MANY_ENDS)
    model, texts = gf.load(folder, precision=precision), (MIXED + CORPUS) * 5
    alone = {text: model.generate(text, max_tokens=10, **options) for text in set(texts)}
    assert model.generate(texts, max_tokens=10, **options) == [alone[text] for text in texts]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"temperature": 1.0}, [0.1, 0.5, 0.15, 0.25]),
        ({"temperature": 0.5}, [0.029, 0.725, 0.065, 0.181]),
        ({"temperature": 1.0, "top_k": 2}, [0, 2 / 3, 0, 1 / 3]),
        ({"temperature": 1.0, "top_p": 0.8}, [0, 5 / 9, 1.5 / 9, 2.5 / 9]),
        ({"temperature": 1.0, "top_p": 0.0}, [0, 1, 0, 0]),
        ({"temperature": 1.0, "min_p": 0.4}, [0, 2 / 3, 0, 1 / 3]),
        ({"temperature": 1e-320}, [0, 1, 0, 0]),
    ],
    ids=str,
)
def test_sampling_draws_with_the_right_odds(options, expected):
    scores, generator, settings = (
        np.log(np.float32([0.1, 0.5, 0.15, 0.25])),
        np.random.default_rng(0),
        Settings(**options),
    )
    counts = Counter(choose(scores.copy(), settings, generator) for _ in range(4000))
    assert [counts[token] / 4000 for token in range(4)] == pytest.approx(expected, abs=0.025)
    assert set(counts) == {token for token in range(4) if expected[token]}


def test_a_seed_repeats_and_no_seed_does_not(tiny):
    model = gf.load(tiny.usual("gpt2"))
    texts = [model.generate("Hi", temperature=1.0, min_tokens=30, seed=seed) for seed in (0, 0, 1, None, None)]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 4


def test_options_may_be_numpy_numbers(tiny):
    model = gf.load(tiny.usual("gpt2"))
    options = {"max_tokens": np.int64(9), "temperature": np.float32(0.5), "seed": np.int32(1), "top_k": np.int64(5)}
    assert model.generate("Hi", **options) == model.generate("Hi", **{name: x.item() for name, x in options.items()})


@pytest.mark.parametrize("options", [{}, {"beams": 2}, {"temperature": 1.0}], ids=str)
def test_nan_logits_are_refused(tiny, options):
    with pytest.raises(gf.GlassformerError, match="NaN"):
        gf.load(tiny.usual("gpt2")).generate("Hi", edits={"decoder.input": lambda x: x / 0}, **options)


@given(st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 2.0, 7.0]), min_size=1, max_size=200), st.integers(1, 9))
def test_best_agrees_with_a_full_sort(values, count):
    expected = sorted(range(len(values)), key=lambda index: -values[index])[:count]
    found = best(np.float32(values), count).tolist()
    assert [i for i in found if values[i] > -np.inf] == [i for i in expected if values[i] > -np.inf]


@given(st.text("abc", max_size=12), st.lists(st.text("abc", min_size=1, max_size=4), max_size=3))
def test_no_part_of_a_stop_string_is_ever_shown(text, stops):
    for end in range(len(text) + 1):
        assert cut_at_stop(text, stops).startswith(cut_at_stop(text[:end], stops, finished=False))
    assert not any(stop in cut_at_stop(text, stops) for stop in stops)


@pytest.mark.parametrize("family", WRITERS)
def test_pieces_join_to_the_whole_and_a_stop_string_ends_it(tiny, family):
    model, options = gf.load(tiny.usual(family)), {"temperature": 1.0, "seed": 1, "min_tokens": 40, "max_tokens": 40}
    whole = model.generate("我爱北京", **options)
    pieces = list(model.stream("我爱北京", **options))
    assert "".join(pieces) == whole
    assert len(pieces) > 3
    assert "\ufffd" not in whole
    stop = whole[len(whole) // 2 :][:4]
    assert model.generate("我爱北京", stop=stop, **options) == whole[: whole.index(stop)]
    assert "".join(model.stream("我爱北京", stop=[stop, "never"], **options)) == whole[: whole.index(stop)]
    assert len(written(model, ["我爱北京"], stop=stop, **options)[0]) < 40
    assert "".join(model.stream("Hi", beams=2, max_tokens=5)) == model.generate("Hi", beams=2, max_tokens=5)


def test_writing_stops_at_the_last_position_and_more_is_refused(tiny, caplog):
    model = gf.load(tiny.build("gpt2", n_positions=16, eos_token_id=None))
    with caplog.at_level("INFO", "glassformer"):
        model.generate("!" * 10)
    assert len(written(model, ["!" * 10])[0]) == 7
    assert "limit of 7 new tokens. The model's context is full" in caplog.text
    with pytest.raises(gf.GlassformerError, match=r"10 tokens.* 8 new.* 16"):
        model.generate("!" * 10, max_tokens=8)


@pytest.mark.parametrize(
    "options",
    [
        *({name: -1} for name in ("max_tokens", "min_tokens", "temperature", "top_k", "top_p", "seed")),
        *({"max_tokens": 0}, {"beams": 0}, {"beams": 10**6}, {"top_p": 1.5}, {"temperature": float("nan")}),
        *({"repetition_penalty": 0}, {"stop": ""}, {"stop": [3]}, {"max_tokens": 2.5}),
        *({"beams": 2, "temperature": 1.0}, {"min_tokens": 9, "max_tokens": 3}),
    ],
    ids=str,
)
def test_impossible_options_are_refused_before_streaming_starts(tiny, options):
    with pytest.raises(gf.GlassformerError, match=next(iter(options))):
        gf.load(tiny.usual("gpt2")).stream("Hi", **options)


@pytest.mark.parametrize("beams", [1, 2])
def test_a_chat_turn_reads_only_what_is_new(tiny, monkeypatch, beams):
    model, read, decode = gf.load(tiny.usual("llama")), [], CompiledEngine.step

    def spy(self, handles, tokens, **options):
        read.append(len(tokens[0]))
        return decode(self, handles, tokens, **options)

    monkeypatch.setattr(CompiledEngine, "step", spy)
    messages = [{"role": "system", "content": " ".join(CORPUS)}]
    for turn, question in enumerate(["Why?", "我爱北京", "Who?"]):
        messages.append({"role": "user", "content": question})
        fresh = gf.load(tiny.usual("llama")).chat(messages, max_tokens=6, beams=beams)
        read.clear()
        assert model.chat(messages, max_tokens=6, beams=beams) == fresh
        assert read[0] < 50 if turn else read[0] > 150
        messages.append({"role": "assistant", "content": fresh})


def test_chat_is_right_after_another_conversation_or_an_abandoned_stream(tiny):
    model = gf.load(tiny.usual("llama"))
    expected = model.chat("The cat", max_tokens=9)
    assert model.chat("The cat", max_tokens=9) == expected
    model.chat("The dog", max_tokens=9)
    next(model.stream([{"role": "user", "content": "The cat sat"}]))
    assert "".join(model.stream([{"role": "user", "content": "The cat"}], max_tokens=9)) == expected


@pytest.mark.parametrize("options", [{}, {"top_p": 0.9}, {"top_p": 0.999}, {"top_p": 0.9, "min_p": 0.01}], ids=str)
@pytest.mark.parametrize("spread", [0.5, 4])
def test_a_seed_draws_what_sorting_the_whole_vocabulary_would(options, spread):
    settings = Settings(temperature=0.8, **options)
    for seed in range(40):
        scores = np.float32(np.random.default_rng(seed).normal(0, spread, 3000)).round(1)  # with many ties
        odds, tokens = np.exp(np.float64(scores - scores.max()) / 0.8), np.arange(3000)
        if settings.top_p < 1:
            tokens = np.argsort(-odds, kind="stable")
            tokens = tokens[: np.searchsorted(odds[tokens].cumsum(), settings.top_p * odds.sum()) + 1]
        ends = (odds[tokens] * (odds[tokens] >= settings.min_p)).cumsum()
        expected = tokens[np.searchsorted(ends, np.random.default_rng(seed).random() * ends[-1], side="right")]
        assert choose(scores, settings, np.random.default_rng(seed)) == expected
