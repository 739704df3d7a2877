"""Conversations, preferences and queries in the layouts of other training tools: what is read, and what is learned."""

import json
from itertools import groupby
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses

import glassformer as gf
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.data.records import Record
from glassformer.nn.taps import NO_TAPS
from glassformer.training.loop.examples import NO_ANSWER, Batch
from glassformer.training.loop.update import SummedLoss
from glassformer.training.objectives import Chat, Embed
from support.data_files import delimited, json_lines
from support.texts import ENGLISH
from support.training_files import write_file

FILES = Path(__file__).with_name("misread")
QUICK = {"progress": False, "precision": "fp32", "device": "cpu"}
TOOL = {"name": "stock", "parameters": {"type": "object", "properties": {"item": {"type": "string"}}}}
CALL = json.dumps({"name": "stock", "arguments": {"item": "ink"}})


def user(content, **keys):
    return {"role": "user", "content": content, **keys}


def assistant(content, **keys):
    return {"role": "assistant", "content": content, **keys}


@pytest.fixture(scope="module")
def chatter(tmp_path_factory):
    """With ChatML, and a token for each character or byte."""
    folder = tmp_path_factory.mktemp("chatter")
    file = write_file("chat", folder, records=30)
    options = {"steps": 3, "spec": {"width": 16, "layers": 1, "context": 2048}, "tokenizer": "characters"}
    return gf.train("chat", file, folder / "model", **options, **QUICK)


def learned(model, records):
    """Each stretch of text at which the loss is taken, and all the text that is read."""

    def spelled(ids):
        return b"".join(map(model.checkpoint.tokenizers.source.piece, ids)).decode().replace("<|im_end|>", "$")

    (example,) = Chat(model.checkpoint, 2048).examples(records)
    stretches = groupby(example.answers.tolist(), key=lambda answer: answer != NO_ANSWER)
    return [spelled(ids) for is_asked, ids in stretches if is_asked], spelled(example.ids.tolist())


def test_words_and_calls_in_a_row_are_one_reply(chatter):
    dataset = read_dataset("chat", FILES / "calls-in-a-row.jsonl", Layout())
    assert (dataset.count, dataset.losses()) == (12, [])
    calls = [
        f'<tool_call>\n{{"name": "stock", "arguments": {{"item": "{x}"}}}}\n</tool_call>' for x in ("铅笔", "橡皮")
    ]
    assert learned(chatter, dataset.records[:1])[0] == [
        "\n".join(["我查一下。", *calls]) + "$",
        "铅笔有7件，橡皮有9件。$",
    ]


def test_train_and_evaluate_take_an_encoding(chatter, run, tmp_path):
    row = json.dumps({"messages": [user("Привет"), assistant("Да")]}, ensure_ascii=False)
    (file := tmp_path / "a.jsonl").write_bytes(row.encode("koi8-r"))
    assert "assistant: Да" in run("train", "chat", file, "--dry-run", "--encoding", "koi8-r").err
    found = json.loads(run("evaluate", file, "-m", chatter.checkpoint.folder, "--encoding", "koi8-r", "--json").out)
    file.write_text(row, encoding="utf-8")
    assert found == pytest.approx(gf.evaluate(chatter, file))


def test_entries_of_one_speaker_are_joined_and_results_are_not(read):
    results = [{"role": role, "content": "7"} for role in ("function", "ipython")]
    entries = [user("Hi"), user("Ink?"), assistant("Let me"), assistant(" look"), assistant("now"), *results]
    (record,) = read("chat", "a.jsonl", json_lines([{"messages": [*entries, assistant("Seven")]}])).records
    assert [turn["content"] for turn in record.messages] == ["Hi\nInk?", "Let me look\nnow", "7", "7", "Seven"]


def test_a_turn_with_no_loss_is_read_and_not_learned(chatter):
    dataset = read_dataset("chat", FILES / "unlearned-turns.jsonl", Layout())
    assert (dataset.count, dataset.losses()) == (6, [])
    asked, text = learned(chatter, dataset.records[:1])
    assert asked == ["等于7。$"]
    assert "等于一百。$" in text


