"""Writing with a step whose tensors never move, so that torch.compile takes it as one graph and CUDA can replay it.

A GPU does a token's arithmetic sooner than Python can ask for it. Prompts and all else run as in pytorch.py.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from glassformer.engines.interface import Floats, Ids
from glassformer.engines.pytorch import Batch, Row, TorchEngine, are_together, pick_rows, to_numpy
from glassformer.engines.runner import Runner
from glassformer.errors import blaming
from glassformer.nn.cache import Cache, LayerCache
from glassformer.nn.transformer import Transformer

BACKEND = "inductor"
LEAST_SLOTS = 256


@dataclass
class _FixedLayer(LayerCache):
    """nn/ expects the new token last. So it goes to the last slot for this step, and to its own for those to come."""

    slots: Tensor = field(kw_only=True)  # [2]

    def add(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        assert self.own is not None
        for kept, new in zip(self.own, (k, v), strict=True):
            kept.index_copy_(2, self.slots, new.expand(-1, -1, 2, -1))
        return self.own


class _FixedCache(Cache):
    def add_tokens(self, real: Tensor) -> Tensor:
        assert self.real is not None
        return torch.cat([self.real[:, :-1], real], dim=1)


def _step(network: Transformer, ids: Tensor, cache: Cache, memory: Tensor | None, memory_real: Tensor | None) -> Tensor:
    """[B, 1] -> [B, V]. Taking it twice changes nothing more."""
    return network.head(network.decoder(ids, cache=cache, memory=memory, memory_real=memory_real)[:, -1])


class _Room:
    """A cache of fixed size, and the step that is bound to it. One batch after another moves in."""

    def __init__(self, network: Transformer, like: Batch, size: tuple[int, int, int]) -> None:
        rows, slots, sources = self.size = size
        assert like.cache.real is not None
        self.ids = like.cache.real.new_zeros(rows, 1, dtype=torch.long)
        self.real, self.slots = like.cache.real.new_zeros(rows, slots), self.ids.new_full([2], slots - 1)
        self.memory_real = None if like.memory is None else self.real.new_zeros(rows, sources)
        self.layers: dict[int, LayerCache] = {
            layer: _FixedLayer(_resized(one.own, rows, slots), _resized(one.cross, rows, sources), slots=self.slots)
            for layer, one in like.cache.layers.items()
        }
        self.batch, self.filled = like, 0
        memory = None if like.memory is None else like.memory.new_zeros(())  # unread: its keys and values are cached
        step = torch.compile(_step, fullgraph=True, backend=BACKEND, isolate_recompiles=True)  # type: ignore[call-overload]
        self._step: Callable[[], Tensor] = partial(
            step, network, self.ids, _FixedCache(self.real, self.layers), memory, self.memory_real
        )
        with blaming("PyTorch cannot compile the step here", "Use the auto engine."):
            if self.ids.is_cuda:
                self._step = _captured(self._step, self.ids.device)
            else:
                self._step()

    def move_in(self, batch: Batch) -> None:
        assert batch.cache.real is not None
        _fill(self.real, batch.cache.real)
        for kept, given in zip(self.layers.values(), batch.cache.layers.values(), strict=True):
            for fixed, x in zip(_tensors(kept), _tensors(given), strict=True):
                _fill(fixed, x)
        if self.memory_real is not None and batch.memory_real is not None:
            _fill(self.memory_real, batch.memory_real)
        self.batch, self.filled = batch, batch.cache.real.shape[1]

    def move_out(self) -> None:
        """The batch gets a copy of what it has read here."""
        if self.filled:
            rows, cache = len(self.batch.lengths), self.batch.cache
            cache.real = self.real[:rows, : self.filled].clone()
            for layer, one in self.layers.items():
                cache.layers[layer] = replace(cache.layers[layer], own=_resized(one.own, rows, self.filled))
        self.filled = 0

    def step(self, tokens: Sequence[Ids]) -> Tensor:
        self.ids[: len(tokens)] = torch.tensor(tokens)
        self.slots[0] = self.filled
        logits = self._step()[: len(tokens)]
        self.real[:, self.filled] = True
        self.filled += 1
        return logits


class GraphEngine(TorchEngine):
    def __init__(self, run: Runner) -> None:
        super().__init__(run)
        self._room: _Room | None = None
        self._turn = threading.Lock()

    def step(
        self, handles: Sequence[Row], tokens: Sequence[Ids], *, each: bool = False, normalised: bool = False
    ) -> Floats:
        with self._turn, self.run.answering():
            is_plain = are_together(handles) and all(len(new) == 1 for new in tokens)
            if not (is_plain and self._holds(handles)):
                if self._room:
                    self._room.move_out()
                if not (is_plain and self._make_room(handles)):
                    return super().step(handles, tokens, each=each, normalised=normalised)
            assert self._room
            for row in handles:
                row.batch.lengths[row.index] = row.length = row.length + 1
            return to_numpy(self._room.step(tokens), normalised)

    def _holds(self, rows: Sequence[Row]) -> bool:
        room, batch = self._room, rows[0].batch
        is_whole = [row.index for row in rows] == list(range(len(batch.lengths)))
        return room is not None and room.batch is batch and is_whole and 0 < room.filled < room.size[1]

    def _make_room(self, rows: Sequence[Row]) -> bool:
        """It grows by doubling. False if padding has made the batch longer than the context."""
        batch, context = pick_rows(rows), self.network.plan.context
        assert batch.cache.real is not None
        needed = len(rows), batch.cache.real.shape[1] + 1, 0 if batch.memory is None else batch.memory.shape[1]
        if needed[1] > context:
            return False
        is_new_call = not self._room or self._room.batch is not rows[0].batch  # or some texts have only ended
        is_too_large = is_new_call and self._room and self._room.size[0] > 4 * len(rows)
        size = self._room.size if self._room and not is_too_large else (0, 0, 0)
        if any(need > have for need, have in zip(needed, size, strict=True)):
            count, slots, sources = (1 << (max(pair) - 1).bit_length() for pair in zip(needed, size, strict=True))
            self._room = _Room(self.network, batch, (count, min(max(slots, LEAST_SLOTS), context), sources))
        assert self._room
        self._room.move_in(batch)
        for index, row in enumerate(rows):
            row.batch, row.index = batch, index
            batch.lengths.append(row.length)
        return True


def _captured(step: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """The same, as a CUDA graph. It is first run on a side stream, where it compiles and libraries set up."""
    with torch.cuda.device(device):
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            step()
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            logits = step()

    def replay(_owner_of_the_inputs: object = step) -> Tensor:
        graph.replay()
        return logits

    return replay


def _tensors(layer: LayerCache) -> list[Tensor]:
    return [*(layer.own or ()), *(layer.cross or ())]


def _resized(pair: tuple[Tensor, Tensor] | None, rows: int, tokens: int) -> tuple[Tensor, Tensor] | None:
    """Copies of k and v [B, G, K, D], cut or filled up with zeros."""
    if pair is None:
        return None
    k, v = (_fill(x.new_empty(rows, x.shape[1], tokens, x.shape[3]), x[:rows, :, :tokens]) for x in pair)
    return k, v


def _fill(fixed: Tensor, x: Tensor) -> Tensor:
    fixed.zero_()[tuple(map(slice, x.shape))] = x
    return fixed
