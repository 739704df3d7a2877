import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import glassformer as gf
from glassformer import GlassformerError
from glassformer.tasks import windows
from glassformer.tasks.inputs import Split, split_texts
from glassformer.tasks.windows import cut, slide
from support.compare import largest_gap

LETTERS = " ".join("abcdefghijklmnopqrstuvwxyz0123456789")  # a token each


@pytest.fixture(scope="module")
def short(tiny):
    """Models that take 16 tokens of a text, and two around them."""
    return lambda head, **more: gf.load(tiny.build("bert", head, max_position_embeddings=18, **more))


def numbered(*parts):
    count = parts[-1].stop + 1
    return Split("", list(range(count)), [(0, 0)] * count, parts=parts)


@given(st.integers(1, 6), st.integers(1, 200), st.integers(16, 64))
def test_windows_fit_and_answer_for_each_token_once(question, passage, size):
    split = numbered(range(1, 1 + question), range(2 + question, 2 + question + passage))
    text = slide(split, size, split.parts[1])
    assert all(len(one.ids) <= size and one.ids[: question + 2] == split.ids[: question + 2] for one in text.windows)
    assert text.stitched([one.ids for one in text.windows]).tolist() == split.ids


def test_of_a_pair_the_longer_text_is_cut_first():
    assert cut(numbered(range(1, 3), range(4, 20)), 10).ids == [0, 1, 2, 3, 4, 5, 6, 7, 8, 20]
    assert cut(numbered(range(1, 21), range(22, 32)), 9).ids == [0, 1, 2, 3, 21, 22, 23, 24, 32]


@pytest.mark.parametrize(
    ("method", "head"),
    [("classify", "ForSequenceClassification"), ("entities", "ForTokenClassification"), ("embed", "Model")],
)
def test_a_long_text_is_refused_with_the_choices_or_cut_with_a_warning(short, method, head, caplog):
    ask = getattr(short(head), method)
    with pytest.raises(GlassformerError, match=r"38 tokens, and this model takes 18.*--long windows.*--long cut"):
        ask(LETTERS)
    assert str(ask(LETTERS, long="cut")) == str(ask(LETTERS[:31])) == str(ask(LETTERS[:31], long="windows"))
    assert "1 of 1 texts were cut" in caplog.text
    with pytest.raises(GlassformerError, match="long must be"):
        ask("a", long="truncate")


def test_windows_are_averaged_by_the_tokens_that_they_answer_for(short):
    model, letters = short("ForSequenceClassification"), LETTERS.split()
    pieces, weights = [" ".join(letters[at : at + 16]) for at in (0, 12, 20)], torch.tensor([15.0, 12, 11]) / 38
    expected = (weights @ torch.cat(model.logits(pieces))).softmax(dim=0)
    assert [one.score for one in model.classify(LETTERS, long="windows")] == pytest.approx(
        sorted(expected.tolist(), reverse=True), abs=1e-6
    )
    assert largest_gap(model.embed(LETTERS, long="windows"), weights @ model.embed(pieces)) < 1e-6


def test_entities_in_windows_count_in_the_whole_text(short):
    model = short("ForTokenClassification", id2label={0: "S-A", 1: "S-B", 2: "S-C"})
    found, last = model.entities(LETTERS, long="windows"), model.entities(LETTERS[40:])
    assert [(one.text, one.start) for one in found] == [(letter, 2 * at) for at, letter in enumerate(LETTERS.split())]
    assert [(one.label, one.score) for one in found[-10:]] == [(one.label, one.score) for one in last[-10:]]


def test_an_answer_may_lie_in_any_window(short):
    model = short("ForQuestionAnswering")
    found = model.answer("a", LETTERS, top=10_000)
    assert len(found) == 36 * 37 // 2
    assert all(LETTERS[one.start : one.end] == one.text for one in found)
    with pytest.raises(GlassformerError, match="must be in every window"):
        model.answer(LETTERS, LETTERS)


@pytest.mark.parametrize(
    ("head", "ask"),
    [
        ("Model", lambda model, texts: model.embed(texts, long="windows").tolist()),
        ("Model", lambda model, texts: model.search("a", [text[:29] for text in texts * 2], top=20)),
        ("ForSequenceClassification", lambda model, texts: model.classify(texts, long="windows")),
        ("ForTokenClassification", lambda model, texts: model.entities(texts, long="windows")),
        ("ForQuestionAnswering", lambda model, texts: model.answer("a", texts)),
    ],
)
def test_many_texts_are_split_a_batch_at_a_time_with_the_same_results(short, head, ask, monkeypatch):
    model, texts, sizes = short(head), [LETTERS[start:] for start in range(0, 20, 2)], []
    at_once = ask(model, texts)

    def counted(checkpoint, batch, **options):
        sizes.append(sum(len(str(text)) for text in batch))
        return split_texts(checkpoint, batch, **options)

    monkeypatch.setattr(windows, "BATCH_TOKENS", 150)
    monkeypatch.setattr(windows, "split_texts", counted)
    assert ask(model, texts) == at_once
    assert 100 < max(sizes) <= 150


def test_notices_and_refusals_count_through_all_batches_before_any_work(short, monkeypatch, caplog):
    checkpoint = short("Model").checkpoint
    monkeypatch.setattr(windows, "BATCH_TOKENS", 100)
    assert len(list(windows.windowed_batches(checkpoint, [LETTERS, "a"] * 3, "cut"))) == 3
    assert [message[:21] for message in caplog.messages] == ["3 of 6 texts were cut"]
    for last, fault in ((" ", "is empty"), (LETTERS, "is too long")):
        with pytest.raises(GlassformerError, match=f"at index 9 .* {fault}"):
            windows.windowed_batches(checkpoint, [LETTERS[:25]] * 9 + [last], "refuse")


def test_a_search_reads_the_end_of_a_long_text(short):
    ending = LETTERS[-31:]  # the last window
    found = short("Model").search(ending, [LETTERS[:31], LETTERS], top=1)
    assert (found[0].index, found[0].score) == (1, pytest.approx(1, abs=1e-5))
    judge = short("ForSequenceClassification", num_labels=1)
    whole = judge.checkpoint, judge.engine(), [gf.Pair("a", LETTERS)], "windows"
    ((text, _),) = windows.window_logits(*whole)
    pieces = [LETTERS[one.offsets[3][0] - 2 : one.offsets[-2][1] - 2] for one in text.windows]
    assert (len(pieces) > 2, judge.search("a", [LETTERS])[0].score) == (True, judge.search("a", pieces)[0].score)