@pytest.mark.parametrize(
    ("key", "no", "yes"),
    [
        ("loss", False, True),
        ("loss", "False", None),
        ("loss_scale", 0, 1),
        ("weight", 0, 1),
        ("Weight", "0.0", "1"),
        ("train", False, True),
        ("training", False, True),
        ("loss_weight", 0.0, 1.0),
        ("step_loss_mask", 0, 1),
        ("masked", True, False),
    ],
)
def test_each_spelling_of_an_unlearned_turn(chatter, read, key, no, yes):
    turns = [user("Sum?", **{key: no}), assistant("Wrong", **{key: no}), user("No"), assistant("Right", **{key: yes})]
    dataset = read("chat", "a.jsonl", json_lines([{"messages": turns}]))
    asked, text = learned(chatter, dataset.records)
    assert (asked, "Wrong$" in text, dataset.losses()) == (["Right$"], True, [])


DETAILS = [{"begin_offset": 0, "end_offset": 3, "train": False}, {"begin_offset": 4, "end_offset": 8, "train": True}]
PARTS = [{"type": "text", "text": "Hm. ", "train": False}, {"type": "text", "text": "Seven"}]
V1_CALL = assistant([{"type": "tool_call", "value": CALL}], loss_weight=0.0)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"messages": [user("?"), assistant("<think>\n\n</think>\n\n", loss=False), assistant("7")]}, ["\n\n7$"]),
        ({"messages": [user("?"), assistant("Hm. Seven. Bye", train_detail=DETAILS)]}, [" Seven", "$"]),
        ({"messages": [user("?"), assistant(PARTS)]}, [" Seven$"]),
        ({"messages": [user("?"), assistant("Look"), {"role": "tool_call", "content": CALL, "loss": False}]}, ["Look"]),
        ({"messages": [user("?"), V1_CALL, {"role": "tool", "content": "7"}, assistant("7")]}, ["7$"]),
        ({"conversation": [{"input": "?", "output": "6", "output_with_loss": False}, ["?", "7"]]}, ["7$"]),
        ({"prompt": [user("?"), assistant("6"), user("No")], "completion": [assistant("7")]}, ["7$"]),
    ],
)
def test_only_the_marked_parts_are_learned(chatter, read, row, expected):
    assert learned(chatter, read("chat", "a.jsonl", json_lines([row])).records)[0] == expected


def test_a_weight_scales_its_turns_loss(chatter, read):
    def loss(first, second):
        turns = [user("?"), assistant("Six", weight=first), user("No"), assistant("Seven", loss_scale=second)]
        records = read(
            "chat", "a.jsonl", json_lines([{"messages": turns}, {"messages": turns[:1] + turns[3:]}])
        ).records
        batch = Batch.of([*Chat(chatter.checkpoint, 200).examples(records)], "cpu")
        return SummedLoss(chatter.network, 0.0, readable=True)(batch).item()

    later = loss(0, 1)
    assert loss(0.5, 2) == pytest.approx(0.5 * (loss(1, 1) - later) + 2 * later)


def test_replies_that_are_unwanted_or_unclear_are_skipped(read):
    replies = [assistant("Yes"), assistant("No"), assistant("No", loss=False), assistant("No", mask=1)]
    replies.append(assistant("No", weight="high"))
    rows = [{"messages": [user("?"), reply], "label": at != 1} for at, reply in enumerate(replies)]
    dataset = read("chat", "a.jsonl", json_lines(rows))
    assert [one.messages[1] for one in dataset.records] == [assistant("Yes")]
    assert [*dataset.skipped.values()] == [[f"line {number}"] for number in range(2, 6)]
    unpaired = read("chat", "a.csv", "prompt,completion,label\nSum?,Seven,True\nSum?,Six,False\n")
    assert [one.messages[1] for one in unpaired.records] == [assistant("Seven")]


