"""Real checkpoints against `transformers`. `make test-full` downloads them and runs this."""

import json
import shutil
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
import transformers as tf
from huggingface_hub import snapshot_download
from sentence_transformers import CrossEncoder, SentenceTransformer

import glassformer as gf
from glassformer.checkpoints.tokenizer_files import read_tokenizers
from support.browser import Visit, chromium, serving
from support.compare import (
    gap_but_for_near_ties,
    gradient_gaps,
    largest_gap,
    measure_gaps,
    oracle_text,
    pair_gap,
    run_oracle,
    score_gap,
)
from support.consistency import assert_consistent
from support.texts import AWKWARD, CHINESE, CORPUS, ENGLISH, LONG_CHINESE, LONG_ENGLISH, MIXED
from support.tiny import Oracle

pytestmark = pytest.mark.real

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
CHINESE_BERT, XLMR = "google-bert/bert-base-chinese", "FacebookAI/xlm-roberta-base"
SENTIMENT, NER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "dslim/bert-base-NER"
T5, FLAN, BART = "google-t5/t5-small", "google/flan-t5-small", "facebook/bart-large-cnn"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
RERANKER, SQUAD = "cross-encoder/ms-marco-MiniLM-L6-v2", "distilbert/distilbert-base-cased-distilled-squad"
MNLI = "facebook/bart-large-mnli"
SMALL = (GPT2, SENTIMENT, T5, RERANKER)


def cases(*names):
    return [pytest.param(name, marks=[pytest.mark.small] * (name in SMALL)) for name in names]


@pytest.fixture(
    scope="module",
    params=cases(GPT2, SMOL, CHINESE_BERT, XLMR, "FacebookAI/roberta-base", SENTIMENT, NER, T5, FLAN, BART),
)
def pair(request):
    return gf.load(request.param, device="cpu"), Oracle.open(request.param)


def test_ids_logits_and_attention_match(pair):
    model, oracle = pair
    for text in CORPUS + AWKWARD:
        assert model.tokenize(text).ids == oracle.tokenizer(text).input_ids
    texts = [*MIXED, LONG_ENGLISH + LONG_CHINESE[:60]]
    longest = max(len(tokens.ids) for tokens in model.tokenize(texts))
    gaps = measure_gaps(model, oracle, texts)
    print(f"\n{model.name}: up to {longest} tokens, logits {gaps['logits']:.1e}, weights {gaps['weights']:.1e}")
    assert longest > 250
    if model.name == GPT2 and gaps["logits"] >= 1e-3:
        # Its logits pass 200, so on some CPUs two fp32 programs round this far apart. Then fp64 is the yardstick.
        gaps = measure_gaps(model, replace(oracle, model=deepcopy(oracle.model).double()), texts)
        print(f"From fp64: {gaps['logits']:.1e}")
    assert gaps["logits"] < 1e-3
    assert gaps["weights"] < 1e-4


def test_on_repeated_text_gpt2_is_as_near_to_exact_as_transformers_is():
    """Here fp32 rounding alone moves GPT-2's logits by more than 1e-3, so fp64 is the yardstick."""
    text = " ".join(f"{ENGLISH[n * 5 % 6]} Line {n}." for n in range(18))
    model, oracle = gf.load(GPT2), Oracle.open(GPT2)
    theirs = run_oracle(oracle, text, None).logits[0]
    oracle.model.double()
    exact = run_oracle(oracle, text, None).logits[0]
    gaps = [largest_gap(x, exact) for x in (theirs, model.logits(text), model.trace(text, keep="logits")["logits"])]
    print("\nGPT-2 on repeated text, from fp64: transformers {:.1e}, fast {:.1e}, reference {:.1e}".format(*gaps))
    assert max(gaps[1:]) < 2 * gaps[0]


def test_a_trace_is_consistent(pair):
    model, _ = pair
    assert_consistent(model, CHINESE[0] + ENGLISH[0], "It is." if model.kind == "encoder-decoder" else None, 1e-3)


