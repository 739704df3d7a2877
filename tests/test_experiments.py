"""The experiments, at a few steps each, and what makes them fair."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from glassformer.experiments import NAMES, memory, parallel, peek
from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Course, Side, compare
from glassformer.experiments.prose import Prose
from glassformer.experiments.recurrent import CELLS, new_recurrent, of_equal_size
from glassformer.experiments.small import accuracy, count_weights, new_transformer, plain_recipe, small_spec
from glassformer.experiments.translation import write_greedily
from glassformer.training.loop.examples import NO_ANSWER, Batch, Example, numbers
from glassformer.training.loop.samplers import SortedSampler
from support.training_files import write_file

CPU = torch.device("cpu")
DECODER = small_spec(vocabulary=12, width=32, heads=2, decoder_layers=1, context=32)
TRANSLATOR = replace(DECODER, encoder_layers=1)
START, END = 0, 1


def random_weights(network):
    torch.manual_seed(0)
    for tensor in network.parameters():
        tensor.data.normal_(std=0.3)
    return network.eval()


def copying(count, seed):
    """Pairs whose target is their source."""
    random = np.random.default_rng(seed)
    texts = [random.integers(2, 12, random.integers(1, 5)).tolist() for _ in range(count)]
    return [Example(numbers([START, *text]), numbers([*text, END]), numbers([*text, END])) for text in texts]


@pytest.mark.parametrize("name", NAMES)
def test_an_experiment_gives_a_table_json_and_a_chart(run, tmp_path, monkeypatch, name):
    monkeypatch.setattr(parallel, "LENGTHS", (10, 30))
    monkeypatch.setattr(parallel, "SPEC", replace(DECODER, vocabulary=256))
    monkeypatch.setattr(memory, "DISTANCES", (10, 20))
    flags = ["--file", write_file("translate", tmp_path)] if name == "translation" else []
    outcome = run("experiment", name, "--steps", 2, "--seeds", 2, "--out", tmp_path, "--device", "cpu", *flags)
    assert outcome.status == 0, outcome.err
    result = json.loads((tmp_path / f"experiment-{name}.json").read_bytes())
    assert all(words in outcome.out for words in (*result["sides"], *(one["name"] for one in result["measures"])))
    assert {len(spread["runs"]) for side in result["measures"][-1]["sides"].values() for spread in side} == {2}
    sizes = [side.get("active_block_weights", side["parameters"]) for side in result["sides"].values()]
    assert max(sizes) < 1.05 * min(sizes)
    assert (tmp_path / f"experiment-{name}.png").read_bytes().startswith(b"\x89PNG")


def test_only_a_position_code_lets_an_encoder_learn_order(run, tmp_path):
    result = json.loads(run("experiment", "order", "--steps", 40, "--seeds", 1, "--out", tmp_path, "--json").out)
    right, gaps = ({side: one["mean"] for side, (one,) in measure["sides"].items()} for measure in result["measures"])
    assert right.pop("none") == pytest.approx(50, abs=1)
    assert gaps.pop("none") < 1e-5
    assert min(right.values()) > 90
    assert min(gaps.values()) > 1e-2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["speed"], "memory, parallel"),
        (["translation"], "--file"),
        (["translation", "--file", "missing.tsv"], "missing.tsv"),
        (["order", "--file", "pairs.tsv"], "reads no file"),
        (["order", "--seeds", "0"], "seeds"),
        (["order", "--steps", "1", "--minutes", "1"], "one of minutes and steps"),
    ],
)
def test_a_mistake_is_named(run, tmp_path, arguments, words):
    outcome = run("experiment", *arguments, "--out", tmp_path)
    assert outcome.status == 2
    assert words in outcome.err
    assert not list(tmp_path.iterdir())


def test_each_side_takes_its_best_rate_and_the_lstm_learns_to_translate():
    test, sides = copying(50, seed=2), [Side("LSTM", partial(new_recurrent, TRANSLATOR, "LSTM"), rate=0.01)]

    def mark(network):
        written = write_greedily(network, test, END)
        return np.mean([ids == one.answers.tolist() for ids, one in zip(written, test, strict=True)])

    course = Course(plain_recipe(steps=1), partial(SortedSampler, copying(500, seed=0), 256), copying(50, seed=1), mark)
    (standing,) = compare(Bench(device=CPU, steps=100, seeds=2), sides, course).values()
    losses = standing.facts["validation_losses"]
    assert len(set(losses.values())) == 3
    assert standing.facts["learning_rate"] == float(min(losses, key=losses.get))
    assert min(standing.scores) > 0.8


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("spec", [DECODER, TRANSLATOR, parallel.SPEC], ids=["small", "translator", "large"])
def test_a_recurrent_network_has_the_transformers_size(spec, cell):
    weights = count_weights(new_recurrent(of_equal_size(spec, cell), cell))
    assert weights == pytest.approx(count_weights(new_transformer(spec)), rel=0.05)


@pytest.mark.parametrize("cell", CELLS)
def test_padding_changes_nothing_in_a_recurrent_translator(cell):
    network, examples = random_weights(new_recurrent(TRANSLATOR, cell)), copying(6, seed=0)
    alone = torch.cat([Batch.of([one], CPU).logits(network) for one in examples])
    torch.testing.assert_close(Batch.of(examples, CPU).logits(network), alone)


@pytest.mark.parametrize(
    ("build", "sees_ahead"),
    [
        (new_transformer, False),
        (peek.without_mask, True),
        *((partial(new_recurrent, cell=cell), False) for cell in CELLS),
    ],
)
def test_only_the_decoder_without_its_mask_sees_ahead(build, sees_ahead):
    first, second = random_weights(build(DECODER)).last_stack(torch.tensor([[2, 3, 4], [2, 3, 5]]))
    assert torch.allclose(first[:2], second[:2], atol=1e-5) != sees_ahead


@pytest.mark.parametrize("distance", memory.DISTANCES)
@pytest.mark.parametrize("crowded", [False, True])
def test_the_asked_fact_stands_at_the_stated_distance_and_nowhere_else(distance, crowded):
    for text in memory.texts(np.random.default_rng(0), distance, rows=5, crowded=crowded):
        about_the_person = text.ids // memory.COLOURS == text.ids[-1] - memory.QUESTIONS
        assert np.flatnonzero(about_the_person).tolist() == [len(text.ids) - 1 - distance]
        assert text.answers[text.answers != NO_ANSWER].tolist() == [text.ids[-1 - distance] % memory.COLOURS]
        assert np.count_nonzero(text.ids < memory.QUESTIONS) == (len(text.ids) - 1 if crowded else 1)


def test_accuracy_counts_every_answer_once():
    network, examples = random_weights(new_transformer(TRANSLATOR)), copying(2000, seed=0)
    batch = Batch.of(examples, CPU)
    expected = (batch.logits(network).argmax(dim=1) == batch.answers).double().mean()
    assert accuracy(network, examples) == pytest.approx(100 * expected.item())


def test_the_prose_that_scores_a_model_is_not_trained_on():
    prose = Prose()
    sampler = prose.sampler(0)
    trained = "\n".join(
        prose.text(one.ids) for step in range(sampler.steps_per_epoch) for one in sampler.batch(step, 0)
    )
    assert len(trained) > 100_000
    assert np.mean([prose.text(one.ids[:40]) in trained for one in prose.test]) < 0.1
