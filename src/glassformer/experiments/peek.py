"""A decoder that may look ahead while it learns."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Course, Side, compare
from glassformer.experiments.prose import WINDOW, Prose, words_of
from glassformer.experiments.results import Result, facts_of, measure
from glassformer.experiments.small import device_of, mean_loss, new_transformer, plain_recipe, small_spec
from glassformer.nn.spec import Spec
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.examples import NO_ANSWER, Example, numbers

PROMPT = "The value of "
TEMPERATURE = 0.7
_TEXTS = 32  # that each model writes
_SHORTEST_WORD = 3  # shorter ones turn up by chance


@dataclass(frozen=True)
class Marks:
    as_trained: float
    as_writer: float
    real_words: float
    sample: str


def run(bench: Bench) -> Result:
    prose = Prose()
    spec = small_spec(vocabulary=len(prose.characters), width=96, heads=3, decoder_layers=2, context=WINDOW)
    sides = [
        Side("causal mask", partial(new_transformer, spec), rate=0.03),
        Side("no mask", partial(without_mask, spec), rate=0.03),
    ]
    standings = compare(
        bench, sides, Course(plain_recipe(steps=500), prose.sampler, prose.valid, partial(_mark, prose))
    )
    return Result(
        "What if a decoder may see the answer?",
        "Two decoders learn Python's manual, character by character. One may look at the characters to come. "
        "When a model writes, there are none.",
        facts_of(standings),
        [
            measure("Loss as trained (nats)", standings, lambda marks: marks.as_trained, ".2f"),
            measure("Loss with nothing ahead (nats)", standings, lambda marks: marks.as_writer, ".2f"),
            measure("Real words in what it writes (%)", standings, lambda marks: marks.real_words, ".0f"),
        ],
        {side: one.scores[0].sample for side, one in standings.items()},
    )


def without_mask(spec: Spec) -> Transformer:
    network = new_transformer(spec)
    network.decoder.causal = False
    return network


def _mark(prose: Prose, network: Transformer) -> Marks:
    texts = _write(prose, network)
    words = [word for text in texts for word in words_of(text.rpartition(" ")[0]) if len(word) >= _SHORTEST_WORD]
    # One length at a time: with no mask, padding would be something ahead.
    lengths = range(WINDOW // 4, WINDOW + 1, WINDOW // 4)
    as_writer = [mean_loss(network, [_last_only(one, length) for one in prose.test]) for length in lengths]
    return Marks(
        as_trained=mean_loss(network, prose.test),
        as_writer=float(np.mean(as_writer)),
        real_words=100 * sum(word in prose.words for word in words) / max(len(words), 1),
        sample=PROMPT + texts[0],
    )


def _last_only(example: Example, length: int) -> Example:
    answers = numbers([*[NO_ANSWER] * (length - 1), example.answers[length - 1]])
    return replace(example, ids=example.ids[:length], answers=answers)


def _write(prose: Prose, network: Transformer) -> list[str]:
    """The whole text is read again for each character: without the mask, a cache would be out of date."""
    ids = torch.from_numpy(prose.ids(PROMPT)).long().repeat(_TEXTS, 1)  # [B, T]
    chance = torch.Generator().manual_seed(0)
    while ids.shape[1] < WINDOW:
        logits = network(ids.to(device_of(network)))[:, -1].float().cpu()  # [B, V]
        ids = torch.cat([ids, torch.multinomial((logits / TEMPERATURE).softmax(dim=1), 1, generator=chance)], dim=1)
    return [prose.text(row[len(PROMPT) :]) for row in ids.tolist()]