@pytest.mark.parametrize(
    "offer",
    [
        {"role": "system", "content": "", "tools": [TOOL]},
        {"role": "system", "content": "", "functions": json.dumps([TOOL])},
        {"role": "system", "content": [{"type": "tools", "value": json.dumps([TOOL])}]},
    ],
)
def test_a_turn_may_offer_the_tools(read, offer):
    rows = [{"messages": [offer, user("?"), assistant("7")], "tools": tools} for tools in ([], [TOOL])]
    records = read("chat", "a.jsonl", json_lines(rows)).records
    assert [one.tools for one in records] == [({"type": "function", "function": TOOL},)] * 2


TALK = [user("Hi"), assistant("Hello"), user("Sum?")]
GOOD, BAD = assistant("Seven"), assistant("Six")
TRANSCRIPT = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: Sum?\n\nAssistant:"


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [*TALK, GOOD], "rejected_response": "Six"},
        {"messages": [*TALK, GOOD], "rejected_response": ["Six"]},
        {"messages": [*TALK, GOOD], "rejected_messages": [*TALK, BAD]},
        {"messages": [*TALK, GOOD], "rejected_messages": [BAD]},
        {"messages": [*TALK, GOOD], "chosen": "Seven", "rejected": "Six"},
        {"chosen": [*TALK, GOOD], "rejected": "Six"},
        {"chosen_messages": [*TALK, GOOD], "rejected_messages": [*TALK, BAD | {"loss_weight": 0}]},
        {"history": [["Hi", "Hello"]], "query": "Sum?", "response": "Seven", "rejected_response": "Six"},
        {"input": {"messages": TALK, "tools": [TOOL]}, "preferred_output": [GOOD], "non_preferred_output": [BAD]},
        {"chosen": f"{TRANSCRIPT} Seven", "rejected": f"{TRANSCRIPT} Six"},
        {"prompt": TRANSCRIPT, "chosen": " Seven", "rejected": " Six"},
    ],
)
def test_a_prompt_may_lie_inside_a_side(read, row):
    dataset = read("prefer", "a.jsonl", json_lines([row]))
    assert [(one.messages, one.rejected) for one in dataset.records] == [((*TALK, GOOD), (*TALK, BAD))]
    assert dataset.losses() == []


def test_two_plain_texts_share_their_prompt_unless_another_column_may_hold_it(read):
    row = {"chosen": "The sky is grey.", "rejected": "The sky is green."}
    (record,) = read("prefer", "a.jsonl", json_lines([row])).records
    assert [turn["content"] for turn in record.messages + record.rejected[1:]] == ["The sky is", "grey.", "green."]
    with pytest.raises(gf.GlassformerError, match="--source-column"):
        read("prefer", "a.jsonl", json_lines([row | {"ask": "What colour is the sky?"}]))


def test_ms_swifts_preferences_train_and_are_scored(tmp_path):
    file = FILES / "rejected-response.jsonl"
    model = gf.train("prefer", file, tmp_path / "model", from_model="poet", steps=8, **QUICK)
    found = gf.evaluate(model, file)
    assert (found["task"], found["records"], found["skipped"], found["preferred"]) == ("prefer", 12, 0, 100)


@pytest.mark.parametrize(("name", "count"), [("query-pos-neg.jsonl", 24), ("query-pos-neg-scored.jsonl", 12)])
@pytest.mark.parametrize("flags", [{}, {"text_column": "query", "second_column": "pos"}])
def test_each_positive_is_a_pair_with_its_querys_negatives(name, count, flags):
    dataset = read_dataset("embed", FILES / name, Layout(**flags))
    assert (dataset.count, dataset.facts("embed")["negatives"], dataset.losses()) == (count, count, [])
    assert dataset.records[0] == Record("铅笔放在哪里？", second="铅笔在1号货架。", negatives=("铅笔的价格下月调整。",))


QUERY, RIGHT, WRONG = "where is ink", "on shelf one", ["ink is dear", "pens are red"]


