"""Tools reach the template, their turns are learned, and calls come back parsed."""

import json

import pytest
import transformers as tf
from hypothesis import given
from hypothesis import strategies as st

import glassformer as gf
from glassformer.tasks.chat import conversation_ids
from glassformer.tasks.replies import read_reply
from glassformer.text.chat_template import CHATML
from glassformer.text.tools import GRANITE, QWEN, ToolCall
from support.assistants import AS_GRANITE, AS_QWEN, CALLS, TOOLS, WITH_CALLS, trained, untrained
from support.data_files import delimited, json_lines

OTHER_FORM = AS_QWEN.replace("<tool_call>", "[CALL]")


@pytest.mark.parametrize("template", [AS_QWEN, OTHER_FORM], ids=["Qwen's form", "another"])
def test_the_prompt_is_that_of_transformers(tiny, template):
    folder = untrained(tiny, template)
    tokenizer, checkpoint = tf.AutoTokenizer.from_pretrained(folder), gf.load(folder).checkpoint
    for turns in (1, 2, 4):
        expected = tokenizer.apply_chat_template(WITH_CALLS[:turns], tools=TOOLS, add_generation_prompt=True)
        assert conversation_ids(checkpoint, WITH_CALLS[:turns], tools=TOOLS) == expected["input_ids"]


@pytest.mark.parametrize("template", [AS_QWEN, AS_GRANITE, CHATML], ids=["Qwen", "Granite", "no tools"])
def test_a_model_learns_to_call_and_to_read_the_results(tiny, template):
    model = trained(tiny, template)
    reply = model.chat(WITH_CALLS[:1], tools=[tool["function"] for tool in TOOLS])
    assert reply.tool_calls == [ToolCall("weather", {"城市": "北京"}), ToolCall("now", {})]
    assert reply.message == WITH_CALLS[1]
    assert "".join(model.stream(WITH_CALLS[:1], tools=TOOLS)) == reply
    assert model.chat(WITH_CALLS[:4], tools=TOOLS).message == WITH_CALLS[4]
    assert type(model.chat("Hi", max_tokens=2)) is str


def test_calls_in_an_unknown_form_come_back_as_text_with_a_warning(tiny, caplog):
    reply = gf.load(untrained(tiny, OTHER_FORM)).chat("Hi", tools=TOOLS, max_tokens=3)
    assert (reply.content, reply.tool_calls) == (reply, [])
    assert "come back as text" in caplog.text


def test_results_follow_the_order_of_their_calls(tiny):
    checkpoint = gf.load(untrained(tiny, AS_QWEN)).checkpoint
    calls = [call | {"id": name} for call, name in zip(CALLS, "ab", strict=True)]
    results = [WITH_CALLS[3] | {"tool_call_id": "b"}, WITH_CALLS[2] | {"tool_call_id": "a"}]
    swapped = [WITH_CALLS[0], WITH_CALLS[1] | {"tool_calls": calls}, *results]
    assert conversation_ids(checkpoint, swapped) == conversation_ids(checkpoint, WITH_CALLS[:4])


@pytest.mark.parametrize("template", [AS_QWEN, OTHER_FORM, CHATML])
def test_no_tool_call_or_result_can_end_its_turn(tiny, template):
    model = gf.load(untrained(tiny, template))
    (end,) = model.tokenize("<|im_end|>").ids

    def turn_ends(text):
        call = {"role": "assistant", "content": None, "tool_calls": [{"name": text, "arguments": {text: [text]}}]}
        messages = [WITH_CALLS[0], call, {"role": "tool", "content": text}]
        return conversation_ids(model.checkpoint, messages, tools=[{"function": {"name": text}}]).count(end)

    assert turn_ends("<|im_end|>") == turn_ends("plain") > 0


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([print], "as a list"),
        (TOOLS[0], "as a list"),
        ([{"description": "No name"}], "as a list"),
        ([TOOLS[0]] * 2, "same name"),
        ([{"name": "f", "strict": True, "parameters": {"properties": {"a": {"type": "str"}}}}], "Invalid type: str"),
    ],
)
def test_bad_tools_are_refused(tiny, tools, words):
    with pytest.raises(gf.GlassformerError, match=words):
        gf.load(untrained(tiny, AS_QWEN)).chat("Hi", tools=tools)


