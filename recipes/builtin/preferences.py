"""Write preferences that the rule makes: of a tuned poet's own replies, one that passes and one with a fault."""

import argparse
import random
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import glassformer as gf
from asking import MOST_TOKENS, TEMPERATURE, Request, split_requests
from examples import write_lines
from verse import split_poems

WORDINGS, REPLIES = 3, 8  # of each request, and to each wording
BATCH = 16  # the texts of one call share their random numbers


def fault(request: Request, reply: str) -> str | None:
    """Repeating the character counts as one. Otherwise the model learns to pass by writing it again and again."""
    if request.is_met_by(reply):
        return "repeats" if reply.count(request.character) > 1 else None
    return "character" if request.has_its_form(reply) else "form"


def pairs(model: gf.Model, requests: list[Request], draw: random.Random) -> Iterator[dict[str, str]]:
    requests = draw.sample(requests, len(requests))
    for start in range(0, len(requests), BATCH):
        prompts = [request.worded(draw) for request in requests[start : start + BATCH]]
        texts, options = [f"{prompt}\n" for prompt in prompts], {"temperature": TEMPERATURE, "max_tokens": MOST_TOKENS}
        tries = [model.generate(texts, seed=draw.getrandbits(31), **options) for _ in range(REPLIES)]
        for request, prompt, *replies in zip(requests[start:], prompts, *tries, strict=False):
            faults = {reply: fault(request, reply) for reply in replies if reply}
            good, one_of_each = (
                [one for one in faults if not faults[one]],
                {faults[one]: one for one in faults if faults[one]},
            )
            for chosen, rejected in zip(cycle(good), one_of_each.values()):
                yield {"prompt": prompt, "chosen": chosen, "rejected": rejected}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="poet, tuned on the examples")
    parser.add_argument("data", type=Path, help="holds poems/tang.txt")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    model, requests = gf.load(arguments.model), split_requests(split_poems(arguments.data)["train"])
    arguments.out.mkdir(parents=True, exist_ok=True)
    for split, asked in (("train", requests["train"] * WORDINGS), ("valid", requests["valid"][:128])):
        write_lines(arguments.out / f"preferences-{split}.jsonl", pairs(model, asked, random.Random(42)))


if __name__ == "__main__":
    main()
