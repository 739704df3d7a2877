"""`train prefer`: its files, its loss beside trl's, and what it teaches."""

import json

import pyarrow
import pytest
import torch
import trl
from datasets import Dataset

import glassformer as gf
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.data.records import Record
from glassformer.nn.taps import NO_TAPS
from glassformer.text.chat_template import CHATML
from glassformer.training.loop.examples import NO_ANSWER, Batch
from glassformer.training.objectives.prefer import Prefer
from support.compare import largest_gap
from support.tiny import Oracle
from support.training_files import write_file

QUICK = {"batch_tokens": 256, "progress": False, "precision": "fp32", "device": "cpu"}


def turn(role, content):
    return {"role": role, "content": content}


ASKED, GOOD, BAD = turn("user", "你好"), turn("assistant", "你好！"), turn("assistant", "走开")


def read(tmp_path, content, name="a.json", **layout):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return read_dataset("prefer", tmp_path / name, Layout(**layout))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", [{"prompt": "你好", "chosen": "你好！", "rejected": "走开"}]),
        ("a.json", [{"prompt": [ASKED], "chosen": [GOOD], "rejected": [BAD]}]),
        ("a.json", [{"chosen": [ASKED, GOOD], "rejected": [ASKED, BAD]}]),
        ("a.json", [{"prompt": "你好", "chosen": [ASKED, GOOD], "rejected": [ASKED, BAD]}]),
        ("a.json", [{"instruction": "你好", "input": "", "chosen": "你好！", "rejected": "走开"}]),
        ("a.json", [{"messages": [ASKED], "chosen": GOOD, "rejected": BAD}]),
        (
            "a.json",
            [
                {
                    "conversations": [{"from": "human", "value": "你好"}],
                    "chosen": {"from": "gpt", "value": "你好！"},
                    "rejected": {"from": "gpt", "value": "走开"},
                }
            ],
        ),
        ("a.csv", "Rejected;Chosen;Question\n走开;你好！;你好\n"),
        ("a.csv", "问题,好回答,差回答\n你好,你好！,走开\n"),
    ],
    ids=ascii,
)
def test_each_layout_gives_the_same_pair(tmp_path, name, content):
    assert read(tmp_path, content, name).records == [Record("你好", messages=(ASKED, GOOD), rejected=(ASKED, BAD))]


def test_each_row_may_have_a_layout_of_its_own(tmp_path):
    rows = [{"prompt": prompt, "chosen": "你好！", "rejected": "走开"} for prompt in ([ASKED], "你好")]
    rows.append({"prompt": "你好", "chosen": [ASKED, GOOD], "rejected": [ASKED, BAD]})
    for order in (rows, rows[::-1]):
        assert [one.messages for one in read(tmp_path, order).records] == [(ASKED, GOOD)] * 3


def test_what_is_no_pair_is_counted_and_unnamed_columns_are_not_guessed(tmp_path):
    other = turn("user", "再见")
    sides = [([ASKED, GOOD], [ASKED, BAD]), ([ASKED, GOOD], [ASKED, GOOD]), ([ASKED, GOOD], [other, BAD])]
    sides.append(([ASKED, GOOD, other, GOOD], [ASKED, GOOD, other, turn("assistant", "")]))
    dataset = read(tmp_path, [{"chosen": chosen, "rejected": rejected} for chosen, rejected in sides])
    assert (dataset.count, [*dataset.skipped.values()]) == (1, [["record 2"], ["record 3"], ["record 4"]])
    with pytest.raises(gf.GlassformerError, match="--second-column"):
        read(tmp_path, "你好\t你好！\t走开\n", "a.tsv")
    columns = {"source_column": 0, "target_column": 2, "second_column": 1}
    assert read(tmp_path, "你好\t走开\t你好！\n", "a.tsv", **columns).records[0].rejected == (ASKED, BAD)


