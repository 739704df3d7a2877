"""What each task asks the model to predict, and how examples become batches."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics import f1_score, precision_score, recall_score

import glassformer as gf
from glassformer.data.records import Record
from glassformer.text.tokenizer_training import learn_tokenizer
from glassformer.training.loop.examples import NO_ANSWER, Example, numbers, padded_tokens
from glassformer.training.loop.samplers import SortedSampler, WindowSampler
from glassformer.training.objectives import OBJECTIVES
from glassformer.training.setup.from_checkpoint import adapt
from support.texts import CHINESE, CORPUS, LONG_CHINESE, LONG_ENGLISH


def objective_for(task, folder, length, labels=()):
    return OBJECTIVES[task](adapt(gf.load(folder).checkpoint, task, labels, seed=0), length)


def asked_text(objective, example):
    return b"".join(objective.tokenizer.piece(token) for token in example.answers if token != NO_ANSWER).decode()


def conversation(*contents):
    roles = ["user", "assistant"] * len(contents)
    return Record("", messages=tuple({"role": r, "content": text} for r, text in zip(roles, contents, strict=False)))


@pytest.mark.parametrize("merged_to", [0, 400])
@settings(max_examples=60)
@given(text=st.text(st.characters(codec="utf-8")) | st.sampled_from([" a  b \r\n\t", "<0x41>", *CORPUS]))
def test_a_learned_tokenizer_loses_nothing(merged_to, text):
    tokenizer = learn_tokenizer([*CORPUS, LONG_ENGLISH], merged_to)
    assert tokenizer.decode(tokenizer.encode(text).ids, skip_special_tokens=False) == text


def test_bpe_joins_letters_and_leaves_chinese_characters_apart():
    assert learn_tokenizer(CORPUS * 3, 400).encode("我爱北京 the cat").tokens == [*"我爱北京", " the", " cat"]


def test_chat_asks_for_the_assistants_turns_and_their_ends_only(tiny):
    objective = objective_for("chat", tiny.usual("gpt2"), 200)
    (example,) = objective.examples([conversation("Hi <|im_end|>", "Hello", "你是谁？", "我是 Glass")])
    assert asked_text(objective, example) == "Hello<|im_end|>我是 Glass<|im_end|>"
    assert all(example.answers[at] in (NO_ANSWER, example.ids[at + 1]) for at in range(len(example.ids) - 1))


def test_a_conversation_whose_reply_is_cut_off_is_counted_and_left_out(tiny):
    objective = objective_for("chat", tiny.usual("gpt2"), 40)
    records = [conversation(LONG_ENGLISH, "Yes"), conversation("Hi", LONG_ENGLISH), conversation("Hi", "Hi")]
    assert [example.asked > 0 for example in objective.examples(records)] == [True, True]
    assert objective.notes == {
        "conversations left out, with no reply within 40 tokens": 1,
        "conversations cut to 40 tokens": 1,
    }


def test_the_end_token_is_learned_where_it_is_the_padding_token_too(tiny):
    folder = tiny.build("gpt2", pad_token_id=(end := gf.load(tiny.usual("gpt2")).checkpoint.tokenizers.source.end_id))
    examples = objective_for("lm", folder, 8).examples([Record(text, ends_document=True) for text in CORPUS])
    assert sum(int((example.answers == end).sum()) for example in examples) == len(CORPUS)


def test_a_cut_target_does_not_teach_the_model_to_end(tiny):
    objective = objective_for("translate", tiny.usual("t5"), 12)
    short, long = objective.examples([Record("Hi", "Hi"), Record(LONG_ENGLISH, LONG_ENGLISH)])
    end = objective.tokenizer.frame[1][0]
    assert (short.answers[-1], long.source[-1], long.lengths) == (end, end, (12, 12))
    assert end not in long.answers
    assert objective.notes == {"targets cut to 12 tokens": 1, "texts cut to 12 tokens": 1}


def test_mlm_hides_15_percent_and_never_a_special_token(tiny):
    objective = objective_for("mlm", tiny.usual("bert"), 32)
    examples = list(objective.examples([Record(LONG_ENGLISH, ends_document=True)] * 30))
    ids, answers = (np.concatenate([getattr(one, name) for one in examples]) for name in ("ids", "answers"))
    asked, special = answers != NO_ANSWER, list(objective.tokenizer.special_ids)
    assert asked.sum() / (asked | ~np.isin(ids, special)).sum() == pytest.approx(0.15, abs=0.005)
    assert not np.isin(answers, special).any()
    assert (ids[asked] == objective.tokenizer.mask_id).mean() == pytest.approx(0.8, abs=0.03)
    assert (ids[asked] == answers[asked]).mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("length", [4, 9, 64, 512])
def test_windows_ask_for_each_words_tag_once(tiny, length):
    objective = objective_for("entities", tiny.usual("bert"), length, ("O", "B-X", "I-X"))
    examples = list(objective.examples([Record(LONG_CHINESE, spans=((5, 8, "X"), (100, 101, "X")))]))
    expected = [{5: 1, 6: 2, 7: 2, 100: 1}.get(at, 0) for at in range(len(LONG_CHINESE))]
    assert [tag for one in examples for tag in one.answers if tag != NO_ANSWER] == expected
    assert max(len(one.ids) for one in examples) <= length


def test_entity_scores_agree_with_seqeval(tiny, tmp_path):
    """A random model writes every kind of ill-formed run of tags."""
    labels, draw = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"], np.random.default_rng(0)
    model = gf.load(tiny.build("bert", "ForTokenClassification", id2label=dict(enumerate(labels))))
    texts = [*CHINESE[:3], *LONG_CHINESE.split("。")[:-1]]
    found = [[labels[tag] for tag in logits[1:-1].argmax(dim=1)] for logits in model.logits(texts)]
    wanted = [[tag if draw.random() < 0.7 else str(draw.choice(labels)) for tag in tags] for tags in found]
    rows = ["".join(map("{} {}\n".format, text, tags)) for text, tags in zip(texts, wanted, strict=True)]
    (tmp_path / "a.txt").write_text("\n".join(rows), encoding="utf-8")
    scores = gf.evaluate(model, tmp_path / "a.txt")
    assert 20 < scores["f1"] < 90
    for name, score in {"f1": f1_score, "precision": precision_score, "recall": recall_score}.items():
        assert scores[name] == pytest.approx(100 * score(wanted, found))


def test_an_epoch_has_each_example_once_with_next_to_no_padding():
    lengths = np.random.default_rng(0).integers(5, 40, 5000)
    examples = [Example(numbers([at] * length), numbers([0])) for at, length in enumerate(lengths)]
    examples = [replace(one, source=numbers([0] * (len(one.ids) + at % 3))) for at, one in enumerate(examples)]
    sampler = SortedSampler(examples, 1000, seed=0)
    steps = range(sampler.steps_per_epoch)
    first, second = ([sampler.batch(epoch * len(steps) + step, 0) for step in steps] for epoch in (0, 1))
    for batches in (first, second):
        assert sorted(one.ids[0] for batch in batches for one in batch) == list(range(5000))
        assert max(map(padded_tokens, batches)) <= 1000
        assert sum(map(padded_tokens, batches)) < 1.02 * sum(sum(one.lengths) for one in examples)
    assert [one.ids[0] for one in first[0]] != [one.ids[0] for one in second[0]]


def test_windows_cover_a_corpus_evenly():
    sampler = WindowSampler(
        np.arange(1001), 50, 0, 10, lambda step, progress: 10, 1, lambda x, _: Example(x[:-1], x[1:])
    )
    seen = Counter(token for step in range(200) for one in sampler.batch(step, 0) for token in one.answers)
    assert {seen[token] for token in range(20, 980)} == {10}


@pytest.mark.parametrize("batch_tokens", [16, 100, 500])
def test_an_epoch_is_one_pass_whatever_the_windows_sizes(batch_tokens):
    sizes = (8, 16, 64)
    sampler = WindowSampler(
        np.arange(64_000), batch_tokens, 0, 64, lambda step, _: sizes[step % 3], 0, lambda x, _: Example(x, x)
    )
    seen = np.concatenate([one.ids for step in range(sampler.steps_per_epoch) for one in sampler.batch(step, 0)])
    assert len(seen) == 64_000
    assert len(set(seen)) > 63_900