def test_transformers_loads_what_we_save(pair, tmp_path):
    model, oracle = pair
    model.save(tmp_path)
    before, after = (run_oracle(one, ENGLISH[2], "It is.").logits for one in (oracle, Oracle.open(tmp_path)))
    shutil.rmtree(tmp_path)  # up to 1.6 GB
    assert largest_gap(before, after) < 1e-4


@pytest.mark.parametrize("name", cases(GPT2, SMOL, T5, FLAN, BART))
def test_greedy_and_beam_text_match(name):
    model, oracle = gf.load(name, device="cpu"), Oracle.open(name)
    texts = [*MIXED, "translate English to German: I love Beijing."]
    for beams in (1, 4):
        expected = [oracle_text(oracle, text, max_new_tokens=20, num_beams=beams) for text in texts]
        assert model.generate(texts, max_tokens=20, beams=beams) == expected
        assert [model.generate(text, max_tokens=20, beams=beams) for text in texts] == expected


@pytest.mark.parametrize("name", cases(GPT2, SMOL, T5))
def test_scores_match(name):
    model, oracle = gf.load(name, device="cpu"), Oracle.open(name)
    gap = max(score_gap(model, oracle, text, more) for text in MIXED for more in (" And so it was.", "。我爱北京"))
    print(f"\n{name}: scores {gap:.1e}")
    assert gap < 1e-3


@pytest.mark.parametrize("engine", ["auto", "readable"])
@pytest.mark.parametrize("name", cases(GPT2, SMOL, CHINESE_BERT))
def test_gradients_match(name, engine):
    model, oracle = gf.load(name, device="cpu", engine=engine), Oracle.open(name)
    gap = max(
        max(gradient_gaps(model, oracle, text, lambda x: x[-1].log_softmax(dim=0)[500]).values()) for text in MIXED
    )
    print(f"\n{name}, {engine}: gradients {gap:.1e}")
    assert gap < 1e-3


def test_bart_summarises_by_its_own_settings():
    assert gf.load(BART).generate(LONG_ENGLISH) == oracle_text(Oracle.open(BART), LONG_ENGLISH)


def test_chat_matches_over_several_turns():
    model, oracle, messages = gf.load(SMOL), Oracle.open(SMOL), []
    for question in ("My name is Li Ming. What is 2 + 2?", "What is my name?", "请用中文说：你好"):
        messages.append({"role": "user", "content": question})
        inputs = oracle.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        new = oracle.model.generate(**inputs, max_new_tokens=30)[0, inputs["input_ids"].shape[1] :]
        reply = model.chat(messages, max_tokens=30)
        assert reply == oracle.tokenizer.decode(new, skip_special_tokens=True).replace("\ufffd", "")
        messages.append({"role": "assistant", "content": reply})


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "all-mpnet-base-v2", "paraphrase-multilingual-MiniLM-L12-v2"])
def test_embeddings_match_sentence_transformers(name):
    name, texts = f"sentence-transformers/{name}", [*MIXED, *AWKWARD, LONG_CHINESE * 3]
    texts = [text.replace("<pad>", "") for text in texts]  # MPNet gives it no position, and we do
    gap = largest_gap(gf.load(name).embed(texts, long="cut"), SentenceTransformer(name, device="cpu").encode(texts))
    print(f"\n{name}: embeddings {gap:.1e}")
    assert gap < 1e-5


@pytest.mark.parametrize(
    ("name", "kind", "files"),
    [
        (GPT2, "GPT2Tokenizer", ["vocab.json", "merges.txt"]),
        (SMOL, "GPT2Tokenizer", ["vocab.json", "merges.txt", "special_tokens_map.json"]),
        (CHINESE_BERT, "BertTokenizer", ["vocab.txt"]),
        (XLMR, "XLMRobertaTokenizer", ["sentencepiece.bpe.model"]),
        (T5, "T5Tokenizer", ["spiece.model"]),
    ],
)
def test_the_older_vocabulary_files_give_the_same_ids(name, kind, files, tmp_path):
    snapshot_download(name, allow_patterns=[*files, "tokenizer_config.json"], local_dir=tmp_path)
    ours, theirs = read_tokenizers(tmp_path, kind, lower_case=False).source, getattr(tf, kind).from_pretrained(tmp_path)
    assert [ours.ids(text) for text in CORPUS + AWKWARD] == theirs(CORPUS + AWKWARD).input_ids