def test_the_loss_and_its_gradients_are_trls(tiny, tmp_path):
    folders = [tiny.build("qwen2", seed=seed) for seed in (1, 2)]
    (folders[0] / "chat_template.jinja").write_text(CHATML, encoding="utf-8")
    model, reference = map(gf.load, folders)
    texts = [("Who sat?", "The cat sat on the mat", "A dog"), ("And then, who read it?", "Mary", "Nobody did")]
    records = read(tmp_path, [dict(zip(("prompt", "chosen", "rejected"), one, strict=True)) for one in texts]).records
    objective = Prefer(model.checkpoint, 200)
    objective.reference = objective.margins(reference, records)
    pairs = list(objective.examples(records))
    ours = objective.own_loss()(model.network, Batch.of(pairs, torch.device("cpu")), NO_TAPS) / len(pairs)
    ours.backward()

    def tokens(pair):
        replies = {"chosen_ids": pair.answers, "rejected_ids": pair.rejected.answers}
        prompt = pair.ids[: 1 + (pair.answers == NO_ANSWER).sum()]
        return {"prompt_ids": prompt.tolist()} | {name: x[x != NO_ANSWER].tolist() for name, x in replies.items()}

    policy, frozen = map(Oracle.open, folders)
    settings = trl.DPOConfig(tmp_path, beta=objective.beta, use_cpu=True, bf16=False, gradient_checkpointing=False)
    data = Dataset(pyarrow.table({"prompt": ["a"], "chosen": ["b"], "rejected": ["c"]}), fingerprint="unused")
    trainer = trl.DPOTrainer(
        policy.model, frozen.model, settings, train_dataset=data, processing_class=policy.tokenizer
    )
    theirs = trainer.compute_loss(trainer.model, trainer.data_collator([*map(tokens, pairs)]))
    theirs.backward()
    assert [ours.item(), objective.scores(model, records)["loss"]] == pytest.approx([theirs.item()] * 2, abs=1e-4)
    gradients = model.checkpoint.weight_map.theirs(
        {name: x.grad.numpy() for name, x in model.network.named_parameters()}
    )
    for name, tensor in policy.model.named_parameters():
        assert largest_gap(gradients[name], tensor.grad) < 1e-3 * tensor.grad.abs().max() + 1e-6, name


@pytest.mark.parametrize("lora", [None, 4])
def test_the_chosen_reply_gains_on_held_out_pairs(tmp_path, lora):
    file, out = write_file("prefer", tmp_path), tmp_path / "model"
    model = gf.train("prefer", file, out, from_model="poet", lora=lora, steps=12, **QUICK)
    metrics = json.loads((out / "metrics.json").read_bytes())
    assert metrics["losses"][0][1] == pytest.approx(0.6931, abs=1e-3)  # it begins as its own reference
    assert (metrics["scores"]["preferred"], metrics["data"]["validation"]["unseen"]) == (100, True)
    assert sum(metrics["data"]["notes"].values()) > 100
    assert gf.evaluate(model, write_file("prefer", tmp_path, 20, seed=1))["preferred"] == 100
    (swapped := tmp_path / "a.csv").write_text("prompt,rejected,chosen\n你是谁？,I am Glass.,I am a cat.\n", "utf-8")
    assert gf.evaluate(model, swapped)["preferred"] == gf.evaluate(model, swapped, reference="poet")["preferred"] == 0
    assert gf.evaluate(model, write_file("chat", tmp_path, 3))["task"] == "chat"


def test_a_part_of_an_epoch_is_that_part_and_a_changed_reference_is_refused(tmp_path):
    file, first = write_file("prefer", tmp_path, 40), tmp_path / "first"
    options = QUICK | {"lora": 1, "valid": write_file("prefer", tmp_path, 2, seed=1), "batch_tokens": 1}
    gf.train("prefer", file, first, from_model="poet", epochs=0.25, **options)
    assert json.loads((first / "metrics.json").read_bytes())["steps"] == 10
    second = gf.train("prefer", file, tmp_path / "second", from_model=first, steps=1, **options)
    assert gf.evaluate(second, options["valid"])["preferred"] == 100
    gf.train("prefer", file, first, from_model=first, steps=1, overwrite=True, **options)
    with pytest.raises(gf.GlassformerError, match="has changed"):
        gf.evaluate(second, file)


def test_it_needs_a_model_to_begin_with(tmp_path):
    with pytest.raises(gf.GlassformerError, match="--from"):
        gf.train("prefer", write_file("prefer", tmp_path), tmp_path / "model")
