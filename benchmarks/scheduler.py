"""A short request beside another client's 48 replies, and what a streamed token costs outside the model."""

import random
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from statistics import median
from types import SimpleNamespace
from typing import Any

import numpy as np

import glassformer as gf
from api import ask, serving, story
from glassformer.decoding.scheduler import Scheduler
from glassformer.engines.interface import Floats, Ids
from glassformer.server.api.answers import Answer, ChatChoice
from glassformer.server.api.orders import order_chat
from glassformer.server.api.requests import Chat
from workloads import SMOL


def fairness() -> None:
    draw = random.Random(0)

    def seconds(body: dict[str, Any]) -> float:
        start = time.perf_counter()
        ask(address, body)
        return time.perf_counter() - start

    with serving(SMOL, "int8") as (address, _), ThreadPoolExecutor(1) as pool:
        crowd = pool.submit(seconds, story(SMOL, draw, 64) | {"n": 48, "temperature": 1, "user": "crowd"})
        time.sleep(0.5)
        short = seconds(story(SMOL, draw, 1))
        print(f"One token: {short:.2f} s, which is {short / crowd.result():.1%} of the 48 replies' time")


@dataclass
class Counted:
    length: int = 0

    def fork(self, length: int) -> "Counted":
        return replace(self, length=length)


class NoModel:
    """An engine whose logits cost nothing: they pick one of the first few thousand words by chance."""

    is_same_in_any_batch = False

    def __init__(self) -> None:
        self._draw = random.Random(0)

    def start(self, sources: Sequence[Ids]) -> list[Counted]:
        return [Counted() for _ in sources]

    def step(self, handles: Sequence[Counted], tokens: Sequence[Ids]) -> Floats:
        handles[0].length += len(tokens[0])
        logits = np.zeros((1, 4000), np.float32)
        logits[0, self._draw.randrange(300, 4000)] = 1
        return logits


def microseconds(model: Any, tokens: int) -> float:
    """For each token of a reply that the API streams, with a stop string and log-probabilities."""
    body = {"model": "", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": tokens, "temperature": 0}
    order = order_chat(model, Chat.model_validate(body | {"stop": "THE END", "logprobs": True}), None)
    answer, start = Answer(order, ChatChoice), time.perf_counter()
    for _ in Scheduler(model.engine()).run(order.texts):
        answer.news()
    return (time.perf_counter() - start) / len(order.texts[0].new) * 1e6


def streaming() -> None:
    model = SimpleNamespace(checkpoint=gf.load(SMOL).checkpoint, engine=NoModel, drafter=lambda _: None)
    rounds = [[microseconds(model, tokens) for tokens in (800, 8000)] for _ in range(7)]
    short, long = map(median, zip(*rounds, strict=True))
    print(f"A streamed token, outside the model: {short:.0f} µs among 800, and {long:.0f} µs among 8,000")


if __name__ == "__main__":
    fairness()
    streaming()