@pytest.mark.small
def test_gpt2_after_the_cat_sat_on():
    found = gf.load(GPT2).predict("The cat sat on", top=2)
    assert [(one.token, round(one.probability, 3)) for one in found] == [(" the", 0.454), (" a", 0.110)]


def attention_between(model, text, word, other):
    """[layers, heads]: the weight from a one-character word to one of two."""
    weights = torch.stack(list(model.trace(text, keep="*.weights").values()))
    start = text.index(other) + 1
    return weights[:, :, text.index(word) + 1, start : start + 2].sum(dim=-1)


def test_the_figures_of_the_course_on_chinese_bert():
    model, round_apple, four_legs = gf.load(CHINESE_BERT), CHINESE[0], "我把苹果放在桌子上，它有四条腿"
    figures = [
        attention_between(model, round_apple, "它", "苹果")[4, 3],
        attention_between(model, round_apple, "它", "苹果").mean(),
        attention_between(model, round_apple, "它", "桌子").mean(),
        attention_between(model, four_legs, "它", "苹果")[4, 3],
        attention_between(model, four_legs, "它", "桌子")[4, 3],
        attention_between(model, CHINESE[1], "他", "小明")[3, 8],
    ]
    assert [round(float(figure), 3) for figure in figures] == [0.747, 0.064, 0.029, 0.628, 0.001, 0.798]
    best = model.fill("床前明月[MASK]，疑是地上霜。")[0][0]
    assert (best.token, round(best.probability, 3)) == ("下", 0.257)


@pytest.mark.parametrize(("text", "word", "head"), [(CHINESE[0], "它", (4, 3)), (CHINESE[1], "他", (3, 8))])
def test_explain_finds_the_head_that_resolves_a_pronoun(run, text, word, head):
    found = json.loads(run("explain", text, "-m", CHINESE_BERT, "--word", word, "--json").out)
    assert (found["heads"][0]["layer"], found["heads"][0]["head"]) == head


def test_the_page_finds_that_head_live_and_in_a_small_file(tmp_path):
    model = gf.load(CHINESE_BERT)
    gf.draw(model.trace(CHINESE[0]), page := tmp_path / "page.html")
    assert page.stat().st_size < 5e6
    with chromium() as browser, serving({"bert": model}) as address:
        for link in (address, page.as_uri()):
            with Visit(browser, link, view="heads", layer=0, head=0, query=[1, 2]) as visit:
                visit.click("#query >> text=它")
                visit.click("#key >> text=苹果")
                assert visit.texts("#rank-0 > :is(.name, .number)") == ["Layer 4, head 3", "0.75"]
                visit.click("#rank-0")
                assert visit.texts("#product") == ["54.21"]


@pytest.mark.small
def test_the_page_spells_chinese_that_a_model_reads_in_bytes():
    with (
        chromium() as browser,
        serving({"gpt2": gf.load(GPT2)}) as address,
        Visit(browser, address, text="苹果") as visit,
    ):
        assert visit.texts("#query .word") == ["苹果"]
        assert visit.texts(".row-names span")[:3] == ["苹 1/3", "苹 2/3", "苹 3/3"]


@pytest.mark.small
def test_in_a_decoder_a_word_cannot_see_what_follows():
    trace = gf.load(GPT2).trace(CHINESE[0], keep="*.weights")
    last = max(at for at, label in enumerate(trace.labels["decoder"]) if "它" in label)
    assert all(not weights[:, last, last + 1 :].any() for weights in trace.values())


@pytest.mark.small
def test_everyday_answers():
    assert gf.load(T5).generate("translate English to German: I love Beijing.") == "Ich liebe Peking."
    labels = gf.load(SENTIMENT).classify(["A wonderful film.", "A dull film."])
    assert [ranked[0].label for ranked in labels] == ["POSITIVE", "NEGATIVE"]


