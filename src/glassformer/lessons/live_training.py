"""A tiny decoder learns a text from nothing, a character at a time, and shows how far it has come."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from time import monotonic

import torch

from glassformer.experiments.prose import windows
from glassformer.experiments.small import mean_loss, new_stepper, new_transformer, plain_recipe, small_spec
from glassformer.explain.page_data import Plain, pack
from glassformer.nn.taps import Taps
from glassformer.nn.transformer import Transformer
from glassformer.text.printable import printable
from glassformer.training.loop.examples import numbers
from glassformer.training.loop.samplers import plain_windows
from glassformer.training.loop.steps import Tally, take_steps

SECONDS = 60
FEWEST_CHARACTERS, MOST_CHARACTERS = 200, 15_000

_WINDOW = 48
_BATCH_TOKENS = 768
_WATCHED = 12  # characters, whose attention is shown
_PROMPT = 3  # characters
_GROWTH = 1.25  # of the steps from one snapshot to the next: most happens early
_LONGEST_GAP = 3  # seconds
_TEMPERATURE = 0.6


def learn(
    text: str, seconds: float = SECONDS, wants_stop: Callable[[], bool] = lambda: False, readable: bool = False
) -> Iterator[Plain]:
    """Snapshots, from before the first step to after the last. The text's last tenth is never trained on."""
    characters = sorted(set(text))
    number_of = {character: number for number, character in enumerate(characters)}
    ids = numbers([number_of[character] for character in text])
    cut = len(ids) - max(len(ids) // 10, _WINDOW + 1)
    parts = {"seen": windows(ids[:cut], _WINDOW)[:24], "unseen": windows(ids[cut:], _WINDOW)}
    spec = small_spec(vocabulary=len(characters), width=64, heads=2, decoder_layers=2, context=_WINDOW)
    recipe = replace(plain_recipe(steps=1), steps=None, seconds=seconds, learning_rate=0.004, warm_up_steps=20)
    stepper = new_stepper(partial(new_transformer, spec), recipe, torch.device("cpu"), torch.float32, readable)
    network, tally = stepper.network, Tally()

    @torch.no_grad()
    def snapshot() -> Plain:
        taps = Taps(keep=["*.weights"])
        network(torch.from_numpy(ids[None, :_WATCHED]).long(), taps=taps)
        return {
            "step": tally.step,
            "losses": {name: mean_loss(network, examples) for name, examples in parts.items()},
            "sample": "".join(characters[token] for token in _write(network, ids[:_PROMPT].tolist())),
            "labels": [printable(character.replace("\n", "↵")) for character in text[:_WATCHED]],
            "weights": pack(torch.cat(list(taps.recorded.values()))),  # [layers, heads, queries, keys]
        }

    yield snapshot()
    step, when = 0, monotonic()
    for stops in take_steps(stepper, plain_windows(ids[:cut], _BATCH_TOKENS, 0, _WINDOW), recipe, tally, wants_stop):
        if stops or tally.progress == 1 or tally.step > step * _GROWTH + 2 or monotonic() > when + _LONGEST_GAP:
            yield snapshot()
            step, when = tally.step, monotonic()
        if stops:
            return


def _write(network: Transformer, prompt: list[int]) -> list[int]:
    """By the same draws each time, so that only the learning changes the sample."""
    ids, chance = torch.tensor([prompt]), torch.Generator().manual_seed(0)
    while ids.shape[1] < _WINDOW:
        chances = (network(ids)[:, -1] / _TEMPERATURE).softmax(dim=1)
        ids = torch.cat([ids, torch.multinomial(chances, 1, generator=chance)], dim=1)
    return ids[0].tolist()
