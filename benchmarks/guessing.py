"""What speculative decoding gains: replies with it and without, in turn. The texts must be the same."""

import argparse
import time
from statistics import median

import glassformer as gf
from workloads import SMOL_LARGE

PARAGRAPH = (
    "Last summer my family and me travelled to a small village near the coast, where my grandparents has lived for "
    "almost forty years. Every morning we walked down to the harbour to watch the fishing boats come in, and my "
    "grandfather explained how the tides decides when they can leave. In the afternoons it was usually too hot to do "
    "anything, so we sat under the old walnut tree and played cards. I did not expected to enjoy such a quiet holiday, "
    "but by the end of the second week I was sorry that we had to go back to the city."
)
FUNCTION = """def summarise_orders(orders, minimum=0):
    totals = {}
    for order in orders:
        if order["status"] == "cancelled":
            continue
        amount = sum(item["price"] * item["quantity"] for item in order["items"])
        if amount < minimum:
            continue
        totals[order["customer"]] = totals.get(order["customer"], 0) + amount
    ranked = sorted(totals.items(), key=lambda pair: pair[1], reverse=True)
    return [{"customer": name, "total": round(total, 2)} for name, total in ranked]"""
REQUESTS = {
    "Correcting a paragraph": f"Correct the grammar of this paragraph. Reply with the whole paragraph.\n\n{PARAGRAPH}",
    "Editing a function": f"Rename totals to spent. Reply with the code only.\n\n```python\n{FUNCTION}\n```",
    "Free chat": "I have a free weekend and little money. What could I do, and why would it be worth it?",
}


def reply(model: gf.Model, request: str) -> tuple[str, float, float]:
    """The text, the seconds after its first piece, and those in all."""
    model.chat("Hello", max_tokens=1)  # so that the request is not in the chat's cache
    start = time.perf_counter()
    pieces = model.stream([{"role": "user", "content": request}], max_tokens=160)
    first, begun = next(pieces), time.perf_counter()
    return first + "".join(pieces), (end := time.perf_counter()) - begun, end - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL_LARGE)
    parser.add_argument("--draft", help="a smaller model; left out, guesses come from the text")
    parser.add_argument("--precisions", nargs="+", default=["int4", "int8"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    for precision in arguments.precisions:
        models = [gf.load(arguments.model, precision=precision, draft=draft) for draft in (False, arguments.draft)]
        for model in models:
            model.chat("Hello", max_tokens=8)  # packs the weights
        for title, request in REQUESTS.items():
            rounds = [[reply(model, request) for model in models] for _ in range(arguments.rounds)]
            if len({text for pair in rounds for text, *_ in pair}) > 1:
                raise SystemExit(f"{title}: guessing changed the text.")
            writing, in_all = ([plain[at] / guessed[at] for plain, guessed in rounds] for at in (1, 2))
            print(
                f"{title}, {precision}: writing is {median(writing):.2f} times as fast "
                f"({min(writing):.2f} to {max(writing):.2f}), and {median(in_all):.2f} with the prompt's time",
                flush=True,
            )


if __name__ == "__main__":
    main()
