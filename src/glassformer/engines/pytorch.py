"""The engines that run `nn/` itself: on any device, and with edits."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from glassformer.engines.interface import Floats, Ids, Session, batches
from glassformer.nn import Cache, Taps, Transformer
from glassformer.nn.taps import NO_TAPS

BATCH_TOKENS = 8192


class ReferenceEngine:
    """Padded batches, and a key-value cache."""

    batch_tokens = BATCH_TOKENS

    def __init__(self, network: Transformer, taps: Taps = NO_TAPS) -> None:
        self.network = network
        self.taps = taps
        self.device = next(network.parameters()).device

    @torch.no_grad()
    def vectors(self, inputs: Sequence[Ids]) -> Iterator[Floats]:
        stack = self.network.encoder if self.network.spec.encoder_layers else self.network.decoder
        for batch in batches([len(ids) for ids in inputs], self.batch_tokens, padded=True):
            ids, real = self.pad(inputs[batch])
            for row, vectors in zip(inputs[batch], stack(ids, real=real, taps=self.taps), strict=True):
                yield _to_numpy(vectors[-len(row) :])

    @torch.no_grad()
    def logits(
        self, inputs: Sequence[Ids], targets: Sequence[Ids] | None = None, at: Sequence[Ids] | None = None
    ) -> Iterator[Floats]:
        scored = targets or inputs
        lengths = [max(len(source), len(target)) for source, target in zip(inputs, scored, strict=True)]
        for batch in batches(lengths, self.batch_tokens, padded=True):
            ids, real = self.pad(inputs[batch])
            target_ids, target_real = self.pad(targets[batch]) if targets else (None, None)
            logits = self.network(ids, target_ids, real=real, target_real=target_real, taps=self.taps)
            for index, row in enumerate(logits, start=batch.start):
                row = row[-len(scored[index]) :]
                yield _to_numpy(row if at is None else row[list(at[index])])

    def session(self, rows: int, sources: Sequence[Ids] | None = None) -> Session:
        return _CachedSession(self, sources)

    def pad(self, rows: Sequence[Ids]) -> tuple[Tensor, Tensor | None]:
        """Ids [B, T] padded on the left, so that all rows end together, and which of them are real."""
        lengths = [len(row) for row in rows]
        longest = max(lengths)
        ids = torch.tensor([[0] * (longest - len(row)) + list(row) for row in rows], device=self.device)
        if min(lengths) == longest:
            return ids, None
        return ids, (torch.arange(longest, 0, -1) <= torch.tensor(lengths)[:, None]).to(self.device)


class EditedEngine(ReferenceEngine):
    """One whole text at a time, with no padding and no cache.

    An edit then meets the shapes that a trace shows, and may change what a cache takes for granted,
    such as that a token cannot see ahead.
    """

    batch_tokens = 0

    def session(self, rows: int, sources: Sequence[Ids] | None = None) -> Session:
        return _UncachedSession(self, rows, sources)


class _CachedSession:
    def __init__(self, engine: ReferenceEngine, sources: Sequence[Ids] | None) -> None:
        self._engine = engine
        self._cache = Cache()
        self._memory: Tensor | None = None
        self._memory_real: Tensor | None = None
        if sources:
            ids, self._memory_real = engine.pad(sources)
            with torch.no_grad():
                self._memory = engine.network.encoder(ids, real=self._memory_real)

    @torch.no_grad()
    def feed(self, tokens: Sequence[Ids]) -> Floats:
        network, (ids, real) = self._engine.network, self._engine.pad(tokens)
        x = network.decoder(ids, real=real, memory=self._memory, memory_real=self._memory_real, cache=self._cache)
        return _to_numpy(network.head(x[:, -1]))

    def select(self, rows: Sequence[int]) -> None:
        self._cache.select(list(rows))
        if self._memory is not None:
            self._memory = self._memory[list(rows)]
        if self._memory_real is not None:
            self._memory_real = self._memory_real[list(rows)]

    def rewind(self, length: int) -> None:
        self._cache.rewind(length)


class _UncachedSession:
    def __init__(self, engine: ReferenceEngine, rows: int, sources: Sequence[Ids] | None) -> None:
        self._engine = engine
        self._sources = sources
        self._texts: list[list[int]] = [[] for _ in range(rows)]

    def feed(self, tokens: Sequence[Ids]) -> Floats:
        self._texts = [[*text, *new] for text, new in zip(self._texts, tokens, strict=True)]
        inputs, targets = (self._sources, self._texts) if self._sources else (self._texts, None)
        return np.concatenate(list(self._engine.logits(inputs, targets, at=[[-1]] * len(inputs))))

    def select(self, rows: Sequence[int]) -> None:
        self._texts = [self._texts[row] for row in rows]
        self._sources = self._sources and [self._sources[row] for row in rows]

    def rewind(self, length: int) -> None:
        self._texts = [self._texts[0][:length]]


def _to_numpy(tensor: Tensor) -> Floats:
    return tensor.to("cpu", torch.float32).numpy()
