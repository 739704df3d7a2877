"""What the model made of a text, read from the traced run itself: at the end, and after each layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.scores import best
from glassformer.engines.interface import Floats
from glassformer.engines.pytorch import to_numpy
from glassformer.explain.trace import Origin, Trace, read_only
from glassformer.nn.heads import pooled_position
from glassformer.tasks.labels import Entity, join_tags, rank_labels
from glassformer.tasks.prediction import Candidate, candidates
from glassformer.tasks.questions import Marked, best_answers

TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.5, 2.0)
TOP_PS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0)
SHOWN = 8  # candidates


@dataclass(frozen=True)
class Answer:
    positions: list[int]  # where it is read: the last token, the blanks, ...
    choices: list[list[Candidate]]  # at each of those, unless the answer is a text or entities
    written: str | None = None
    entities: list[Entity] | None = None


@dataclass(frozen=True)
class Sampling:
    """How TEMPERATURES and TOP_PS reshape the chances of the likeliest tokens."""

    ids: list[int]
    chances: list[list[float]]  # [temperatures][tokens]
    kept: list[list[int]]  # [temperatures][top-ps]: how many tokens stay in the draw
    mass: list[list[float]]  # and their chances' sum


@dataclass(frozen=True)
class Step:
    """The answer at one position."""

    choices: list[Candidate]
    by_layer: list[list[Candidate]]  # the same, were each block the last
    sampling: Sampling | None


def answer_positions(checkpoint: Checkpoint, ids: list[int]) -> list[int]:
    """`ids` are the last stack's. There are none for a model with no head, or a text with no blank."""
    plan = checkpoint.plan
    if plan.head.kind == "sentence-label":
        return pooled_position(plan.head, torch.tensor([ids])).tolist()
    if plan.head.kind == "masked-token":
        return [at for at, token in enumerate(ids) if token == checkpoint.tokenizers.target.mask_id]
    if plan.head.kind in ("token-label", "span") or plan.kind == "encoder-decoder":
        return list(range(len(ids)))
    return [len(ids) - 1] if plan.head.kind == "next-token" else []


def read_answer(trace: Trace, top: int = SHOWN) -> Answer:
    checkpoint, stack = trace.origin.checkpoint, list(trace.tokens)[-1]
    text, tokens = trace.texts[stack], trace.tokens[stack]
    positions = answer_positions(checkpoint, tokens.ids)
    if trace.plan.kind == "encoder-decoder" and not trace.plan.head.pooling:
        return Answer(positions, [], written=text)
    if "logits" not in trace:
        return Answer(positions, [])
    if trace.plan.head.kind == "token-label":
        names = join_tags(checkpoint, text, tokens.offsets, read_only(trace["logits"]))
        return Answer(positions, [], entities=list(names))
    if trace.plan.head.kind == "span":
        marked = Marked(text, tokens.offsets, read_only(trace["logits"]))
        shift, found = marked.passage_start, [one for _, one in best_answers([marked], 1)]
        spans = [Entity(one.text, "", one.start + shift, one.end + shift, one.score) for one in found]
        return Answer(positions, [], entities=spans)
    return Answer(positions, [likeliest(checkpoint, logits_at(trace, at), top) for at in positions])


def read_step(trace: Trace, position: int) -> Step:
    checkpoint, logits = trace.origin.checkpoint, logits_at(trace, position)
    if trace.plan.head.kind == "span":  # its softmax is over the tokens
        chances = trace["logits"].softmax(dim=0)[position].tolist()
        return Step([*map(Candidate, trace.plan.head.labels, chances)], [], None)
    early = []
    if all(name in trace for name in block_outputs(trace.origin)):
        rows = early_logits(trace, [position])[:, 0]
        if np.allclose(rows[-1], logits, rtol=0.02, atol=0.02):  # or the head has changed since the trace was made
            early = [likeliest(checkpoint, row, 3) for row in rows]
    sampling = _sampling(logits) if trace.plan.head.kind == "next-token" else None
    return Step(likeliest(checkpoint, logits, SHOWN), early, sampling)


def logits_at(trace: Trace, position: int) -> Floats:
    return read_only(trace["logits"])[0 if trace.plan.head.kind == "sentence-label" else position]


def likeliest(checkpoint: Checkpoint, logits: Floats, top: int) -> list[Candidate]:
    if checkpoint.plan.head.scores_tokens:
        return candidates(checkpoint.tokenizers.target, logits, top)
    return [Candidate(one.label, one.score) for one in rank_labels(checkpoint, logits)[:top]]


def block_outputs(origin: Origin) -> list[str]:
    """The taps after the last stack's blocks."""
    stack = origin.network.last_stack
    return [f"{stack.plan.name}.{layer}.output" for layer in range(len(stack.blocks))]


def early_logits(trace: Trace, positions: Sequence[int]) -> Floats:
    """[layers, positions, outputs]: each block's output, put straight through the last norm and the head."""
    run, network = trace.origin.run, trace.origin.network
    vectors = torch.stack([trace[name][list(positions)] for name in block_outputs(trace.origin)])
    return to_numpy(run(network.head, run(network.last_stack.output_norm, vectors.to(next(network.parameters())))))


def _sampling(logits: Floats) -> Sampling:
    ranked = np.sort(logits)[::-1].astype(np.float64)
    chances = np.exp((ranked - ranked[0]) / np.array(TEMPERATURES)[:, None])  # [temperatures, vocabulary]
    chances /= chances.sum(axis=1, keepdims=True)
    sums = chances.cumsum(axis=1)
    kept = np.array([[row.searchsorted(p) + 1 if p < 1 else len(row) for p in TOP_PS] for row in sums])
    mass = np.take_along_axis(sums, kept - 1, axis=1)
    return Sampling(best(logits, SHOWN).tolist(), chances[:, :SHOWN].tolist(), kept.tolist(), mass.tolist())
