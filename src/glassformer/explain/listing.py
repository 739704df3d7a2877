"""What a page is told of the models that it may ask, be they on a server or in the page itself."""

from dataclasses import asdict

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.hub import BUILTIN_FOLDER
from glassformer.decoding.settings import read_settings
from glassformer.explain.examples import examples_for
from glassformer.explain.page_data import Plain
from glassformer.text.pairs import PAIR_BREAK, Pair

LIMITS = {
    "characters": 5_000,
    "tokens": 512,  # in each stack
    "written": 128,  # new tokens
    "selection": 32,  # tokens that ask as one word
}


def listed(name: str, checkpoint: Checkpoint, tokens: int) -> Plain:
    """It takes texts of so many tokens."""
    plan = checkpoint.plan
    writes = plan.head.kind == "next-token"
    ends = read_settings(checkpoint.generation, plan.head.outputs, {}).end_tokens if writes else ()
    examples = [asdict(one) for one in examples_for(checkpoint)]
    facts = {"name": name, "kind": plan.kind, "tokens": tokens, "ends": ends, "examples": examples}
    return facts | {"pairs": not writes, "chineseOnly": checkpoint.folder.parent == BUILTIN_FOLDER}


def as_typed(checkpoint: Checkpoint, text: str) -> str | Pair:
    """In a page, a tab parts the two texts of a pair, unless the model writes."""
    first, _, second = text.partition(PAIR_BREAK)
    if checkpoint.plan.head.kind == "next-token" or not first.strip():
        return text
    return Pair(first, second) if second.strip() else first
