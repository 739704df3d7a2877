"""Tokens and messages as input, score, gradients, lens and patch."""

import pytest
import torch

import glassformer as gf
from support.compare import gradient_gaps, largest_gap, score_gap
from support.tiny import WRITERS, Oracle

TEXT, SOURCE, TARGET = "The cat sat on", "The dog sat on", "I love it"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "我爱北京"}]
IDS, OTHER_IDS = gf.Tokens([5, 6, 7, 8]), gf.Tokens([5, 9, 7, 8])


def metric(logits):
    return logits[-1, 5] - logits[-1, 1]


@pytest.mark.parametrize(
    ("family", "head", "verbs"),
    [
        ("llama", None, ["logits", "predict", "generate", "embed", "lens", "head_effects"]),
        ("t5", None, ["predict", "generate"]),
        ("bert", None, ["logits", "fill", "embed"]),
        ("bert", "ForSequenceClassification", ["classify"]),
    ],
)
def test_tokens_give_what_their_text_gives(tiny, family, head, verbs):
    model, text = gf.load(tiny.build(family, head)), "the [MASK] sat" if family == "bert" else TEXT
    tokens = gf.Tokens(torch.tensor(model.tokenize(text).ids))
    for verb in verbs:
        ours, (in_list, _), expected = (getattr(model, verb)(given) for given in (tokens, [tokens, text], text))
        assert all(torch.equal(x, expected) if torch.is_tensor(x) else x == expected for x in (ours, in_list)), verb
    assert model.tokenize(tokens).labels == model.tokenize(text).labels


def test_tokens_are_read_as_they_are(tiny):
    llama, t5 = gf.load(tiny.usual("llama")), gf.load(tiny.usual("t5"))
    assert llama.trace(IDS).tokens["decoder"].ids == IDS.ids
    assert "".join(llama.stream(IDS, max_tokens=5)) == llama.generate(IDS, max_tokens=5)
    assert llama.chat(llama.tokenize(CHAT), max_tokens=5) == llama.chat(CHAT, max_tokens=5)
    assert llama.search(IDS, [OTHER_IDS, IDS])[0].index == 1
    assert torch.equal(t5.logits(TEXT, target=t5.tokenize(TARGET)), t5.logits(TEXT, target=TARGET))


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([], "empty"),
        ([-1], "at least 0"),
        ([1.5], "whole"),
        ([[1, 2]], "whole"),
        ("12", "list of ids"),
        (7, "list of ids"),
        ([10**6], "only"),
        ([1] * 2000, "too long"),
    ],
)
def test_wrong_ids_are_refused(tiny, ids, message):
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load(tiny.usual("gpt2")).logits(gf.Tokens(ids))


def test_messages_go_through_the_template(tiny):
    model, theirs = gf.load(tiny.usual("llama")), Oracle.open(tiny.usual("llama")).tokenizer
    answered = [*CHAT, {"role": "assistant", "content": "Good"}]
    for messages, trace, logits in zip(
        [CHAT, answered], model.trace([CHAT, answered]), model.logits([CHAT, answered]), strict=True
    ):
        ending = "add_generation_prompt" if messages is CHAT else "continue_final_message"
        ids = theirs.apply_chat_template(messages, **{ending: True})["input_ids"]
        assert trace.tokens["decoder"].ids == ids
        assert torch.equal(logits, model.logits(gf.Tokens(ids)))
    assert gf.rank_heads(model.trace(CHAT), "北京", to="brief")
    best = model.logits(CHAT)[-1].log_softmax(dim=0).max(dim=0)
    assert model.score(CHAT, gf.Tokens([int(best.indices)])).total == pytest.approx(float(best.values), abs=1e-5)
    with pytest.raises(gf.GlassformerError, match="messages to chat"):
        model.generate(CHAT)
    with pytest.raises(gf.GlassformerError, match="no chat template"):
        gf.load(tiny.usual("gpt2")).logits(CHAT)


