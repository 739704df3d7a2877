"""Speculative decoding changes the number of steps, and nothing else."""

import itertools

import pytest

import glassformer as gf
from glassformer.decoding import speculation
from glassformer.engines.cpu.engine import CompiledEngine
from glassformer.tasks.generation import Writer
from support.texts import MIXED

VERSE = "床前明月光，疑是地上霜。" * 3
OPTIONS = [
    {},
    {"temperature": 0.7, "seed": 1},
    {"temperature": 1.0, "top_p": 0.8, "seed": 2, "min_tokens": 20},
    {"repetition_penalty": 1.3},
    {"stop": "，"},
]


@pytest.fixture
def steps(monkeypatch):
    """(engine, tokens) of each. The clock makes a guess cost `steps.share` of a plain step."""

    class Steps(list):
        share, clock = 0.05, 0

    made, step = Steps(), CompiledEngine.step

    def counted(engine, handles, tokens, **options):
        made.append((engine, len(tokens[0])))
        made.clock += 1 + made.share * (len(tokens[0]) - 1) if options.get("each") else 0
        return step(engine, handles, tokens, **options)

    monkeypatch.setattr(CompiledEngine, "step", counted)
    monkeypatch.setattr(speculation, "perf_counter", lambda: made.clock)
    return made


def own_steps(steps, model):
    return [tokens for engine, tokens in steps if engine is model.engine()]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("precision", "draft"), [("fp32", None), ("int4", None), ("int8", "poet-experts")])
def test_the_text_is_the_same(steps, precision, draft, options):
    plain, guessing = (gf.load("poet", precision=precision, draft=one) for one in (False, draft))
    for text, most in itertools.product([VERSE, "春江"], [1, 2, 5, 60]):
        own = options | {"max_tokens": most, "min_tokens": min(options.get("min_tokens", 0), most)}
        assert guessing.generate(text, **own) == "".join(guessing.stream(text, **own)) == plain.generate(text, **own)
    assert set(own_steps(steps, plain)) <= {1, *(len(plain.tokenize(text).ids) for text in (VERSE, "春江"))}


@pytest.mark.parametrize("family", ["llama", "gpt2", "t5", "deepseek_v3"])
@pytest.mark.parametrize("own_draft", [False, True])
def test_right_guesses_save_steps(tiny, steps, family, own_draft):
    folder, options = tiny.usual(family), {"min_tokens": 60, "max_tokens": 60}
    model = gf.load(folder, draft=folder if own_draft else None)
    assert [model.generate(text, **options) for text in MIXED] == gf.load(folder, draft=False).generate(
        MIXED, **options
    )
    assert len(own_steps(steps, model)) < (20 if own_draft else 59) * len(MIXED)


def test_guessing_stops_where_it_does_not_pay(tiny, steps):
    steps.share, folder = 1.2, tiny.usual("gpt2")
    (model := gf.load(folder, draft=folder)).generate("Hi", min_tokens=100, max_tokens=100)
    assert max(own_steps(steps, model)[1:]) > 1 == max(own_steps(steps, model)[-50:])


def test_and_where_the_guesses_are_wrong(tiny, steps):
    steps.share = 0.3
    model = gf.load(tiny.usual("gpt2"), draft=tiny.build("gpt2", seed=1))
    model.generate("Hi", min_tokens=100, max_tokens=100, temperature=5.0, seed=0)
    assert 0 < sum(tokens - 1 for tokens in own_steps(steps, model)[1:]) < 50


def test_a_chats_cache_holds_no_wrong_guess(tiny, steps):
    folder, replies = tiny.usual("llama"), []
    for model in (gf.load(folder, draft=draft) for draft in (False, None, tiny.build("llama", seed=1))):
        messages = []
        for text in MIXED[:3]:
            messages.append({"role": "user", "content": text})
            messages.append({"role": "assistant", "content": model.chat(messages, max_tokens=15)})
        replies.append(messages)
    assert replies[0] == replies[1] == replies[2]


def test_a_draft_with_a_shorter_context_falls_silent(tiny, steps):
    folder, options = tiny.usual("gpt2"), {"min_tokens": 40, "max_tokens": 40}
    model = gf.load(folder, draft=tiny.build("gpt2", n_positions=16))
    assert [model.generate(text, **options) for text in ("Hi", "Hi " * 20)] == gf.load(folder).generate(
        ["Hi", "Hi " * 20], **options
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("poet", {"draft": "translator"}, "must be a decoder that writes"),
        ("reader", {"draft": "poet"}, "cannot write"),
        ("poet", {"draft": True}, "takes a model's name"),
        ("poet", {"draft": "poet", "engine": "readable"}, "needs the auto engine"),
    ],
)
def test_a_draft_that_cannot_serve_is_refused(name, options, message):
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load(name, **options)


def test_so_is_one_with_another_vocabulary(tiny):
    with pytest.raises(gf.GlassformerError, match="another vocabulary"):
        gf.load("poet", draft=tiny.usual("gpt2"))


def test_the_flag(run, steps):
    outcomes = [
        run("generate", "春江", "-m", "poet", *flags) for flags in ([], ["--draft", "off"], ["--draft", "poet"])
    ]
    assert {(one.status, one.out) for one in outcomes} == {(0, outcomes[0].out)}
    assert len({engine for engine, _ in steps}) == 4


def test_a_guess_that_would_give_nan_does_no_harm(tiny, steps):
    folder, options = tiny.build("llama", tie_word_embeddings=False), {"min_tokens": 30, "max_tokens": 30}
    draft = tiny.build("llama", seed=1)
    plain, model = (gf.load(folder, draft=one) for one in (False, draft))
    writer = Writer(plain.checkpoint, plain.engine(), options)
    (written,) = writer.write([prompt := plain.tokenize("Hi").ids])
    table = model.network.decoder.tokens.weight.data
    table[[token for token in range(len(table)) if token not in (*prompt, *written)]] = float("nan")
    assert model.generate("Hi", **options) == writer.text(written)
