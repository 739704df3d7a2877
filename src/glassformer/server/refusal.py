"""A request that is not served."""

from glassformer.errors import GlassformerError


class Refusal(GlassformerError):
    """The page knows each `code`, and says it in the reader's language. `amount` is what went past the `limit`."""

    def __init__(self, code: str, status: int = 413, limit: int = 0, amount: int = 0) -> None:
        super().__init__(f"Refused: {code}." + f" There are {amount:,}, and the limit is {limit:,}." * bool(limit))
        self.code, self.status, self.limit, self.amount = code, status, limit, amount
