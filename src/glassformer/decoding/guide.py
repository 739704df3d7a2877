"""Holding a text to a grammar: at each step, llguidance rules out the tokens that would break it."""

import copy
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from glassformer.engines.interface import Floats, Ids, shared_length
from glassformer.errors import GlassformerError
from glassformer.text.chat_template import END_THINK, THINK
from glassformer.text.tokenizer import Tokenizer
from glassformer.text.tools import GRANITE, QWEN

# Special tokens in some vocabularies, but a part of a reply's text.
_MARKERS = {one.encode() for one in (THINK, END_THINK, *GRANITE.markers, QWEN.after.strip())}
# A call may begin with any key of any tool, and the parser holds two items for each.
_LIMITS = LLParserLimits(max_items_in_row=20_000, step_max_items=500_000)


class Vocabulary:
    """The bytes that each token adds to a held text. Nothing is tidied afterwards, which could break the grammar."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self._tokenizer, self.spellings = tokenizer, [_spell(tokenizer, token) for token in range(size)]
        # What llguidance reads of a tokenizer. 0xFF marks a token that is no text, and the last one is its end token.
        self.tokens = [spelling or b"\xff<%d>" % token for token, spelling in enumerate([*self.spellings, b""])]
        self.eos_token_id, self.bos_token_id = size, None
        self.trie = LLTokenizer(TokenizerWrapper(self))

    def __call__(self, text: bytes) -> list[int]:
        """It would cut only forced text, and there is none."""
        return []

    def text(self, ids: Ids) -> str:
        return b"".join(self.spellings[token] for token in ids).decode(errors="ignore")

    def cuts(self, choice: str) -> list[list[int]]:
        """Its usual tokens, with a space before it and without. Any other cut would let "a" speak for "apple"."""
        cuts = [
            ids for ids in self._tokenizer.bare_ids([choice, " " + choice]) if ids and max(ids) < len(self.spellings)
        ]
        if not (exact := [ids for ids in cuts if self.text(ids) in (choice, " " + choice)]):
            raise GlassformerError(f"This model's tokens cannot spell the choice {choice!r}. Reword it.")
        return exact


vocabulary_of = lru_cache(maxsize=4)(Vocabulary)


class Guide:
    """For one job. It follows whichever tokens it is shown, so beams and guesses may share it."""

    def __init__(self, vocabulary: Vocabulary, grammar: str, end_tokens: Sequence[int]) -> None:
        self._matcher = LLMatcher(vocabulary.trie, grammar, log_level=0, limits=_LIMITS)
        self._vocabulary, self._end_tokens, self._read = vocabulary, list(end_tokens), list[int]()
        self._check("The schema cannot be enforced", "Mend it, or leave that keyword out.")

    def copy(self) -> "Guide":
        other = copy.copy(self)
        other._matcher = self._matcher.deep_copy()
        return other

    def restrict(self, scores: Floats, new: Ids) -> None:
        self._follow(new)
        may_end = self._matcher.is_accepting()
        allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(scores)] > 0
        allowed[self._end_tokens] = may_end
        if not allowed.any():
            raise GlassformerError(
                f"No token of this model's can go on from {self._vocabulary.text(new)[-40:]!r} as the schema asks. "
                "Use a model whose vocabulary can spell it."
            )
        scores[~allowed] = -np.inf

    def is_complete(self, new: Ids) -> bool:
        """Nothing could follow."""
        self._follow(new)
        return self._matcher.is_stopped()

    def _follow(self, new: Ids) -> None:
        spelled = [token for token in new if self._vocabulary.spellings[token]]  # a checkpoint may force others
        shared = shared_length(self._read, spelled)
        self._matcher.rollback(len(self._read) - shared)
        if spelled[shared:]:
            self._matcher.consume_tokens(spelled[shared:])
        self._read = spelled
        self._check("The text could not be held to its schema", "Try a simpler one.")

    def _check(self, what: str, remedy: str) -> None:
        if self._matcher.is_error():
            cause = re.sub(r"^(at \d+\(\d+\): )+", "", self._matcher.get_error().partition("\n")[0])
            raise GlassformerError(f"{what}: {cause[:200]}. {remedy}")


def _spell(tokenizer: Tokenizer, token: int) -> bytes:
    if token in tokenizer.special_ids:
        return piece if (piece := tokenizer.piece(token)) in _MARKERS else b""
    spelling = tokenizer.spell(token)
    for pattern, tidy in tokenizer.tidying:
        spelling = re.sub(pattern, tidy, spelling.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return spelling
