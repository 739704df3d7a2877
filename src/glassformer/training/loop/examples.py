"""What every task comes down to: tokens to read, and the answer that is wanted at each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.nn.transformer import Transformer

Numbers = NDArray[np.int32]
NO_ANSWER = -1
_RULED_OUT = -1e4  # as a logit


def numbers(values: Sequence[int] | NDArray[np.integer]) -> Numbers:
    return np.array(values, np.int32)


@dataclass(frozen=True, slots=True)
class Example:
    ids: Numbers  # [T]: what the last stack reads
    answers: Numbers  # [T], with NO_ANSWER where nothing is asked; [1] for a sentence label; [2] for a span
    source: Numbers | None = None  # what an encoder-decoder's encoder reads, or the first of two texts to compare
    segments: Numbers | None = None  # [T], of a pair
    # How alike the two texts to compare are, the reference's margin between two replies, or a regression's number.
    score: float | None = None
    rejected: "Example | None" = None  # the same prompt with a worse reply
    weights: NDArray[np.float32] | None = None  # [T]: how much each answer counts, where not all count alike
    labels: Numbers | None = None  # all that the text has, where it may have several
    negatives: tuple[Numbers, ...] = ()  # texts that do not belong with `source`, as `ids` does

    @classmethod
    def of_next_tokens(cls, ids: Numbers) -> "Example":
        return cls(ids[:-1], ids[1:])

    @property
    def lengths(self) -> tuple[int, int]:
        other = self.rejected.ids if self.rejected else self.source
        return len(self.ids) + sum(map(len, self.negatives)), 0 if other is None else len(other)

    @property
    def asked(self) -> int:
        return 1 if self.rejected else int(np.count_nonzero(self.answers != NO_ANSWER))


@dataclass(frozen=True)
class Batch:
    """Examples padded on the right. `real`, the padding mask, is None where nothing is padded."""

    ids: Tensor  # [B, T], and below those rows any negatives
    real: Tensor | None
    source: Tensor | None  # [B, S]
    source_real: Tensor | None
    asked: Tensor | None  # [N]: where in the B·T positions an answer is wanted; None for everywhere
    answers: Tensor  # [N]
    segments: Tensor | None = None  # [B, T]
    scores: Tensor | None = None  # [B]
    rejected: "Batch | None" = None
    weights: Tensor | None = None  # [N]
    labels: Tensor | None = None  # [B, most labels of a text], padded with NO_ANSWER

    @classmethod
    def of(cls, examples: Sequence[Example], device: torch.device) -> "Batch":
        def tensor(array: NDArray[np.generic] | None) -> Tensor | None:
            return None if array is None else torch.from_numpy(array).to(device)

        ids, real = _pad([one.ids for one in examples] + [ids for one in examples for ids in one.negatives], 0)
        sources = [one.source for one in examples if one.source is not None]
        source, source_real = _pad(sources, 0) if sources else (None, None)
        answers = _pad([one.answers for one in examples], NO_ANSWER)[0].ravel()
        asked = np.flatnonzero(answers != NO_ANSWER)
        segments = [one.segments for one in examples if one.segments is not None]
        scores = [one.score for one in examples if one.score is not None]
        rejected = [one.rejected for one in examples if one.rejected]
        labels = [one.labels for one in examples if one.labels is not None]
        return cls(
            ids=torch.from_numpy(ids).to(device),
            real=tensor(real),
            source=tensor(source),
            source_real=tensor(source_real),
            asked=tensor(asked if len(asked) < len(answers) else None),
            answers=torch.from_numpy(answers[asked]).to(device),
            segments=tensor(_pad(segments, 0)[0] if segments else None),
            scores=tensor(np.array(scores) if scores else None),
            rejected=cls.of(rejected, device) if rejected else None,
            weights=tensor(_weights(examples)),
            labels=tensor(_pad(labels, NO_ANSWER)[0] if labels else None),
        )

    def without_padding(self, tap: str, values: Tensor) -> Tensor:
        """A tap's values [B, T, n] -> [real tokens, n]"""
        real = self.source_real if self.source is not None and tap.startswith("encoder") else self.real
        return values.flatten(0, 1) if real is None else values[real]

    def logits(self, network: Transformer, taps: Taps = NO_TAPS) -> Tensor:
        """[N, V]. The head runs only where an answer is wanted. For a span, V is the positions."""
        # No real token of a decoder can see padding on the right, so only pooling needs to know of it.
        real = None if network.plan.last_stack.causal and not network.plan.head.pooling else self.real
        if self.source is None:
            logits = network(self.ids, real=real, segments=self.segments, at=self.asked, taps=taps)
            if network.plan.head.kind == "span":  # [B, T, 2] -> [B, 2, T]
                logits = (logits if real is None else logits.masked_fill(~real[..., None], _RULED_OUT)).mT.contiguous()
            return logits.flatten(0, -2)
        masks = {"real": self.source_real, "target_real": real}
        return network(self.source, self.ids, **masks, at=self.asked, taps=taps).flatten(0, -2)


def padded_tokens(examples: Sequence[Example]) -> int:
    return len(examples) * sum(map(max, zip(*(one.lengths for one in examples), strict=True)))


def _weights(examples: Sequence[Example]) -> NDArray[np.float32] | None:
    if all(one.weights is None for one in examples):
        return None
    each = (np.ones(one.asked) if one.weights is None else one.weights[one.answers != NO_ANSWER] for one in examples)
    return np.concatenate([*each], dtype=np.float32)


def _pad(rows: Sequence[Numbers], filler: int) -> tuple[NDArray[np.int64], NDArray[np.bool_] | None]:
    lengths = np.array([len(row) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    table = np.full(real.shape, filler, np.int64)
    table[real] = np.concatenate(rows)
    return table, None if real.all() else real


Loss = Callable[[Transformer, Batch, Taps], Tensor]  # summed over the batch's answers
