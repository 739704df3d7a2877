"""Text that is held to a schema or to choices. Random models try every way out."""

import json

import jsonschema
import pytest

import glassformer as gf
from support.assistants import AS_QWEN, untrained

SCHEMA = {
    "type": "object",
    "$defs": {"age": {"type": "integer", "minimum": 0, "maximum": 120}},
    "properties": {
        "姓名": {"type": "string", "maxLength": 4},
        "年龄": {"$ref": "#/$defs/age"},
        "tags": {"type": "array", "items": {"enum": ["a .", "好", None]}, "maxItems": 2},
    },
    "required": ["姓名", "年龄"],
    "additionalProperties": False,
}
WAYS = [{}, {"beams": 3}, *({"temperature": 1.0, "seed": seed} for seed in range(8))]


@pytest.fixture(scope="module")
def model(tiny):
    return gf.load(tiny.usual("gpt2"))


@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2", "bart"])
def test_every_way_of_decoding_gives_json_of_the_schema(tiny, family):
    model = gf.load(tiny.usual(family))
    texts = [text for way in WAYS for text in model.generate(["The cat", "猫"], schema=SCHEMA, **way)]
    for text in texts:
        jsonschema.validate(json.loads(text), SCHEMA)
    assert len(set(texts)) > 5


def test_streaming_and_guessing_change_no_held_text(tiny, model):
    plain = gf.load(tiny.usual("gpt2"), draft=False)
    for way in WAYS:
        assert "".join(model.stream("a a a", schema=SCHEMA, **way)) == plain.generate("a a a", schema=SCHEMA, **way)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_each_choice_can_come_and_nothing_else(tiny, family):
    model, choices = gf.load(tiny.usual(family)), ["好", "好的", 'a "b"\\\n', "cat"]
    assert {model.generate("A", choices=choices, temperature=50.0, seed=seed) for seed in range(60)} == set(choices)


def test_a_choice_is_weighed_by_its_usual_tokens(model):
    choices = ["cat", "the", "on"]
    cuts = [space + choice for choice in choices for space in ("", " ")]
    likeliest = max(cuts, key=lambda cut: model.logits("A")[-1, model.tokenize(cut).ids[0]])
    assert model.generate("A", choices=choices) == likeliest.strip()


@pytest.mark.parametrize(("name", "choices"), [("poet", ["花月夜", "春风"]), ("translator", ["Yes.", "No ."])])
def test_the_built_in_models_choose(name, choices):
    assert gf.load(name).generate("我爱你", choices=choices) in choices


def test_the_checkpoints_rules_give_way(tiny):
    rules = {"no_repeat_ngram_size": 1, "min_length": 50, "stop_strings": ["cat"]}
    model = gf.load(tiny.build("gpt2", generation=rules))
    assert model.generate("cat", choices=["cat cat cat"]) == "cat cat cat"


def test_a_held_reply_thinks_only_if_asked_to(tiny):
    model = gf.load(untrained(tiny, AS_QWEN))
    jsonschema.validate(json.loads(model.chat("Hi", schema=SCHEMA)), SCHEMA)
    opening, closing = model.tokenize("<think></think>").ids
    order = iter([opening, model.tokenize("a").ids[0], closing])

    def thinking(logits):
        if (token := next(order, None)) is not None:
            logits[-1, token] = 1e4
        return logits

    reply = model.chat("Hi", choices=["yes"], thinking=True, tools=[], edits={"logits": thinking})
    assert (reply.reasoning, reply.content) == ("a", "yes")


def test_a_text_that_is_cut_short_says_so(model, caplog):
    model.generate("A", schema=SCHEMA, max_tokens=3)
    assert "unfinished" in caplog.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"schema": {"type": "array", "uniqueItems": True, "x-guidance": {"lenient": True}}}, "uniqueItems"),
        ({"schema": {"type": "integer", "minimum": 3, "maximum": 2}}, "Unsatisfiable"),
        ({"schema": '{"type": "object"}'}, "as a dict"),
        ({"schema": {"const": {1}}}, "plain JSON"),
        ({"schema": {}, "choices": ["a"]}, "Leave choices out"),
        ({"schema": {}, "stop": "}"}, "Leave stop out"),
        ({"choices": ["a"], "min_tokens": 5}, "Leave min_tokens out"),
        ({"choices": []}, "list of texts"),
        ({"choices": "yes"}, "list of texts"),
        ({"choices": ["a", ""]}, "list of texts"),
        ({"choices": ["\ud800"]}, "plain JSON"),
    ],
)
def test_what_cannot_be_held_is_refused(model, options, words):
    with pytest.raises(gf.GlassformerError, match=words):
        model.generate("A", **options)


def test_what_the_vocabulary_cannot_spell_is_refused(tiny):
    model = gf.load(tiny.usual("t5"))
    with pytest.raises(gf.GlassformerError, match="cannot spell the choice '☃'"):
        model.generate("A", choices=["a", "☃"])
    with pytest.raises(gf.GlassformerError, match="No token"):
        model.generate("A", schema={"const": "☃"})


def test_the_commands_take_a_schema_and_choices(tiny, run, tmp_path):
    (file := tmp_path / "schema.json").write_text(json.dumps(SCHEMA, ensure_ascii=False), encoding="utf-16")
    jsonschema.validate(json.loads(run("generate", "A", "-m", tiny.usual("gpt2"), "--schema", file).out), SCHEMA)
    assert run("chat", "-m", tiny.usual("llama"), "--choice", "好", stdin=b"Hi\n").out == "好\n"
    file.write_text("null")
    assert "not a JSON object" in run("generate", "A", "-m", tiny.usual("gpt2"), "--schema", file).err