@pytest.mark.parametrize("family", WRITERS)
def test_a_score_is_that_of_transformers(tiny, family):
    assert score_gap(gf.load(tiny.usual(family)), Oracle.open(tiny.usual(family)), TEXT, " the mat, 桌子") < 1e-4


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize(
    ("text", "more"), [("The ca", "t sat"), ("The cat ", "sat"), ("The cat", " sat"), ("我爱", "北京")]
)
def test_the_scored_tokens_spell_the_continuation_and_no_more(tiny, family, text, more):
    labels = gf.load(tiny.usual(family)).score(text, more).tokens
    assert "".join(label.split(" 1/")[0] for label in labels if " 2/" not in label and " 3/" not in label) == more


def test_texts_and_continuations_pair_up(tiny):
    model, words = gf.load(tiny.usual("gpt2")), [" the", " a mat"]
    assert model.score(TEXT, words) == [model.score(TEXT, word) for word in words]
    assert model.score([TEXT, SOURCE], " the") == [model.score(text, " the") for text in (TEXT, SOURCE)]
    assert model.score([TEXT, SOURCE], words)[1] == model.score(SOURCE, words[1])
    for continuation, message in {"": "empty", " a" * 2000: "too long", (" a", " b", " c"): "2 texts but 3"}.items():
        with pytest.raises(gf.GlassformerError, match=message):
            model.score([TEXT, SOURCE], continuation)


@pytest.mark.parametrize("engine", ["auto", "readable"])
@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
def test_gradients_are_those_of_autograd_in_transformers(tiny, family, engine):
    model = gf.load(tiny.usual(family), engine=engine)
    assert max(gradient_gaps(model, Oracle.open(tiny.usual(family)), TEXT, metric).values()) < 1e-4


@pytest.mark.parametrize("family", ["llama", "flan-t5", "marian"])
def test_every_taps_gradient_foretells_a_small_edit_even_with_frozen_weights(tiny, family):
    model, chance = gf.load(tiny.usual(family)), torch.Generator().manual_seed(0)
    model.network.requires_grad_(False)
    options = {"target": TARGET} if model.kind == "encoder-decoder" else {}
    with torch.no_grad():
        found = model.gradients(TEXT, metric, **options)
    assert list(found) == list(model.trace(TEXT, **options))
    for tap, gradient in found.items():
        step = 1e-3 * torch.randn(gradient.shape, generator=chance)
        up, down = (metric(model.logits(TEXT, edits={tap: step.mul(sign).add}, **options)) for sign in (1, -1))
        assert float(up - down) / 2 == pytest.approx(float((gradient * step).sum()), rel=0.02, abs=5e-6), tap
        assert largest_gap(model.gradients(TEXT, metric, keep=tap, **options)[tap], gradient) < 1e-4, tap


def test_gradients_leave_the_weights_alone_and_are_not_drawn_as_attention(tiny, tmp_path):
    model = gf.load(tiny.usual("gpt2"))
    network, found = model.network, model.gradients(TEXT, metric)
    assert all(tensor.grad is None for tensor in network.parameters())
    assert "<iframe" not in found._repr_html_()
    with pytest.raises(gf.GlassformerError, match="holds gradients"):
        gf.draw(found, tmp_path / "page.html")
    for wrong, message in ((lambda x: x[-1], "shape"), (lambda x: x[-1, 0].item(), "no gradient"), (3, "function")):
        with pytest.raises(gf.GlassformerError, match=message):
            model.gradients(TEXT, wrong)


def test_the_residual_tap_is_the_stream_after_attention(tiny):
    trace = gf.load(tiny.usual("t5")).trace(TEXT, target=TARGET)
    own = trace["decoder.0.output"] + trace["decoder.1.self.output"]
    assert torch.equal(trace["decoder.1.self.residual"], own)
    assert torch.equal(trace["decoder.1.cross.residual"], own + trace["decoder.1.cross.output"])


