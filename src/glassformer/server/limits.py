"""What one request may ask for, so that a class can share a laptop."""

from bisect import bisect

from glassformer.explain import listing
from glassformer.explain.cost import cost_of_run
from glassformer.lessons.live_training import FEWEST_CHARACTERS, MOST_CHARACTERS
from glassformer.plan import Plan
from glassformer.server.refusal import Refusal

LIMITS = listing.LIMITS | {
    "body": 64_000,  # bytes
    "work": 10**12,  # multiplications, where the model runs many times
    "practice": MOST_CHARACTERS,  # that the lesson's tiny decoder learns
    "leastPractice": FEWEST_CHARACTERS,
    "queue": 32,  # requests that wait for the model
}


def check_limit(name: str, amount: int, limit: int | None = None) -> None:
    if amount > (limit := LIMITS[name] if limit is None else limit):
        raise Refusal(name, limit=limit, amount=amount)


def check_work(plan: Plan, tokens: int, runs: float = 0, runs_a_token: float = 0) -> None:
    """For what runs the model many times. The refusal says how many tokens this model could take."""
    lengths = range(1, tokens + 1)
    most = bisect(lengths, float(LIMITS["work"]), key=lambda n: (runs + runs_a_token * n) * cost_of_run(plan, n))
    check_limit("work", tokens, most)
