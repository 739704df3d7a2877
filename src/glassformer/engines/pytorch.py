"""The engine that runs nn/ itself, on any device: padded batches, and a key-value cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from glassformer.engines.interface import Floats, Handle, Ids, Segments, batches
from glassformer.engines.runner import Runner
from glassformer.nn.cache import Cache, LayerCache
from glassformer.nn.taps import NO_TAPS, Taps


@dataclass(frozen=True)
class Batch:
    """The state of the sequences that took a step together. A later step makes a new one, so forks can share it."""

    cache: Cache
    lengths: list[int]
    memory: Tensor | None  # [B, S, W]
    memory_real: Tensor | None


@dataclass
class Row:
    source: Tensor | None  # [S, W]: the encoder's output
    batch: Batch
    index: int = 0
    length: int = 0

    def fork(self, length: int) -> "Row":
        return replace(self, length=length)

    def take_back(self, tokens: int) -> None:
        self.length -= tokens

    def is_whole_in(self, batch: Batch) -> bool:
        return self.batch is batch and 0 < self.length == batch.lengths[self.index]


class TorchEngine:
    batch_tokens, is_same_in_any_batch = 8192, False

    def __init__(self, run: Runner, taps: Taps = NO_TAPS) -> None:
        self.run, self.network, self.device, self.taps = run, run.network, run.device, taps

    def vectors(self, inputs: Sequence[Ids], segments: Segments = None) -> Iterator[Floats]:
        return map(to_numpy, self.encode(inputs, segments))

    def logits(
        self,
        inputs: Sequence[Ids],
        targets: Sequence[Ids] | None = None,
        at: Sequence[Ids] | None = None,
        segments: Segments = None,
    ) -> Iterator[Floats]:
        scored = targets or inputs
        lengths = [max(len(source), len(target)) for source, target in zip(inputs, scored, strict=True)]
        for batch in batches(lengths, self.batch_tokens, padded=True):
            ids, real = self.pad(inputs[batch])
            others, others_real = self.pad(targets[batch]) if targets else (None, None)
            options: dict[str, Any] = {
                "target_ids": others,
                "real": real,
                "target_real": others_real,
                "taps": self.taps,
            }
            logits = self.run(self.network, ids, segments=self.pad(segments[batch])[0] if segments else None, **options)
            for index, row in enumerate(logits, start=batch.start):
                row = row[-len(scored[index]) :]
                yield to_numpy(row if at is None else row[list(at[index])])

    def start(self, sources: Sequence[Ids]) -> list[Handle]:
        outputs = self.encode(sources) if any(sources) else [None] * len(sources)
        return [Row(output, Batch(Cache(), [], None, None)) for output in outputs]

    def step(
        self, handles: Sequence[Row], tokens: Sequence[Ids], *, each: bool = False, normalised: bool = False
    ) -> Floats:
        batch = pick_rows(handles) if are_together(handles) else _join_rows(handles)
        for index, (row, new) in enumerate(zip(handles, tokens, strict=True)):
            row.batch, row.index, row.length = batch, index, row.length + len(new)
            batch.lengths.append(row.length)
        ids, real = self.pad(tokens)
        past: dict[str, Any] = {"cache": batch.cache, "memory": batch.memory, "memory_real": batch.memory_real}
        x = self.run(self.network.decoder, ids, real=real, **past)
        wanted = x[:, -1] if not each else x.flatten(0, 1) if real is None else x[real]
        return to_numpy(self.run(self.network.head, wanted), normalised)

    def pad(self, rows: Sequence[Ids]) -> tuple[Tensor, Tensor | None]:
        """Ids [B, T] padded on the left, so that all rows end together, and their padding mask."""
        longest = max(map(len, rows))
        ids = torch.tensor([[0] * (longest - len(row)) + list(row) for row in rows], device=self.device)
        return ids, None if min(map(len, rows)) == longest else _real([*map(len, rows)], self.device)

    def encode(self, inputs: Sequence[Ids], segments: Segments = None) -> Iterator[Tensor]:
        """The first stack's output for each input, [tokens, width]."""
        stack = self.network.get_submodule(self.network.plan.first_stack.name)
        for batch in batches([len(ids) for ids in inputs], self.batch_tokens, padded=True):
            ids, real = self.pad(inputs[batch])
            own = self.pad(segments[batch])[0] if segments else None
            x = self.run(stack, ids, real=real, segments=own, taps=self.taps)
            for row, vectors in zip(inputs[batch], x, strict=True):
                yield vectors[-len(row) :]


def are_together(rows: Sequence[Row]) -> bool:
    return all(row.is_whole_in(rows[0].batch) for row in rows)


def pick_rows(rows: Sequence[Row]) -> Batch:
    """The usual step: some rows of the last batch go on, and beam search repeats the good ones."""
    old, indices = rows[0].batch, [row.index for row in rows]
    chosen = slice(None) if indices == list(range(len(old.lengths))) else indices

    def pick(x: Any) -> Any:
        return None if x is None else tuple(map(pick, x)) if isinstance(x, tuple) else x[chosen]

    layers = {layer: LayerCache(pick(one.own), pick(one.cross)) for layer, one in old.cache.layers.items()}
    return Batch(Cache(pick(old.cache.real), layers), [], pick(old.memory), pick(old.memory_real))


def _join_rows(rows: Sequence[Row]) -> Batch:
    """Sequences that are new, cut short or from other batches. Cross-attention makes its keys and values again."""
    cache, sources = Cache(), [row.source for row in rows if row.source is not None]
    if begun := next((row for row in rows if row.length), None):
        pasts = [_past(row if row.length else begun.fork(0)) for row in rows]
        for layer, of_rows in enumerate(zip(*pasts, strict=True)):
            k, v = (_pad(one).transpose(1, 2) for one in zip(*of_rows, strict=True))
            cache.layers[layer].add(k, v)
        cache.real = _real([row.length for row in rows], k.device)
    if not sources:
        return Batch(cache, [], None, None)
    return Batch(cache, [], _pad(sources), _real([*map(len, sources)], sources[0].device))


def _past(row: Row) -> list[list[Tensor]]:
    """Each layer's keys and values of one sequence, [length, G, D]."""
    cache = row.batch.cache
    assert cache.real is not None
    places = cache.real[row.index].nonzero()[: row.length, 0]
    return [[x[row.index].transpose(0, 1)[places] for x in layer.own or ()] for layer in cache.layers.values()]


def _pad(rows: Sequence[Tensor]) -> Tensor:
    return pad_sequence(list(rows), batch_first=True, padding_side="left")


def _real(lengths: list[int], device: torch.device) -> Tensor:
    return (torch.arange(max(lengths), 0, -1) <= torch.tensor(lengths)[:, None]).to(device)


def to_numpy(tensor: Tensor, normalised: bool = False) -> Floats:
    return (tensor.float().log_softmax(dim=-1) if normalised else tensor).to("cpu", torch.float32).numpy()
