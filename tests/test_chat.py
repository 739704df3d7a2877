"""A chat model is trained on the very prompt that it is asked with, and stops where its turn does."""

import logging

import pytest
import torch
import transformers as tf

import glassformer as gf
from glassformer.data.records import Record
from glassformer.tasks.chat import conversation_ids
from glassformer.text import sandbox
from glassformer.text.chat_template import CHATML
from glassformer.training.loop.examples import NO_ANSWER
from glassformer.training.objectives.chat import Chat
from support.data_files import json_lines
from support.tiny import Oracle

# As Qwen3: only the last reply keeps its thought, be it empty, and a switch closes the thought in the prompt.
SWITCHED = r"""
{%- for m in messages %}
  {{- '<|im_start|>' + m.role + '\n' }}
  {%- if m.role == 'assistant' and loop.last %}
    {{- '<think>\n' + m.get('reasoning_content', '') + '\n</think>\n\n' }}
  {%- endif %}
  {{- m.content.split('</think>')[-1].lstrip() + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  {%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
{%- endif %}"""
# As DeepSeek-R1: the prompt opens a thought, and no finished turn keeps one.
ALWAYS = r"""
{%- for m in messages %}
  {%- if m.role == 'user' %}{{ '<|im_start|>Q:' + m.content }}
  {%- else %}{{ '<|im_start|>A:' + m.content.split('</think>')[-1] + eos_token }}{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>A:<think>\n' }}{% endif %}"""
PLAIN_WORDS = "{% for m in messages %}## {{ m.role }}\n{{ m.content }}\n{% endfor %}" + (
    "{% if add_generation_prompt %}## assistant\n{% endif %}"
)

ASKED, SAID = {"role": "user", "content": "你好"}, {"role": "assistant", "content": "Hi there"}
REASONED = SAID | {"reasoning_content": "Be kind."}
INLINE = SAID | {"content": "<think>\nBe kind.\n</think>\n\nHi there"}
EMPTY, FULL = "<think>\n\n</think>\n\n", "<think>\nBe kind.\n</think>\n\n"


@pytest.fixture(scope="module")
def base(tiny):
    """As a Qwen base model: the token that closes a turn is not its end token."""
    tokenizer = tf.AutoTokenizer.from_pretrained(tiny.vocabulary("qwen2"))
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])

    def with_template(template):
        tokenizer.chat_template = template
        tokenizer.save_pretrained(folder := tiny.build("qwen3", vocab_size=len(tokenizer)))
        return folder

    return with_template


def taught(folder, messages, thinking=None):
    """What is read before each reply, and what is asked for."""
    checkpoint = gf.load(folder).checkpoint
    objective, found = Chat(checkpoint.with_thinking(thinking), 200, False), []
    for example in objective.examples([Record("", messages=tuple(messages))]):
        answers = [NO_ANSWER, *example.answers.tolist()]
        for at in range(1, len(answers)):
            if answers[at] != NO_ANSWER:
                found += [(example.ids[:at].tolist(), [])] * (answers[at - 1] == NO_ANSWER)
                found[-1][1].append(answers[at])
    turns = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    assert [prompt for prompt, _ in found] == [conversation_ids(checkpoint, messages[:at], thinking) for at in turns]
    return [b"".join(map(checkpoint.tokenizers.source.piece, reply)).decode() for _, reply in found], objective.notes


@pytest.mark.parametrize(
    ("template", "thinking", "said", "expected"),
    [
        (SWITCHED, None, SAID, EMPTY + "Hi there<|im_end|>"),
        (SWITCHED, True, REASONED, FULL + "Hi there<|im_end|>"),
        (SWITCHED, None, INLINE, FULL + "Hi there<|im_end|>"),
        (SWITCHED, False, SAID, "Hi there<|im_end|>"),
        (ALWAYS, None, REASONED, "Be kind.\n</think>\n\nHi there<|endoftext|>"),
        (ALWAYS, True, INLINE, "Be kind.\n</think>\n\nHi there<|endoftext|>"),
        (ALWAYS, None, SAID, "\n</think>\n\nHi there<|endoftext|>"),
        (ALWAYS, False, SAID, "Hi there<|endoftext|>"),
        (CHATML, None, SAID, "Hi there<|im_end|>"),
    ],
    ids=lambda value: {SWITCHED: "switched", ALWAYS: "always", CHATML: "chatml"}.get(str(value), ""),
)
def test_an_example_is_the_generation_prompt_and_then_the_reply(base, template, thinking, said, expected):
    assert taught(base(template), [ASKED, said, ASKED, said], thinking) == ([expected] * 2, {})


