"""`attribute`: each word's Shapley value in the answer's log-odds."""

import math
from itertools import combinations

import pytest
import torch

import glassformer as gf
from support.data_files import delimited
from support.reviews import reviews


def log_odds(logits, answer):
    """Of one answer for each row, all together."""
    probability = logits.double().softmax(dim=1)[range(len(answer)), answer].prod()
    return math.log(probability / (1 - probability))


def shapley(words, worth):
    def share(size):
        return 1 / (len(words) * math.comb(len(words) - 1, size))

    return {
        word: sum(
            share(size) * (worth({*others, word}) - worth({*others}))
            for size in range(len(words))
            for others in combinations(set(words) - {word}, size)
        )
        for word in words
    }


@pytest.mark.parametrize(
    ("family", "head", "text", "words"),
    [
        ("bert", "ForSequenceClassification", "我把苹果放在桌子", ["我", "把", "苹果", "放在", "桌子"]),
        ("bert", None, "苹果[MASK][MASK]桌子", ["苹果", "桌子"]),
        ("llama", None, "The cat sat on", ["The", "cat", "sat", "on"]),
        ("t5", None, "I love cats", ["I", "love", "cats"]),
    ],
)
def test_values_are_shapleys_over_whole_words(tiny, family, head, text, words):
    model = gf.load(tiny.build(family, head, generation={"max_new_tokens": 3} if family == "t5" else None))
    tokens, trace = model.tokenize(text), model.trace(text)
    written = trace.tokens["decoder"].ids[1:] if family == "t5" else None

    def answer_logits(present):
        gone = [range(text.index(word), text.index(word) + len(word)) for word in set(words) - present]
        kept = [
            token
            for token, (start, end) in zip(tokens.ids, tokens.offsets, strict=True)
            if not text[start:end].strip() or not any(end - 1 in span for span in gone)
        ]
        inputs = [kept, [0, *written]] if written else [kept]
        logits = model.network(*(torch.tensor([ids]) for ids in inputs))[0].detach()
        blanks = [at for at, token in enumerate(kept) if token == model.checkpoint.tokenizers.source.mask_id]
        return logits[-1:] if family == "llama" else logits[blanks] if blanks else logits

    answer = answer_logits(set(words)).argmax(dim=1).tolist()
    answer = [*written, answer[-1]] if written else answer
    found = model.attribute(text)
    expected = shapley(words, lambda present: log_odds(answer_logits(present), answer))
    assert {one.text: one.value for one in found} == pytest.approx(expected, abs=1e-3)
    assert [text[one.start : one.end] for one in found] == sorted(words, key=lambda word: -expected[word])


def test_sampled_values_add_up_and_repeat(tiny):
    model = gf.load(tiny.build("bert", "ForSequenceClassification", num_labels=1))
    text = "The cat sat on the mat, and 我把苹果放在桌子上。"
    found, nothing = model.attribute(text), gf.Tokens([model.tokenize(text).ids[at] for at in (0, -1)])
    assert sum(one.value for one in found) == pytest.approx(float(model.logits(text) - model.logits(nothing)), abs=1e-4)
    assert model.attribute([text, "cat"])[0] == found


@pytest.mark.parametrize("head", ["ForTokenClassification", "Model", "ForMaskedLM"])
def test_with_no_one_answer_it_names_the_other_way(tiny, head):
    with pytest.raises(gf.GlassformerError, match="word_effects"):
        gf.load(tiny.build("bert", head)).attribute("The cat")


@pytest.mark.parametrize(("undecided", "least"), [(0, 0), (0.3, 1)], ids=["two labels", "a third for neither"])
def test_the_top_word_lies_in_the_deciding_phrase(tmp_path, undecided, least):
    """With two labels, a model may give one whenever it sees nothing of the other. Its phrases then hardly count."""
    rows = [(text, label) for text, label, _ in reviews(600, 0, undecided)]
    (file := tmp_path / "reviews.csv").write_text(delimited(rows), encoding="utf-8")
    model = gf.train("classify", file, tmp_path / "m", steps=150, spec={"width": 64, "layers": 2}, progress=False)
    tops = [(model.attribute(text)[0], phrase) for text, _, phrase in reviews(100, seed=1)]
    values = [top.value for top, phrase in tops if top.start in phrase and top.end - 1 in phrase]
    print(f"\nThe top word lies in the phrase in {len(values)} of 100, and has over 1 in {sum(x > 1 for x in values)}.")
    assert sum(value > least for value in values) >= 90
    assert model.attribute("说实话，空调太吵了，就这样。")[0].text == "太吵"


@pytest.mark.real
@pytest.mark.small
def test_two_words_that_back_each_other_up_both_count():
    model = gf.load("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    first, second, *_ = model.attribute("A lovely garden and a delightful host.")
    assert {first.text, second.text} == {"lovely", "delightful"}
    assert second.value > 1.5
