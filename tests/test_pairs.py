"""Two texts as one input, and the heads that take them, against `transformers`."""

import json

import pytest
import torch
from sentence_transformers import CrossEncoder

import glassformer as gf
from glassformer import GlassformerError
from support.compare import largest_gap, pair_gap
from support.texts import CHINESE, ENGLISH
from support.tiny import Oracle

PAIRS = [gf.Pair(ENGLISH[0], ENGLISH[1]), gf.Pair("a\tb", " ".join(ENGLISH)), gf.Pair(CHINESE[0], "it")]
ENCODERS = ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet"]
NLI = {0: "contradiction", 1: "neutral", 2: "entailment"}


@pytest.mark.parametrize("family", [*ENCODERS, "bart", "gpt2", "llama"])
def test_a_pairs_label_matches(tiny, family):
    folder = tiny.build(family, "ForSequenceClassification", num_labels=3)
    for engine in ("auto", "readable"):
        assert pair_gap(gf.load(folder, engine=engine), Oracle.open(folder), PAIRS) < 5e-5


@pytest.mark.parametrize("family", ENCODERS)
def test_a_span_head_matches_and_is_saved(tiny, family, tmp_path):
    model = gf.load(tiny.build(family, "ForQuestionAnswering"))
    model.save(tmp_path)
    assert pair_gap(model, Oracle.open(tmp_path), PAIRS) < 5e-5


def test_barts_label_head_is_saved_and_explained(tiny, tmp_path):
    model = gf.load(tiny.build("bart", "ForSequenceClassification"))
    model.save(tmp_path)
    assert pair_gap(model, Oracle.open(tmp_path), PAIRS[:1]) < 5e-5
    # The decoder reads the text too, so a word must leave both stacks.
    before, after = (model.logits(text)[0].softmax(dim=0) for text in ("a, b", "a b"))
    (comma,) = [one for one in model.word_effects("a, b") if one.text == ","]
    assert comma.change == pytest.approx(float((before - after).abs().sum() / 2), abs=1e-5)


def test_segments_reach_the_trace_and_all_that_is_built_on_it(tiny):
    model, pair = gf.load(tiny.build("bert", "ForSequenceClassification")), gf.Pair("a , b", "c")
    trace, tokens = model.trace(pair), model.tokenize(pair)
    assert trace.tokens["encoder"].segments == tokens.segments == [0, 0, 0, 0, 0, 1, 1]
    assert [str(pair)[start:end] for start, end in tokens.offsets] == ["", "a", ",", "b", "", "c", ""]
    assert torch.equal(trace["encoder.segments"], model.network.encoder.segments.weight[tokens.segments])
    assert largest_gap(model.logits(tokens), trace["logits"]) < 1e-5
    assert largest_gap(model.logits(gf.Tokens(tokens.ids)), trace["logits"]) > 1e-2
    assert largest_gap(model.embed([pair, "a"])[0], trace["encoder.output"].mean(dim=0)) < 1e-5

    whole, without = (model.logits(one)[0] for one in (pair, gf.Pair("a b", "c")))
    (comma,) = [one for one in model.word_effects(pair) if one.text == ","]
    assert comma.change == pytest.approx(float((whole.softmax(0) - without.softmax(0)).abs().sum() / 2), abs=1e-5)
    bare = model.logits(gf.Tokens([tokens.ids[at] for at in (0, 4, 6)], segments=[0, 0, 1]))[0]
    gain = (whole - bare)[whole.argmax()] - (whole - bare)[whole.argmin()]
    assert sum(one.value for one in model.attribute(pair)) == pytest.approx(float(gain), abs=1e-4)


def test_segments_are_never_dropped(tiny):
    with pytest.raises(GlassformerError, match="no vectors for them"):
        gf.load(tiny.usual("distilbert")).logits(gf.Tokens([5, 6], segments=[0, 1]))
    with pytest.raises(GlassformerError, match="The second text is empty"):
        gf.load("reader").logits(gf.Pair("a", " "))
    assert gf.load("reader").tokenize(gf.Pair("我", "你")).labels == ["<|start|>", "我", "<|end|>", "你", "<|end|>"]
    assert len(gf.load("reader").tokenize(("我", "你"))) == 2