@pytest.mark.parametrize(
    "row",
    [
        {"anchor": QUERY, "positive": RIGHT, "negative_1": WRONG[0], "negative_2": WRONG[1], "negative_3": ""},
        {"query": QUERY, "answer": RIGHT, "negative_1": WRONG[0], "negative_2": WRONG[1], "scores": [0.9, 0.5, 0.4]},
        {"query": QUERY, "pos": [RIGHT], "neg": ["shelf 1", *WRONG], "pos_scores": [2], "neg_scores": [2.5, 1, -3]},
        {"sent0": QUERY, "sent1": RIGHT, "hard_neg": WRONG},
        {"query": QUERY, "response": RIGHT, "rejected_response": WRONG},
        {
            "query": QUERY,
            "positive_passages": [{"docid": 1, "title": "", "text": RIGHT}],
            "negative_passages": [{"title": "ink", "text": "is dear"}, {"text": WRONG[1]}, {"text": RIGHT}],
        },
        {
            "messages": [user(QUERY)],
            "positive_messages": [[user(RIGHT)]],
            "negative_messages": [[user(text)] for text in WRONG],
        },
    ],
)
def test_each_layout_of_negatives(read, row):
    for name, content in {"a.jsonl": json_lines([row] * 2), "a.csv": delimited([row, *[row.values()] * 2])}.items():
        dataset = read("embed", name, content)
        assert (dataset.records, dataset.losses()) == ([Record(QUERY, second=RIGHT, negatives=(*WRONG,))] * 2, []), name


def test_a_list_of_texts_with_a_list_of_scores_gives_scored_pairs(read):
    rows = [{"query": QUERY, "docs": [RIGHT, *WRONG], "scores": [0.9, 0.2, 0.1]}] * 2
    records = read("embed", "a.jsonl", json_lines(rows)).records
    assert [(one.second, one.score) for one in records[:3]] == [(RIGHT, 0.9), (WRONG[0], 0.2), (WRONG[1], 0.1)]


def test_the_loss_with_negatives_is_that_of_sentence_transformers(tiny):
    model, theirs = gf.load(folder := tiny.build("bert", "Model")), SentenceTransformer(str(folder)).eval()
    columns = [ENGLISH[at : at + 2] for at in (0, 2, 4)]
    records = [Record(query, second=good, negatives=(bad,)) for query, good, bad in zip(*columns, strict=True)]
    objective = Embed(model.checkpoint, 512)
    ours = objective.own_loss()(model.network, Batch.of([*objective.examples(records)], "cpu"), NO_TAPS) / 2
    expected = losses.MultipleNegativesRankingLoss(theirs)([*map(theirs.preprocess, columns)], None).item()
    assert (ours.item(), objective.scores(model, records)["loss"]) == pytest.approx((expected, expected), abs=1e-4)


def test_many_negatives_are_all_used_and_a_querys_other_positive_is_no_rival(tiny):
    model = gf.load(tiny.build("bert", "Model"))
    objective, many = Embed(model.checkpoint, 512), tuple("cdefghijklmnopqr")
    examples = [*objective.examples([Record("a", second="b", negatives=many)])]
    assert len({tuple(ids) for one in examples for ids in one.negatives}) == len(many)
    assert objective.scores(model, [Record("a", second="b"), Record("a", second="c")]) == {"loss": 0, "recall": 100}


def test_training_pushes_the_negatives_away(tmp_path):
    file = FILES / "query-pos-neg.jsonl"
    model = gf.train("embed", file, tmp_path / "model", steps=40, spec={"width": 32, "dropout": 0.1}, **QUICK)
    records = read_dataset("embed", file, Layout()).records
    query, good, bad = (
        model.embed([*texts]) for texts in zip(*((r.text, r.second, *r.negatives) for r in records), strict=True)
    )
    assert torch.all(F.cosine_similarity(query, good) > F.cosine_similarity(query, bad) + 0.1)
    assert gf.evaluate(model, file)["recall"] == 100
