"""predict, fill, classify and entities, and what every verb refuses."""

from functools import partial
from itertools import pairwise, product
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.networks import make_network
from glassformer.engines.pytorch import TorchEngine
from glassformer.engines.runner import Runner
from glassformer.tasks.labels import join_tags
from glassformer.text.tags import best_tags
from support.compare import largest_gap
from support.tiny import edit_weights


def test_predict_ranks_the_last_positions_probabilities(tiny):
    model = gf.load(tiny.usual("gpt2"))
    expected = model.logits("The cat")[-1].softmax(dim=0).topk(3)
    found = model.predict("The cat", top=3)
    assert [one.probability for one in found] == pytest.approx(expected.values.tolist(), abs=1e-6)
    assert [[one.token] for one in found] == [
        model.checkpoint.tokenizers.target.labels([t]) for t in expected.indices.tolist()
    ]
    assert model.predict(["Hi", "The cat"], top=3)[1] == found
    assert sum(one.probability for one in model.predict("Hi", top=10**6)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "distilbert"])
def test_fill_gives_a_list_for_each_blank(tiny, family):
    model, text = gf.load(tiny.usual(family)), "The [MASK] sat 在[MASK]上"
    tokens = model.tokenize(text)
    blanks = [at for at, span in enumerate(tokens.offsets) if text[slice(*span)] == "[MASK]"]
    expected = model.logits(text)[blanks].softmax(dim=1).amax(dim=1)
    found = model.fill(text, top=2)
    assert [len(candidates) for candidates in found] == [2, 2]
    assert [candidates[0].probability for candidates in found] == pytest.approx(expected.tolist(), abs=1e-6)
    assert model.fill("The [mask] sat 在【MASK】上", top=2) == found


@pytest.mark.parametrize(
    ("problem", "squash"),
    [(None, lambda x: x.softmax(0)), ("multi_label_classification", torch.sigmoid), ("regression", lambda x: x)],
)
def test_classify_scores_as_the_checkpoint_was_trained(tiny, problem, squash):
    names = {0: "差", 1: "fair", 2: "好"}
    model = gf.load(tiny.build("bert", "ForSequenceClassification", id2label=names, problem_type=problem))
    scores, order = squash(model.logits("Hi")[0]).sort(descending=True)
    found = model.classify("Hi")
    assert [one.label for one in found] == [names[index] for index in order.tolist()]
    assert [one.score for one in found] == pytest.approx(scores.tolist(), abs=1e-6)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_an_entity_is_a_slice_of_the_text(tiny, family):
    model = gf.load(tiny.build(family, "ForTokenClassification", id2label={0: "O", 1: "B-LOC", 2: "I-LOC"}))
    text = "我2024年 在 北京 工作"
    inside = torch.tensor([start < 11 and end > 9 for start, end in model.tokenize(text).offsets])
    force = {"logits": lambda _: torch.nn.functional.one_hot(2 * inside.long(), 3) * 20.0}
    (found,) = model.entities(text, edits=force)
    assert (found.text, found.label, found.start, found.end) == ("北京", "LOC", 9, 11)


def test_beijing_lies_at_7_to_9(tiny):
    model = gf.load(tiny.build("bert", "ForTokenClassification", id2label={0: "O", 1: "B-LOC", 2: "I-LOC"}))
    text = "我2024年在北京工作"
    tags = torch.tensor([{"北": 1, "京": 2}.get(label, 0) for label in model.tokenize(text).labels])
    (found,) = model.entities(text, edits={"logits": lambda _: torch.nn.functional.one_hot(tags, 3) * 20.0})
    assert (found.text, found.start, found.end, found.score) == ("北京", 7, 9, pytest.approx(1))


@pytest.mark.parametrize(
    ("pieces", "tags", "expected"),
    [
        ("小|明|小|红", "B-PER I-PER B-PER I-PER", ["小明:PER", "小红:PER"]),
        ("京|津|冀|好|人", "S-LOC B-LOC E-LOC M-LOC O", ["京:LOC", "津冀:LOC", "好:LOC"]),
        ("北|京|大|学", "I-LOC I-LOC I-ORG I-ORG", ["北京:LOC", "大学:ORG"]),
        ("An|gela| Mer|kel| is", "B-PER B-PER I-PER O O", ["Angela Merkel:PER"]),
        ("Paris|,| Rome", "LOC O LOC", ["Paris:LOC", "Rome:LOC"]),
    ],
)
def test_tags_join_into_entities(pieces, tags, expected):
    pieces, tags = pieces.split("|"), tags.split()
    ends = np.cumsum([len(piece) for piece in pieces]).tolist()
    checkpoint = SimpleNamespace(plan=SimpleNamespace(head=SimpleNamespace(labels=tags)), config={})
    found = join_tags(checkpoint, "".join(pieces), list(zip([0, *ends], ends, strict=False)), np.eye(len(tags)))
    assert [f"{one.text}:{one.label}" for one in found] == expected


@pytest.mark.parametrize(("stated", "expected"), [(False, ["北", "大学"]), (True, ["北京大学"])])
def test_a_doubtful_word_does_not_split_an_entity_that_must_begin_with_b(stated, expected):
    plan = SimpleNamespace(head=SimpleNamespace(labels=("O", "B-ORG", "I-ORG")))
    checkpoint = SimpleNamespace(plan=plan, config={"entities_begin_with_b": stated})
    logits = np.array([[0, 5, 0], [3, 0, 2], [0, 0, 5], [0, 0, 5]], np.float32)
    assert [one.text for one in join_tags(checkpoint, "北京大学", list(pairwise(range(5))), logits)] == expected


