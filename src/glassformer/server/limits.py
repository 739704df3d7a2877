"""What one request may ask for, so that a class can share a laptop."""

from glassformer.errors import GlassformerError
from glassformer.lessons.live_training import FEWEST_CHARACTERS, MOST_CHARACTERS

LIMITS = {
    "body": 64_000,  # bytes
    "characters": 5_000,
    "tokens": 512,  # in each stack
    "written": 128,  # new tokens
    "effects": 64,  # tokens, where the model runs once for every word or head
    "selection": 32,  # tokens that ask as one word
    "practice": MOST_CHARACTERS,  # that the lesson's tiny decoder learns
    "leastPractice": FEWEST_CHARACTERS,
    "queue": 32,  # requests that wait for the model
}


class Refusal(GlassformerError):
    """The page knows each `code`, and says it in the reader's language."""

    def __init__(self, code: str, status: int = 413) -> None:
        super().__init__(f"Refused: {code}.")
        self.code, self.status = code, status


def check_limit(name: str, amount: int) -> None:
    if amount > LIMITS[name]:
        raise Refusal(name)