@pytest.mark.parametrize(
    ("family", "head", "text", "answer"),
    [
        ("gpt2", None, TEXT, lambda model, text: model.predict(text, top=2)),
        ("t5", None, TEXT, lambda model, text: model.predict(text, top=2)),
        ("bert", None, "the [MASK] sat", lambda model, text: model.fill(text, top=2)[0]),
        ("bert", "ForSequenceClassification", TEXT, lambda model, text: model.classify(text)),
    ],
)
def test_the_lens_ends_in_the_models_own_answer(tiny, family, head, text, answer):
    model = gf.load(tiny.build(family, head))
    lens = model.lens(text, top=2)
    assert len(lens) == 2
    for ours, expected in zip(lens[-1], answer(model, text), strict=True):
        name, probability = vars(expected).values()
        assert (ours.token, ours.probability) == (name, pytest.approx(probability, abs=1e-5))


def test_the_lens_follows_an_edit_after_the_last_block(tiny):
    model, edits = gf.load(tiny.usual("gpt2")), {"decoder.output": torch.neg}
    assert model.lens(TEXT, edits=edits)[-1][0].token == model.predict(TEXT, edits=edits)[0].token
    assert model.lens(TEXT, edits=edits)[0] != model.lens(TEXT)[0]


def test_an_edit_of_all_an_attentions_taps_spares_the_residual_stream(tiny):
    model = gf.load(tiny.usual("gpt2"))
    every, output = (model.logits(TEXT, edits={f"decoder.1.self.{tap}": torch.zeros_like}) for tap in ("*", "output"))
    assert torch.equal(every, output)


def test_an_early_layers_lens_is_the_answer_without_the_later_ones(tiny):
    model = gf.load(tiny.usual("llama"))
    silent = dict.fromkeys(["decoder.1.self.output", "decoder.1.ffn.output"], torch.zeros_like)
    early, expected = model.lens(IDS, position=1)[0], model.predict(gf.Tokens(IDS.ids[:2]), edits=silent)
    assert [one.token for one in early] == [one.token for one in expected]
    assert [one.probability for one in early] == pytest.approx([one.probability for one in expected], abs=1e-5)


@pytest.mark.parametrize(("over", "tap"), [("heads", "self.mixed"), ("layers", "output")])
def test_a_patch_is_the_edit_that_takes_one_part_from_the_source(tiny, over, tap):
    model = gf.load(tiny.usual("llama"))
    result, source = model.patch(IDS, OTHER_IDS, metric, over=over), model.trace(OTHER_IDS)
    assert result.values.shape == (2, 4)
    assert (result.baseline, result.source) == pytest.approx(
        [float(metric(model.logits(x))) for x in (IDS, OTHER_IDS)], abs=1e-4
    )
    for layer, part in torch.cartesian_prod(torch.arange(2), torch.arange(4)).tolist():
        name, index = f"decoder.{layer}.{tap}", torch.tensor([part])
        edits = {name: lambda x, name=name, index=index: x.index_copy(0, index, source[name][index])}
        assert float(result.values[layer, part]) == pytest.approx(
            float(metric(model.logits(IDS, edits=edits))), abs=1e-4
        )


def test_an_encoder_decoder_is_patched_on_one_output(tiny):
    model = gf.load(tiny.usual("t5"))
    result = model.patch(IDS, gf.Tokens([9, 9]), metric, over="layers", target=TARGET)
    assert float(result.values[-1, -1]) == pytest.approx(result.source, abs=1e-4)
    with pytest.raises(gf.GlassformerError, match="4 tokens and the source has 2"):
        model.patch(IDS, gf.Tokens([9, 9]), metric, attention="encoder")


@pytest.mark.parametrize(("ending", "start"), [("html", b"<!doctype"), ("svg", b"<?xml"), ("png", b"\x89PNG")])
def test_a_lens_and_a_patching_result_are_drawn(tiny, tmp_path, ending, start):
    model, text = gf.load(tiny.usual("gpt2")), "<b>$x^$"
    for result in (model.lens(text), model.patch(text, text, metric, over="layers")):
        gf.draw(result, path := tmp_path / f"drawn.{ending}")
        assert path.read_bytes().startswith(start)
        assert "&lt;" in result._repr_html_()
        with pytest.raises(gf.GlassformerError, match="no option"):
            gf.draw(result, path, layer=0)