def test_entities_and_blanks():
    found = gf.load(NER).entities("Wolfgang Schäuble met Xiaoming Li in New York.")
    assert [(one.text, one.label) for one in found] == [
        ("Wolfgang Schäuble", "PER"),
        ("Xiaoming Li", "PER"),
        ("New York", "LOC"),
    ]
    for name in (XLMR, "FacebookAI/roberta-base"):
        assert gf.load(name).fill("The capital of France is [MASK].")[0][0].token == " Paris"


def test_granite_matches_and_chats():
    model, oracle = gf.load(GRANITE, device="cpu"), Oracle.open(GRANITE)
    for text in CORPUS + AWKWARD:
        assert model.tokenize(text).ids == oracle.tokenizer(text).input_ids
    texts, gap, ties, choices = [*MIXED, LONG_ENGLISH + LONG_CHINESE[:60]], 0.0, 0, 0
    for text, in_batch in zip(texts, model.logits(texts), strict=True):
        ids, engine = model.tokenize(text).ids, model.engine()
        handles = engine.start([()])
        pieces = [torch.from_numpy(engine.step(handles, [ids[at : at + 7]], each=True)) for at in range(0, len(ids), 7)]
        assert torch.equal(in_batch, model.logits(text)) and torch.equal(in_batch, torch.cat(pieces))
        choices += len(ids) * len(model.plan.mixtures)
        for ours in (in_batch, model.trace(text, keep="logits")["logits"]):
            own_gap, own_ties = gap_but_for_near_ties(ours, oracle, text)
            gap, ties = max(gap, own_gap), ties + own_ties
    print(f"\n{GRANITE}: logits {gap:.1e}; {ties} of {2 * choices} choices of experts were near-ties taken otherwise")
    assert gap < 1e-3

    expected = [oracle_text(oracle, text, max_new_tokens=20) for text in MIXED]
    assert model.generate(MIXED, max_tokens=20) == expected
    assert gf.load(GRANITE, engine="readable").generate(MIXED, max_tokens=20) == expected
    messages = [{"role": "user", "content": "What is the capital of France? 用中文回答。"}]
    prompt = oracle.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert model.chat(messages) == oracle_text(oracle, prompt, max_new_tokens=40)
    assert "巴黎" in gf.load(GRANITE, precision="int8").chat(messages)


@pytest.mark.parametrize("name", cases(RERANKER, SQUAD, MNLI))
def test_pairs_match(name):
    pairs = [gf.Pair(ENGLISH[0], ENGLISH[1]), gf.Pair("Who wrote it?", LONG_ENGLISH), gf.Pair(CHINESE[0], "it")]
    gap = pair_gap(gf.load(name), Oracle.open(name), pairs)
    print(f"\n{name}: logits {gap:.1e}")
    assert gap < 1e-3


def test_a_reranker_an_answer_and_labels_of_ones_own():
    texts = [*ENGLISH, LONG_ENGLISH * 3]
    found = gf.load(RERANKER).search("a cat", texts, top=len(texts))
    theirs = CrossEncoder(RERANKER).predict([("a cat", one.text) for one in found])
    assert largest_gap([one.score for one in found], theirs) < 1e-3
    passage = LONG_ENGLISH * 4 + " Ada Lovelace was born in London in 1815. " + LONG_ENGLISH
    assert gf.load(SQUAD).answer("Where was Ada born?", passage)[0].text == "London"
    text, labels = "The team won the final in extra time.", ["cooking", "sport", "politics"]
    theirs = tf.pipeline("zero-shot-classification", MNLI)(text, labels)
    ours = gf.load(MNLI).classify(text, labels=labels)
    assert [one.label for one in ours] == theirs["labels"]
    assert largest_gap([one.score for one in ours], theirs["scores"]) < 1e-3
    assert gf.load(FLAN).classify(text, labels=labels)[0].label == "sport"
