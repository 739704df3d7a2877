"""A tokenizer as data for the page, where a library cuts texts and tables spell the tokens."""

import json
from typing import Any

from glassformer.text.pipeline import PipelineTokenizer
from glassformer.text.tokenizer import Tokenizer


def runs_in_page(tokenizer: Tokenizer) -> bool:
    """Only these kinds are known to give the same ids there."""
    if not isinstance(tokenizer, PipelineTokenizer):
        return False
    pipeline = _pipeline(tokenizer)
    model, normaliser = pipeline["model"], pipeline["normalizer"] or {}
    if model["type"] == "BPE":
        return not (normaliser or model["end_of_word_suffix"] or model["continuing_subword_prefix"])
    return model["type"] == "WordPiece" and normaliser.get("type") == "BertNormalizer"


def describe_tokenizer(tokenizer: Tokenizer, tokens: int) -> dict[str, Any]:
    """For a model with so many tokens. Bytes become strings with a character for each."""
    assert isinstance(tokenizer, PipelineTokenizer)
    ids = range(tokens)
    spellings = [tokenizer.spell(token) for token in ids]

    def differing(others: list[bytes]) -> dict[int, str]:
        return {token: other.decode("latin-1") for token, other in enumerate(others) if other != spellings[token]}

    return {
        "pipeline": _pipeline(tokenizer),
        "frame": tokenizer.frame,
        "joint": tokenizer.joint,
        "spellings": [spelling.decode("latin-1") for spelling in spellings],
        "openings": differing([tokenizer.spell(token, first=True) for token in ids]),
        "pieces": differing([tokenizer.piece(token) for token in ids]),
        "tidying": tokenizer.tidying,
        "special": sorted(tokenizer.special_ids),
        "unknown": [token for token in ids if tokenizer.is_unknown(token)],
        "mask": tokenizer.mask_id,
    }


def _pipeline(tokenizer: PipelineTokenizer) -> Any:
    return json.loads(tokenizer.copy_pipeline().to_str())
