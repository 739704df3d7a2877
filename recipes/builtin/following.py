"""How often poet meets held-out requests, before and after tuning, and how varied its poems are."""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np

import glassformer as gf
from asking import MOST_TOKENS, TEMPERATURE, Request, split_requests
from verse import clauses, first_four_lines, split_poems

REPLIES = 4  # to each request, in other words each time
SAMPLE = 10_000  # characters or pairs of them. The share of different ones falls with their number

Asked = list[tuple[Request, str]]


def replies_to(model: gf.Model, asked: Asked, seed: int) -> list[str]:
    """A model with no template continues the request."""
    write = model.chat if model.checkpoint.tokenizers.chat_template else model.generate
    seeded = enumerate((words for _, words in asked), start=seed * len(asked))
    return [write(words, temperature=TEMPERATURE, seed=own, max_tokens=MOST_TOKENS) for own, words in seeded]


def share_met(asked: Asked, replies: list[str]) -> float:
    return 100 * np.mean([request.is_met_by(reply) for (request, _), reply in zip(asked, replies, strict=True)])


def measures(asked: Asked, replies: list[str], known: set[str]) -> dict[str, float]:
    both = [(request, reply) for (request, _), reply in zip(asked, replies, strict=True)]
    lines = [line for reply in replies for line in clauses(reply)]
    return {
        "met": share_met(asked, replies),
        "form": 100 * np.mean([request.has_its_form(reply) for request, reply in both]),
        "character": 100 * np.mean([request.character in reply for request, reply in both]),
        "thrice": 100 * np.mean([reply.count(request.character) >= 3 for request, reply in both]),
        **variety(replies),
        "copied lines": 100 * np.mean([line in known for line in lines]),
    }


def variety(poems: list[str]) -> dict[str, float]:
    lines = [line for poem in poems for line in clauses(poem)]
    pairs = [line[at : at + 2] for line in lines for at in range(len(line) - 1)]
    repeats = [count - 1 for poem in poems for count in Counter("".join(clauses(poem))).values()]
    return {
        "different lines": 100 * len({*lines}) / len(lines),
        "different pairs": 100 * len({*pairs[:SAMPLE]}) / len(pairs[:SAMPLE]),
        "repeated characters": 100 * sum(repeats) / sum(map(len, lines)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds poems/tang.txt")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--split", choices=("valid", "test"), default="valid", help="test is for the final figure")
    parser.add_argument("--seed", type=int, default=0, help="of the draws")
    arguments = parser.parse_args()
    poems, split, draw = split_poems(arguments.data), arguments.split, random.Random(42)
    requests = split_requests(poems["train"])
    known = {clause for poem in poems["train"] for clause in clauses(poem)}
    usual = [(one, one.worded(draw)) for one in requests[split] * REPLIES]
    harder = {
        "met, new wordings": [(one, one.newly_worded(draw)) for one in requests[split]],
        "met, unasked characters": [(one, one.worded(draw)) for one in requests[f"{split}-unasked"]],
    }
    report("Tang poems", variety(first_four_lines(poems[split])))
    for name in arguments.models:
        model = gf.load(name)
        shares = {kind: share_met(asked, replies_to(model, asked, arguments.seed)) for kind, asked in harder.items()}
        report(name, measures(usual, replies_to(model, usual, arguments.seed), known) | shares)


def report(name: str, figures: dict[str, float]) -> None:
    print(f"{name}:", "; ".join(f"{measure} {value:.1f}" for measure, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
