"""Sequences join, fork and leave between steps, on every engine."""

import random

import pytest
import torch

from glassformer.engines.cpu.engine import PASS_ROWS
from glassformer.engines.edited import EditedEngine
from glassformer.engines.pytorch import TorchEngine
from glassformer.engines.runner import Runner
from glassformer.engines.whole_text import WholeTextEngine
from glassformer.nn import Taps
from support.compare import largest_gap
from support.networks import DECODER, DEEPSEEK, TRANSLATOR, compiled, random_network, texts

ENGINES = {
    "compiled": compiled,
    "fused": lambda network: TorchEngine(Runner(network)),
    "readable": lambda network: TorchEngine(Runner(network, readable=True)),
    "whole text": lambda network: WholeTextEngine(Runner(network)),
    "edited": lambda network: EditedEngine(Runner(network), Taps(edits={"*.weights": torch.clone})),
}
every_engine = pytest.mark.parametrize("make_engine", ENGINES.values(), ids=ENGINES)
every_kind = pytest.mark.parametrize("spec", [DECODER, TRANSLATOR, DEEPSEEK], ids=["decoder", "translator", "deepseek"])


def check_step(network, engine, sequences, tokens, each):
    """`sequences` are [handle, source, the tokens read]."""
    logits, expected = engine.step([one[0] for one in sequences], tokens, each=each), []
    for sequence, new in zip(sequences, tokens, strict=True):
        handle, source, read = sequence
        sequence[2] = read = read + new
        assert handle.length == len(read)
        expected.append(
            network(*(torch.tensor([ids]) for ids in (source, read) if ids))[0, -len(new) if each else -1 :]
        )
    assert largest_gap(logits, torch.cat(expected)) < 1e-4


@every_engine
@every_kind
@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_moves_gives_the_logits_of_each_whole_text(spec, make_engine, seed):
    network, draw, living = random_network(spec), random.Random(seed), []
    engine = make_engine(network)
    for step in range(25):
        if not living or draw.random() < 0.25:
            sources = texts(draw.choice([1, 5, 70]), 3, seed=step) if spec.encoder_layers else [[], []]
            living += [[handle, source, []] for handle, source in zip(engine.start(sources), sources, strict=True)]
        if draw.random() < 0.5:
            handle, source, read = draw.choice(living)
            length = draw.choice([len(read), len(read), len(read) // 2, len(read) // 64 * 64])
            living.append([handle.fork(length), source, read[:length]])
        living = draw.sample(living, min(len(living), draw.choice([3, 5])))
        going = living[: draw.choice([2, 5, 5])]  # the others wait
        tokens = texts(*(draw.choice([1, 1, 1, 3, 30]) for _ in going), seed=step)
        check_step(network, engine, going, tokens, each=draw.random() < 0.5)
        if len(tokens[0]) > 1 and draw.random() < 0.5:
            going[0][0].take_back(2)
            going[0][2] = going[0][2][:-2]


@every_engine
@every_kind
def test_a_step_may_be_longer_than_a_pass(spec, make_engine):
    network, sources = random_network(spec), texts(5, 70) if spec.encoder_layers else [[], []]
    engine = make_engine(network)
    sequences = [[handle, source, []] for handle, source in zip(engine.start(sources), sources, strict=True)]
    check_step(network, engine, sequences, texts(62, 2 * PASS_ROWS + 5), each=True)
    check_step(network, engine, sequences, texts(9, 1), each=False)


def test_a_dropped_forks_page_serves_the_next():
    engine = compiled(random_network(DECODER))
    (handle,) = engine.start([()])
    engine.step([handle], texts(70))
    first = handle.fork(70).pages[1].memory
    again = handle.fork(70)
    assert again.pages[0] is handle.pages[0]
    assert again.pages[1].memory is first
