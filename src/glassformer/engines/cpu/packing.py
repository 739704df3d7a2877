"""Copying weights into the layout that the kernels read, a few rows at a time."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from glassformer.checkpoints.arrays import widened
from glassformer.engines.cpu.layout import CACHE_LINE, PANEL, STRIP, STRIPS, padded
from glassformer.engines.cpu.memory import Memory, allocate
from glassformer.engines.cpu.products.formats import Format, Rounded
from glassformer.engines.cpu.products.instruction_sets import InstructionSet
from glassformer.engines.interface import Floats
from glassformer.engines.machine import thread_count
from glassformer.errors import log

Matrix = Sequence[np.ndarray]  # parts [outputs, inputs], one below the other

_CHUNK_WEIGHTS = 1 << 17  # packed at a time, so that the temporary copies stay in the cache
LONG_WEIGHTS = 200_000_000  # rounding so many takes long enough to say so


class Packer:
    """Lays weights out one after another, and then copies them all into one block. Each method returns an offset."""

    def __init__(self, cpu: InstructionSet) -> None:
        self._cpu, self._bytes, self._rounded = cpu, CACHE_LINE, 0  # an offset of 0 stands for nothing
        self._copies: list[tuple[slice, Callable[[np.ndarray], object]]] = []

    def vector(self, values: np.ndarray) -> int:
        """Numbers in fp32, followed by zeros up to a whole panel."""
        whole = np.zeros(padded(values.size), np.float32)
        whole[: values.size] = widened(values).ravel()
        return self._place(whole.nbytes, lambda room: np.copyto(room, whole.view(np.uint8)))

    def matrices(self, experts: Sequence[Sequence[Matrix]], kind: Format, factor: Floats | None = None) -> int:
        """Each input's weights are multiplied by its `factor`.

        One expert's panels follow another's. Where an expert has two matrices, their panels alternate.
        """
        outputs, inputs = sum(map(len, experts[0][0])), experts[0][0][0].shape[1]
        shape = STRIPS, len(experts), padded(outputs) // PANEL, len(experts[0]), kind.strip_bytes(inputs)
        self._rounded += isinstance(kind, Rounded) * len(experts) * len(experts[0]) * outputs * inputs

        def copy(room: np.ndarray) -> None:
            for number, matrices in enumerate(experts):
                for place, parts in enumerate(matrices):
                    self._pack_matrix(parts, kind, factor, room.reshape(shape)[:, number, :, place])

        return self._place(int(np.prod(shape)), copy)

    def pack(self) -> Memory:
        block = allocate(self._bytes)
        copies = [partial(copy, block.bytes[place]) for place, copy in self._copies]
        with ThreadPoolExecutor(thread_count()) as pool:
            try:
                with suppress(RuntimeError):  # once the main thread has ended, Python lends no helpers
                    for number, copy in enumerate(copies):
                        copies[number] = partial(pool.submit(copy).result)
                for finish in self._with_progress(copies) if self._rounded >= LONG_WEIGHTS else copies:
                    finish()
            finally:
                pool.shutdown(cancel_futures=True)  # on Ctrl-C
        return block

    def _with_progress(self, copies: Sequence[Callable[[], object]]) -> Iterable[Callable[[], object]]:
        from rich.console import Console
        from rich.progress import track

        log.info("Rounding %s million weights. They are kept for next time.", f"{self._rounded // 10**6:,}")
        console = Console(stderr=True)
        return track(copies, "Rounding", console=console, transient=True, disable=not console.is_terminal)

    def _place(self, count: int, copy: Callable[[np.ndarray], object]) -> int:
        first, self._bytes = self._bytes, self._bytes + padded(count, CACHE_LINE)
        self._copies.append((slice(first, first + count), copy))
        return first

    def _pack_matrix(self, parts: Matrix, kind: Format, factor: Floats | None, room: np.ndarray) -> None:
        """`room` is [STRIPS, panels, bytes of a strip]."""
        inputs = parts[0].shape[1]
        chunk = padded(max(1, _CHUNK_WEIGHTS // inputs))
        for first in range(0, sum(map(len, parts)), chunk):
            rows = _rows(parts, first, first + chunk)
            if factor is not None:
                rows = widened(rows) * widened(factor)
            if len(rows) % PANEL:
                rows = np.pad(widened(rows), [(0, -len(rows) % PANEL), (0, 0)])
            strips = kind.pack(rows.reshape(-1, STRIP, inputs), self._cpu).reshape(-1, STRIPS, room.shape[-1])
            room[:, first // PANEL :][:, : len(strips)] = strips.swapaxes(0, 1)


def _rows(parts: Matrix, start: int, end: int) -> np.ndarray:
    """np.concatenate(parts)[start:end], without copying the rest."""
    pieces = []
    for part in parts:
        pieces.append(part[max(start, 0) : max(end, 0)])
        start, end = start - len(part), end - len(part)
    pieces = [piece for piece in pieces if len(piece)]
    return np.concatenate([*map(widened, pieces)]) if len(pieces) > 1 else pieces[0]