@pytest.mark.parametrize("activation", [None, torch.nn.Identity()])
def test_a_reranker_scores_as_in_sentence_transformers(tiny, tmp_path, activation):
    theirs = CrossEncoder(str(tiny.build("bert", "ForSequenceClassification", num_labels=1)), activation_fn=activation)
    theirs.save(str(tmp_path))
    expected, judge = theirs.predict([("a cat", text) for text in ENGLISH]), gf.load(tmp_path)
    found = judge.search("a cat", ENGLISH, top=len(ENGLISH))
    assert [one.index for one in found] == (-expected).argsort().tolist()
    assert largest_gap([one.score for one in found], sorted(expected, reverse=True)) < 1e-5
    assert gf.load("reader").search("a cat", ENGLISH, top=2, rerank=tmp_path) == found[:2]
    with pytest.raises(GlassformerError, match="scores two texts"):
        judge.classify("a cat")
    with pytest.raises(GlassformerError, match="A reranker gives one score"):
        judge.search("a cat", ENGLISH, rerank="reader")


def test_an_answer_is_the_likeliest_stretch_of_the_passage(tiny):
    model, question, passage = gf.load(tiny.build("bert", "ForQuestionAnswering")), "a b", "c d e f g h"
    logits = model.logits(gf.Pair(question, passage))
    starts, ends = logits[[0, *range(4, 10)]].softmax(dim=0)[1:].T
    chances = {passage[2 * a : 2 * b + 1]: float(starts[a] * ends[b]) for a in range(6) for b in range(a, 6)}
    found = model.answer(question, passage, top=100)
    assert {one.text: one.score for one in found} == pytest.approx(chances, abs=1e-6)
    assert [one.text for one in found] == sorted(chances, key=chances.get, reverse=True)
    assert all(passage[one.start : one.end] == one.text for one in found)
    assert model.answer([question, "x"], passage, top=100)[0] == found


def test_an_entailment_model_refuses_a_single_text(tiny):
    with pytest.raises(gf.GlassformerError, match="compare two texts"):
        gf.load(tiny.build("bert", "ForSequenceClassification", id2label=NLI)).classify("the cat")


def test_labels_through_entailment(tiny, run):
    folder = tiny.build("bart", "ForSequenceClassification", id2label=NLI)
    oracle, labels = Oracle.open(folder), ["sport", "food", "{x}"]
    inputs = [oracle.tokenizer(ENGLISH[0], f"This example is {label}.", return_tensors="pt") for label in labels]
    expected = torch.stack([oracle.model(**one).logits[0, 2] for one in inputs]).softmax(dim=0).tolist()
    printed = json.loads(run("classify", ENGLISH[0], "-m", folder, "--labels", "sport， food,{x}", "--json").out)
    assert {one["label"]: one["score"] for one in printed} == pytest.approx(
        dict(zip(labels, expected, strict=True)), abs=1e-5
    )
    for options, cause in (
        ({"labels": ["a"]}, "2 to"),
        ({"labels": ["a", "a "]}, "twice"),
        ({"labels": labels, "hypothesis": "x"}, "needs {}"),
    ):
        with pytest.raises(GlassformerError, match=cause):
            gf.load(folder).classify("a", **options)
    with pytest.raises(GlassformerError, match="takes no labels"):
        gf.load("reader").classify("a", labels=labels)


@pytest.mark.parametrize("family", ["llama", "flan-t5"])
def test_labels_through_an_instruction_model(tiny, family):
    model, labels = gf.load(tiny.usual(family)), ["cat", "dog"]
    request = "It sat.\n\nWhich label fits the text above: cat, dog? Answer with the label alone."
    scores = model.score([{"role": "user", "content": request}] if family == "llama" else request, labels)
    expected = dict(zip(labels, torch.tensor([one.total for one in scores]).softmax(dim=0).tolist(), strict=True))
    assert {one.label: one.score for one in model.classify("It sat.", labels=labels)} == pytest.approx(
        expected, abs=1e-5
    )
    assert len(model.classify("It sat. " * 1500, labels=["cat", "cats"], long="windows")) == 2