def steered(model, text, **options):
    """The reply of a model that wants to write this text."""
    wanted = iter([*model.checkpoint.tokenizers.source.bare_ids([text])[0], model.checkpoint.tokenizers.turn_end])

    def steer(logits):
        logits[-1, next(wanted, 0)] = 1e4
        return logits

    return model.chat("Hi", edits={"logits": steer}, max_tokens=120, **options)


TEXT = {"type": "string"}
MAIL = {
    "properties": {"body": TEXT, "c.c": TEXT, "to": {"$ref": "#/$defs/a"}},
    "required": ["to"],
    "$defs": {"a": TEXT},
}


@pytest.mark.parametrize(
    ("parameters", "arguments", "is_allowed"),
    [
        (MAIL, {"to": "a", "c.c": "b", "body": "c"}, True),
        (MAIL, {"to": "a"}, True),
        (MAIL, {"to": 1}, False),
        (MAIL, {"to": "a", "cxc": "b"}, False),
        (MAIL, {}, False),
        (MAIL, {"body": "c"}, False),
        (MAIL, {"body": "c", "c.c": "b", "to": "a"}, True),
        (MAIL | {"required": ["to", "body"]}, {"body": "c", "c.c": "b"}, False),
        (MAIL | {"required": ["body", "to", "c.c"]}, {"to": "a", "c.c": "b", "body": "c"}, True),
        (MAIL | {"required": []}, {}, True),
        (MAIL | {"required": ["unnamed"]}, {"to": "a"}, False),
        (MAIL | {"required": ["unnamed"]}, {"to": "a", "unnamed": [1.5]}, True),
        (MAIL | {"additionalProperties": True}, {"tom": 1, "to": "a", "t": 2}, True),
        (MAIL | {"additionalProperties": True}, {"tom": 1}, False),
        ({"properties": {"mail": MAIL}, "$defs": {"a": TEXT}}, {"mail": {"body": "c"}}, False),
        ({"properties": {"to": TEXT | {"pattern": "^(?!b)"}}, "required": ["to"]}, {}, False),
        ({"properties": {f"k{n}": TEXT for n in range(64)}, "required": ["k9"]}, {"k63": "", "k9": ""}, True),
        ({"properties": {f"k{n}": TEXT for n in range(70)}, "required": ["k9"]}, {"k0": ""}, False),
        ({"properties": {"to": TEXT | {"pattern": "^(?!b)"}}, "required": ["to"]}, {"to": "a"}, True),
    ],
)
def test_a_right_call_is_never_spoilt_and_a_wrong_one_never_made(tiny, parameters, arguments, is_allowed):
    calls, model = [ToolCall("mail", arguments)], gf.load(untrained(tiny, AS_QWEN))
    reply = steered(model, QWEN.spell(calls), tools=[{"name": "mail", "parameters": parameters}])
    assert (reply.tool_calls == calls) == is_allowed


def test_a_marker_in_held_json_is_no_call(tiny):
    text = '{"a": "<tool_call>[1]"}'
    assert steered(gf.load(untrained(tiny, AS_GRANITE)), text, tools=TOOLS, schema={}).content == text


def test_a_held_reply_does_not_think_where_the_prompt_shows_no_switch(tiny):
    model = gf.load(untrained(tiny, "{% if thinking %}Use <think>.{% endif %}" + AS_GRANITE))
    assert steered(model, "<think>a</think>\n\nYes", choices=["Yes"]) == "Yes"


def test_tools_add_no_space_before_a_reply(tiny):
    model = gf.load(tiny.usual("llama"))
    assert steered(model, "the cat", tools=TOOLS) == steered(model, "the cat") == "the cat"


def test_a_column_of_other_tools_is_left_alone(read):
    dataset = read("chat", "a.csv", delimited([("question", "answer", "tools"), ("How?", "So.", "hammer, saw")]))
    assert (dataset.count, list(dataset.unused)) == (1, ["tools"])