@pytest.mark.parametrize(("template", "thinking"), [(CHATML, None), (SWITCHED, False), (ALWAYS, False)], ids=range(3))
def test_reasoning_that_has_no_place_is_counted(base, template, thinking):
    (reply,), notes = taught(base(template), [ASKED, REASONED], thinking)
    assert "kind" not in reply
    assert [count for note, count in notes.items() if "reasoning is left out" in note] == [1]


@pytest.mark.parametrize("thinking", [None, True, False])
def test_the_switch_gives_the_prompt_that_transformers_gives(base, thinking):
    folder, switch = base(SWITCHED), {} if thinking is None else {"enable_thinking": thinking}
    expected = Oracle.open(folder).tokenizer.apply_chat_template([ASKED], add_generation_prompt=True, **switch)
    assert conversation_ids(gf.load(folder).checkpoint, [ASKED], thinking) == expected["input_ids"]


def test_a_model_that_cannot_think_is_not_asked_to(base, run):
    folder = base(CHATML)
    assert "has no thinking" in run("chat", "-m", folder, "--thinking", stdin=b"Hi\n").err
    assert run("chat", "-m", folder, "--no-thinking", "--max-tokens", 2, stdin=b"Hi\n").status == 0


def test_a_reply_that_is_cut_off_while_thinking_says_so(base, caplog):
    model = gf.load(base(ALWAYS))
    model.chat("Hi", thinking=False, min_tokens=3, max_tokens=3)
    assert "still thinking" not in caplog.text
    model.chat("Hi", min_tokens=3, max_tokens=3)
    assert "still thinking" in caplog.text


def tuned(folder, tmp_path, said, **options):
    (file := tmp_path / "a.jsonl").write_text(
        json_lines({"messages": [ASKED | {"content": f"你好 {n}"}, said]} for n in range(40))
    )
    return gf.train("chat", file, tmp_path / "m", from_model=folder, steps=200, progress=False, **options)


@pytest.mark.parametrize("template", [CHATML, PLAIN_WORDS], ids=["a token", "words"])
def test_a_tiny_base_model_learns_at_the_usual_rate_and_stops_after_its_turn(base, tmp_path, template):
    assert tuned(base(template), tmp_path, SAID).chat("你好 7") == "Hi there"
    if template == CHATML:
        oracle = Oracle.open(tmp_path / "m")
        prompt = oracle.tokenizer.apply_chat_template([ASKED], add_generation_prompt=True, return_tensors="pt")
        written = oracle.model.generate(**prompt, max_new_tokens=30)[0, prompt["input_ids"].shape[1] :]
        assert oracle.tokenizer.decode(written) == "Hi there<|im_end|>"


def test_a_model_tuned_without_thinking_is_asked_without_by_any_program(base, tmp_path):
    assert tuned(base(SWITCHED), tmp_path, SAID, thinking=False).chat("你好 7") == "Hi there"
    tokenizer = Oracle.open(tmp_path / "m").tokenizer
    assert tokenizer.apply_chat_template([ASKED], add_generation_prompt=True, tokenize=False).endswith(EMPTY)


def test_a_gpt2_with_berts_tokenizer_goes_on_from_the_text_and_ends_at_sep(tiny, caplog):
    folder = tiny.build("gpt2", vocabulary="bert")
    model, oracle = gf.load(folder), Oracle.open(folder)
    ids = oracle.tokenizer("我爱北京").input_ids
    assert model.tokenize("我爱北京").ids == ids
    assert torch.allclose(model.logits("我爱北京"), oracle.model(torch.tensor([ids[:-1]])).logits[0], atol=1e-4)
    assert model.trace("我爱北京").labels["decoder"][-1] == "京"

    def favouring_sep(logits):
        return logits + 100 * torch.nn.functional.one_hot(torch.tensor(ids[-1]), logits.shape[-1])

    with caplog.at_level(logging.INFO, "glassformer"):
        assert model.generate("我爱北京", edits={"logits": favouring_sep}) == ""
    assert "Stopped at the limit" not in caplog.text


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        "{% set n = namespace(s='ab') %}{% for a in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}",
        "{{ 'ab' * 10 ** 12 }}",
        "{{ 9 ** (9 ** 12) }}",
    ],
)
def test_a_template_that_would_never_end_is_stopped(base, monkeypatch, template):
    monkeypatch.setattr(sandbox, "MOST_SECONDS", 0.2)
    with pytest.raises(gf.GlassformerError, match=r"chat template failed: it (has not ended|makes a value)"):
        gf.load(base(template)).chat("Hi")
