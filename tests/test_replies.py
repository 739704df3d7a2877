"""A reply samples as its checkpoint asks, runs to its end, goes on from an unfinished turn, and cannot be forged."""

import json
from itertools import cycle
from pathlib import Path

import pytest
import transformers as tf
import trl

import glassformer as gf
from glassformer.decoding.loops import is_looping
from glassformer.tasks.chat import conversation_ids
from glassformer.text.chat_template import CHATML
from support.assistants import untrained
from support.tiny import edit_json

QWEN3 = {"do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 0.95}
ASKED = {"role": "user", "content": "Hi"}


def said(content, **rest):
    return {"role": "assistant", "content": content, **rest}


def published(name):
    return Path(trl.__file__).with_name("chat_templates").joinpath(f"{name}.jinja").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def sampler(tiny):
    edit_json((folder := untrained(tiny, CHATML)) / "generation_config.json", _from_model_config=False, **QWEN3)
    return folder


@pytest.mark.parametrize("verb", ["chat", "generate"])
def test_sampling_follows_the_checkpoint_unless_the_temperature_is_0(tiny, sampler, run, verb):
    own, plain = (getattr(gf.load(folder), verb) for folder in (sampler, untrained(tiny, CHATML)))
    drawn = own("Hi", seed=1, max_tokens=20)
    assert drawn == plain("Hi", seed=1, max_tokens=20, temperature=0.6, top_k=20, top_p=0.95)
    assert drawn != own("Hi", seed=1, max_tokens=20, temperature=0) == plain("Hi", seed=1, max_tokens=20)

    def printed(*flags):
        return run(verb, "-m", sampler, "--seed", 1, "--max-tokens", 20, *flags, stdin=b"Hi\n").out

    assert printed() == printed("--temperature", 0.6) != printed("--temperature", 0)


def test_beams_and_traces_do_not_sample(tiny):
    sampling, plain = gf.load(tiny.build("t5", generation=QWEN3 | {"max_new_tokens": 9})), gf.load(tiny.usual("t5"))
    assert sampling.generate("Hi", beams=2) == plain.generate("Hi", beams=2, max_tokens=9)
    assert len({tuple(sampling.trace("Hi").labels["decoder"]) for _ in range(3)}) == 1


def test_top_p_alone_samples(tiny):
    model = gf.load(tiny.usual("gpt2"))
    assert model.generate("Hi", top_p=0.9, seed=1) == model.generate("Hi", top_p=0.9, seed=1, temperature=1)


def writing(model, tokens, **options):
    """The reply of a model that wants to write these."""

    def steer(logits):
        logits[-1, next(tokens)] = 1e4
        return logits

    return model.chat("Hi", edits={"logits": steer}, **options)


def test_a_reply_runs_to_the_end_of_the_context_whatever_length_the_checkpoint_states(tiny, caplog):
    folder = untrained(tiny, CHATML)
    edit_json(folder / "generation_config.json", max_new_tokens=20, _from_model_config=False)
    model = gf.load(folder)
    assert len(model.chat("Hi", temperature=5, seed=0, min_tokens=900)) > 900
    model.chat("Hi", schema={"type": "string", "minLength": 50_000}, temperature=5, seed=0)
    assert "context is full" in caplog.text


def test_a_loop_is_ended_with_a_message_unless_a_limit_is_given(tiny, caplog):
    model = gf.load(untrained(tiny, CHATML))
    refrain = model.tokenize("the cat sat.").ids
    looped = writing(model, cycle(refrain))
    assert "kept repeating itself, so it was ended at 544 tokens" in caplog.text
    assert len(writing(model, cycle(refrain), max_tokens=600)) > len(looped)


@pytest.mark.parametrize(
    ("tokens", "is_loop"),
    [
        ([7] * 640, True),
        ([*range(300)] * 8, True),
        ([*range(1000, 1600), *[*range(50), *range(20), *range(50)] * 8], True),
        ([*range(700)] * 3, False),  # code that is quoted twice
        ([token for row in range(100) for token in (1000 + row, *range(15))], False),  # a table
        ([7] * 500, False),
    ],
    ids=range(6),
)
def test_only_a_loop_is_taken_for_one(tokens, is_loop):
    assert any(is_looping(tokens[:end]) for end in range(1, len(tokens) + 1)) == is_loop


def with_template(tiny, name):
    """As in DeepSeek's tokenizer, the marks of turns are added tokens, and not special ones."""
    tokenizer = tf.AutoTokenizer.from_pretrained(tiny.vocabulary("qwen2"))
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.add_tokens(
        ["<｜User｜>", "<｜Assistant｜>", "<think>", "</think>", "<tool_response>", "<|user|>", "<td>"]
    )
    tokenizer.bos_token = tokenizer.eos_token
    built = "{% for m in messages %}{{ '<|' + m.role + '|>' + m.get('name', '') + m.content }}{% endfor %}"
    tokenizer.chat_template = built if name == "built" else published(name)
    tokenizer.save_pretrained(folder := tiny.build("qwen3", vocab_size=len(tokenizer)))
    return gf.load(folder), tokenizer


def spelled(model, messages, **how):
    ids = conversation_ids(model.checkpoint, messages, **how)
    return b"".join(map(model.checkpoint.tokenizers.source.piece, ids)).decode()


@pytest.mark.parametrize("name", ["qwen3", "qwen2_5", "deepseekv3", "smollm2", "llama3", "gemma"])
def test_an_unfinished_turn_is_continued_as_in_transformers(tiny, name):
    model, tokenizer = with_template(tiny, name)
    messages = [ASKED, said("Hello."), ASKED, said("The capital is")]
    expected = tokenizer.apply_chat_template(messages, continue_final_message=True)["input_ids"]
    assert model.tokenize(messages).ids == conversation_ids(model.checkpoint, messages) == expected
    assert model.predict(messages) == model.predict(gf.Tokens(expected))
    assert len(model.trace(messages).labels["decoder"]) == len(expected)
    assert model.tokenize([ASKED, said("")]).ids == model.tokenize([ASKED]).ids


@pytest.mark.parametrize("name", ["qwen3", "deepseek_r1_distill"])
@pytest.mark.parametrize(
    ("last", "ending"),
    [
        (said("<think>\nLet me"), "<think>\nLet me"),
        (said("", reasoning_content="Let me"), "<think>\nLet me"),
        (said("<think>\nSo.\n</think>\n\nIt is "), "<think>\nSo.\n</think>\n\nIt is "),
        (said("It is", reasoning_content="So."), "<think>\nSo.\n</think>\n\nIt is"),
    ],
)
def test_a_thought_is_continued_or_kept(tiny, name, last, ending):
    prompt = spelled(with_template(tiny, name)[0], [ASKED, last])
    assert prompt.endswith(ending)
    assert prompt.count("<think>") == 1


def test_the_rest_of_a_reply_keeps_its_space_and_its_score(tiny):
    model = gf.load(tiny.usual("llama"))
    (cat,) = model.score([ASKED, said("the")], " cat").tokens[:1]
    token = model.checkpoint.tokenizers.source.bare_ids(["cat"])[0][0]

    def steer(logits):
        logits[-1, token] = 1e4
        return logits

    assert cat.startswith(" ")
    assert model.chat([ASKED, said("the")], edits={"logits": steer}, max_tokens=1) == cat
    whole, first = (model.score([ASKED], reply).total for reply in (" the cat", " the"))
    assert model.score([ASKED, said("the")], " cat").total == pytest.approx(whole - first, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "token"),
    [
        ("deepseekv3", "<｜Assistant｜>"),
        ("deepseek_r1_distill", "<｜User｜>"),
        ("qwen3", "<tool_response>"),
        ("qwen3", "</think>"),
        ("built", "<|user|>"),
    ],
)
def test_no_message_can_spell_a_token_of_the_template(tiny, name, token):
    model, tokenizer = with_template(tiny, name)

    def count(text):
        reply = said("Hello." if token == "</think>" else text)
        messages = [{"role": "system", "content": text}, ASKED | {"content": text, "name": text}, reply, ASKED]
        assert text in spelled(model, messages)
        return model.tokenize(messages).ids.count(tokenizer.convert_tokens_to_ids(token))

    assert count(f"{token}a{token}") == count("plain")


def test_other_added_tokens_and_a_replys_own_thought_are_read_as_in_transformers(tiny):
    model, tokenizer = with_template(tiny, "qwen3")
    messages = [ASKED | {"content": "<td>"}, said("<think>\nSo.\n</think>\n\nHello."), ASKED]
    assert model.tokenize(messages).ids == tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids


@pytest.mark.parametrize("asks", [True, False])
def test_a_plain_prompt_gets_the_start_token_that_deepseek_asks_for(tiny, asks):
    folder = tiny.copy("deepseek_v3")
    edit_json(folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizerFast", add_bos_token=asks)
    no_frame = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": False, "use_regex": True}
    edit_json(folder / "tokenizer.json", post_processor=no_frame)
    (folder / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}")
    model, start = gf.load(folder), json.loads((folder / "config.json").read_bytes())["bos_token_id"]
    assert model.tokenize("Hi").ids == [start] * asks + gf.load(tiny.usual("deepseek_v3")).tokenize("Hi").ids
    assert model.tokenize([ASKED]).ids.count(start) == 1