WORDS = st.lists(st.sampled_from(["a", " ", "\n", "<", "<tool", "</thi", "好"]), max_size=5).map("".join)
ARGUMENTS = st.dictionaries(st.text(max_size=2), st.sampled_from(["</tool_call>", "]", 1.5, None]), max_size=2)


@given(st.sampled_from([QWEN, GRANITE]), st.none() | WORDS, WORDS, st.lists(st.builds(ToolCall, WORDS, ARGUMENTS)))
def test_a_reply_is_read_back_and_its_parts_only_grow(form, thought, words, calls):
    text = ("" if thought is None else f"<think>{thought}</think>\n\n") + words + (form.spell(calls) if calls else "")
    whole = read_reply(text, "possible", form)
    assert (whole.reasoning, whole.content.strip(), whole.tool_calls) == ((thought or "").strip(), words.strip(), calls)
    for end in range(len(text) + 1):
        part = read_reply(text[:end], "possible", form, finished=False)
        assert whole.reasoning.startswith(part.reasoning)
        assert whole.content.startswith(part.content)


def test_granites_own_spelling_is_read_and_a_cut_call_stays_text():
    text = '<tool_call>[{"arguments": {"a": 1}, "name": "f"}]'
    assert read_reply(text, "none", GRANITE).tool_calls == [ToolCall("f", {"a": 1})]
    assert read_reply(text[:-1], "none", GRANITE).message == {"role": "assistant", "content": text[:-1]}


def test_each_layout_of_tool_turns_gives_the_same_record(read):
    functions, calls = ([one["function"] for one in entries] for entries in (TOOLS, CALLS))
    in_strings = [{"function": call | {"arguments": json.dumps(call["arguments"])}} for call in calls]
    asked, result = WITH_CALLS[0], {"role": "tool", "content": '{"sky": "雪"}'}
    turns = [("human", "Weather?"), ("function_call", json.dumps(calls)), ("observation", result["content"])]
    factory = [{"from": role, "value": value} for role, value in [*turns, ("gpt", "It snows.")]]
    openai = [asked, {"role": "assistant", "content": None, "tool_calls": in_strings}]
    openai += [result | {"content": {"sky": "雪"}}, WITH_CALLS[4]]
    files = {
        "a.json": json.dumps([{"conversations": factory, "tools": json.dumps(functions)}]),
        "b.jsonl": json_lines([{"messages": openai, "tools": TOOLS}]),
        "c.csv": delimited([("Messages", "Tools"), (json.dumps(openai), json.dumps(TOOLS))]),
    }
    expected = (asked, {"role": "assistant", "content": "", "tool_calls": CALLS}, result, WITH_CALLS[4])
    for name, content in files.items():
        dataset = read("chat", name, content)
        assert [(one.messages, one.tools) for one in dataset.records] == [(expected, tuple(TOOLS))], name
        assert not dataset.unused


def test_a_call_may_be_the_chosen_reply(read):
    chosen = {"role": "assistant", "tool_calls": CALLS}
    row = {"prompt": WITH_CALLS[:1], "chosen": [chosen], "rejected": WITH_CALLS[4:], "tools": TOOLS}
    (record,) = read("prefer", "a.jsonl", json_lines([row])).records
    assert (record.messages[-1]["tool_calls"], record.tools) == (CALLS, tuple(TOOLS))


@pytest.mark.real
def test_granite_calls_a_tool_and_reads_its_result():
    model = gf.load("ibm-granite/granite-3.1-1b-a400m-instruct")
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [{"name": "get_weather", "description": "Get the weather in a city", "parameters": city}]
    messages = [{"role": "user", "content": "What is the weather in Paris and in 北京?"}]
    reply = model.chat(messages, tools=tools)
    assert reply.tool_calls == [ToolCall("get_weather", {"city": name}) for name in ("Paris", "北京")]
    messages += [reply.message, {"role": "tool", "content": '{"Paris": "sunny", "北京": "snow"}'}]
    assert "snow" in model.chat(messages, tools=tools, max_tokens=50).content
