"""embed and search, against sentence-transformers."""

import json
import shutil

import pytest
import torch
from sentence_transformers import SentenceTransformer

import glassformer as gf
from support.compare import largest_gap
from support.texts import CORPUS, MIXED
from support.tiny import edit_json


def sentence_model(tiny, pooling, normalize=False, family="bert", **settings):
    folder = tiny.build(family, "Model")
    kinds = {"": "Transformer", "1_Pooling": "Pooling"} | ({"2_Normalize": "Normalize"} if normalize else {})
    modules = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (path, kind) in enumerate(kinds.items())
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    edit_json(folder / "1_Pooling" / "config.json", word_embedding_dimension=24, **pooling)
    edit_json(folder / "sentence_bert_config.json", **{"max_seq_length": 40} | settings)
    return folder


@pytest.mark.parametrize(
    ("pooling", "options"),
    [
        ({"pooling_mode_mean_tokens": True}, {"normalize": True}),
        ({"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}, {}),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, {"family": "roberta", "do_lower_case": True}),
        ({"pooling_mode": "weightedmean"}, {"max_seq_length": 7}),
        ({"pooling_mode": "lasttoken"}, {"family": "qwen3"}),
    ],
    ids=str,
)
def test_embeddings_match_sentence_transformers(tiny, tmp_path, pooling, options):
    folder = sentence_model(tiny, pooling, **options)
    edit_json(folder / "config_sentence_transformers.json", prompts={"ask": "Ask: "}, default_prompt_name="ask")
    theirs = SentenceTransformer(str(folder), device="cpu")
    theirs.save(str(tmp_path / "theirs"), create_model_card=False)  # in the newer layout
    gf.load(folder).save(tmp_path / "ours")
    for place in (folder, tmp_path / "theirs", tmp_path / "ours"):
        expected = SentenceTransformer(str(place), device="cpu").encode(MIXED)
        assert largest_gap(gf.load(place).embed(MIXED, long="cut"), expected) < 2e-5
    assert torch.equal(gf.load(tmp_path / "ours").embed(MIXED), gf.load(folder).embed(MIXED))


def test_a_long_text_is_read_whole_unless_a_cut_is_asked_for(tiny, caplog):
    model = gf.load(sentence_model(tiny, {"pooling_mode": "mean"}))
    assert model.embed("Hi").shape == (24,)
    assert not caplog.text
    whole, cut = model.embed(MIXED), model.embed(MIXED, long="cut")
    assert torch.equal(whole, model.embed(MIXED, long="windows"))
    assert sum(not torch.allclose(*pair) for pair in zip(whole, cut, strict=True)) == 2
    assert "2 of 5 texts were cut to the checkpoint's limit of 40" in caplog.text


def test_a_module_that_is_not_implemented_is_refused(tiny):
    folder = sentence_model(tiny, {"pooling_mode": "mean"}, normalize=True)
    (folder / "modules.json").write_text(
        (folder / "modules.json").read_text().replace("models.Normalize", "models.Dense")
    )
    with pytest.raises(gf.GlassformerError, match="Dense"):
        gf.load(folder).embed("Hi")


def test_search_ranks_by_cosine(tiny):
    model = gf.load(tiny.usual("bert"))
    expected = torch.cosine_similarity(model.embed(CORPUS[3])[None], model.embed(CORPUS)).topk(4)
    found = model.search(CORPUS[3], CORPUS, top=4)
    assert [(one.index, one.text) for one in found] == [(index, CORPUS[index]) for index in expected.indices.tolist()]
    assert [one.score for one in found] == pytest.approx(expected.values.tolist(), abs=1e-6)
    assert found[0].index == 3


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("prompts", [{"query": "Ask: ", "document": "Text: "}, {"query": "The cat: "}], ids=str)
def test_search_puts_the_checkpoints_prompts_before_the_query_and_the_texts(tiny, prompts, include_prompt):
    folder = sentence_model(tiny, {"pooling_mode": "mean", "include_prompt": include_prompt})
    edit_json(folder / "config_sentence_transformers.json", prompts=prompts)
    theirs = SentenceTransformer(str(folder), device="cpu")
    texts = [text[:12] for text in CORPUS]  # they would cut a longer one
    expected = theirs.similarity(theirs.encode_query(MIXED[0]), theirs.encode_document(texts))[0]
    found = sorted(gf.load(folder).search(MIXED[0], texts, top=len(texts)), key=lambda one: one.index)
    assert largest_gap([one.score for one in found], expected) < 2e-5


def test_an_early_folder_with_the_model_below_keeps_its_pooling(tiny, tmp_path):
    today = sentence_model(tiny, {"pooling_mode_cls_token": True}, normalize=True, max_seq_length=9)
    inner = shutil.copytree(today, tmp_path / "early" / "0_Transformer")
    (inner / "1_Pooling").rename(inner.parent / "1_Pooling")
    modules = (inner / "modules.json").rename(inner.parent / "modules.json")
    modules.write_text(modules.read_text().replace('"path": ""', '"path": "0_Transformer"'))
    gf.load(inner.parent).save(tmp_path / "saved")
    for place in (inner.parent, inner, tmp_path / "saved"):
        assert torch.equal(gf.load(place).embed(MIXED), gf.load(today).embed(MIXED))


def test_a_sentence_model_may_name_the_head_that_it_no_longer_has(tiny, tmp_path):
    folder = sentence_model(tiny, {"pooling_mode_mean_tokens": True}, family="mpnet")
    edit_json(folder / "config.json", architectures=["MPNetForMaskedLM"])
    gf.load(folder).save(tmp_path)
    for place in (folder, tmp_path):
        expected = SentenceTransformer(str(place), device="cpu").encode(MIXED)
        assert largest_gap(gf.load(place).embed(MIXED, long="cut"), expected) < 2e-5
    (folder / "modules.json").unlink()
    with pytest.raises(gf.GlassformerError, match="lack lm_head"):
        gf.load(folder)


def test_a_reranker_is_not_used_for_what_it_is_not(tiny):
    activation = {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}
    model = gf.load(tiny.build("bert", "ForSequenceClassification", num_labels=1, **activation))
    for use in (model.embed, model.classify):
        with pytest.raises(gf.GlassformerError, match="reranker"):
            use("Hi")


def test_a_search_with_a_model_that_was_not_made_for_it_says_so(tiny, caplog):
    gf.load(sentence_model(tiny, {"pooling_mode": "mean"})).search("Hi", ["Ho"])
    assert not caplog.text
    gf.load(tiny.usual("bert")).search("Hi", ["Ho"])
    assert "not made for search" in caplog.text