@pytest.mark.parametrize("words", range(5))
def test_the_best_tags_are_the_likeliest_of_all_well_formed_sequences(words):
    tags = ("I-PER", "O", "B-LOC", "I-LOC", "B-PER", "I-ORG")  # ORG has no B, so its I may stand anywhere

    def is_well_formed(path):
        pairs = pairwise(["O", *(tags[tag] for tag in path)])
        return all(after not in ("I-PER", "I-LOC") or before[2:] == after[2:] for before, after in pairs)

    paths = [list(path) for path in product(range(len(tags)), repeat=words) if is_well_formed(path)]
    for logits in np.random.default_rng(0).normal(size=(20, words, len(tags))):
        assert best_tags(logits, tags, True) == max(paths, key=lambda path: logits[range(words), path].sum())


def test_an_empty_list_gives_an_empty_list(tiny):
    model = gf.load(tiny.usual("t5"))
    assert model.generate([]) == model.predict([]) == model.logits([]) == model.trace([]) == []
    assert model.embed([]).shape == (0, 24)


def test_unknown_characters_are_pointed_out(tiny, caplog):
    with caplog.at_level("INFO", "glassformer"):
        gf.load(tiny.usual("bert")).embed("我爱龘")
    assert "does not know: 龘" in caplog.text


@pytest.mark.parametrize(
    ("family", "call", "message"),
    [
        ("bert", lambda model: model.generate("Hi"), "encoder.*cannot write.*decoder"),
        ("bert", lambda model: model.predict("Hi"), "cannot write"),
        ("gpt2", lambda model: model.fill("[MASK]"), "decoder.*cannot fill.*encoder"),
        ("bert", lambda model: model.classify("Hi"), "cannot classify.*sentence-label"),
        ("t5", lambda model: model.entities("Hi"), "cannot find entities"),
        ("gpt2", lambda model: model.chat("Hi"), "no chat template"),
        ("llama", lambda model: model.chat([{"role": "user"}]), "Give the messages"),
        ("llama", lambda model: model.chat("! " * 2000), "conversation is too long"),
        ("bert", lambda model: model.fill("no blank"), r"no \[MASK\]"),
        ("gpt2", lambda model: model.predict(""), "empty"),
        ("gpt2", lambda model: model.predict(["Hi", " \n"]), "index 1.*empty"),
        ("bert", lambda model: model.embed("\u200b"), "empty"),
        ("bert", lambda model: model.embed("我" * 2000), "2002 tokens.* 1024"),
        ("t5", lambda model: model.generate("a " * 5000), "too long"),
        ("t5", lambda model: model.logits("a", target="a " * 5000), "target is too long"),
        ("bert", lambda model: model.embed("a" * 2_000_000), "characters"),
        ("bert", lambda model: model.embed("a\ud800"), "Unicode"),
        ("bert", lambda model: model.embed(None), "string"),
        ("bert", lambda model: model.embed([3]), "string"),
        ("gpt2", lambda model: model.predict("Hi", top=0), "top"),
        ("gpt2", lambda model: model.logits("Hi", target="x"), "encoder-decoder"),
        ("t5", lambda model: model.logits(["a", "b"], target=["x"]), "2 texts but 1"),
        ("bert", lambda model: model.search("Hi", []), "nothing to search"),
    ],
)
def test_a_mistake_gets_its_cause(tiny, family, call, message):
    with pytest.raises(gf.GlassformerError, match=message):
        call(gf.load(tiny.usual(family)))


def test_a_token_beyond_the_embedding_table_is_refused(tiny):
    with pytest.raises(gf.GlassformerError, match="vectors for only 100"):
        gf.load(tiny.build("gpt2", vocab_size=100)).predict("The cat")


@pytest.mark.parametrize(
    "options", [{"precision": "fp16"}, {"device": "abacus"}, {"device": "cuda:99"}, {"device": "meta"}]
)
def test_an_impossible_precision_or_device_is_refused(tiny, options):
    with pytest.raises(gf.GlassformerError, match=next(iter(options.values()))):
        gf.load(tiny.usual("gpt2"), **options)


def test_an_unknown_option_is_named(tiny, tmp_path):
    model = gf.load(tiny.usual("llama"))
    calls = [partial(verb, "Hi") for verb in (model.generate, model.chat, model.stream)]
    for call in (*calls, partial(gf.train, "lm", __file__, tmp_path), partial(gf.evaluate, model, __file__)):
        with pytest.raises(gf.GlassformerError, match="Unknown option 'heat'"):
            call(heat=1)


def test_bf16_does_not_round_the_logits(tiny):
    """GPT-2's lie far from zero, as these do."""
    folder = tiny.copy("gpt2")
    edit_weights(folder, lambda x: x | {"transformer.ln_f.bias": x["transformer.ln_f.bias"] + 5})
    edit_weights(folder, lambda x: x | {"lm_head.weight": x["transformer.wte.weight"] - 1})
    model = gf.load(folder)
    on_a_gpu = TorchEngine(Runner(make_network(model.checkpoint, "cpu", torch.bfloat16), False))
    exact, narrow = model.logits("The cat"), torch.tensor(next(iter(on_a_gpu.logits([model.tokenize("The cat").ids]))))
    assert exact.max() < -64
    assert largest_gap(narrow.softmax(dim=1), exact.softmax(dim=1)) < 0.005
