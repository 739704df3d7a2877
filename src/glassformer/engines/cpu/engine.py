"""The compiled engine lays texts out as rows, and runs the parts of a program over them."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch

from glassformer.checkpoints.files import FileStamps
from glassformer.engines.cpu import attention, experts, step
from glassformer.engines.cpu.assembly import Assembled, Weights, assemble
from glassformer.engines.cpu.embedding import Embedding
from glassformer.engines.cpu.layout import BLOCK, FLOAT, RUN, RUN_ROWS, Storage
from glassformer.engines.cpu.packing import aligned_bytes
from glassformer.engines.cpu.packing_cache import kept
from glassformer.engines.cpu.pages import PagedText, Pool
from glassformer.engines.interface import Floats, Ids, batches
from glassformer.engines.program import Program

PASS_ROWS = 576  # tokens that go through the layers together: their work array stays in the last cache

# Some rows of the work array: the text whose pages they attend to, and how many they are.
Span = tuple[PagedText, int]


class CompiledEngine:
    """Holds a packed copy of the matrices. Embeddings are looked up in `weights`, which may stay on disk.

    Given the `files` that they are from, the packed weights are kept on disk until one of those changes.
    """

    def __init__(self, program: Program, weights: Weights, precision: str, files: FileStamps | None = None) -> None:
        self.assembled: dict[str, Assembled] = {}
        self._program, self._parts, self._packing = program, program.parts, threading.Lock()
        self._weights, self._storage, self._files = weights, Storage[precision.upper()], files
        steps = {name: part.instructions for name, part in program.parts.items()}
        self._embeddings = {name: Embedding(steps[name], weights) for name in steps}
        attending = (one for name in steps for one in steps[name] if one["op"] == "attend")
        self._head_shapes = {(one["heads"] // one["kv_heads"], one["size"]) for one in attending}
        routes = {name: [one for one in steps[name] if one["op"] == "route"] for name in steps}
        self._experts = {
            name: [max((one[key] for one in routes[name]), default=0) for key in ("experts", "active")]
            for name in steps
        }

    def vectors(self, inputs: Sequence[Ids]) -> Iterator[Floats]:
        for batch in batches([len(ids) for ids in inputs], PASS_ROWS):
            if "encoder" in self._parts:
                yield from self._run_stack("encoder", self._new_texts("encoder", inputs[batch]), inputs[batch])
            else:
                yield from self._decode(self._new_texts("decoder", inputs[batch]), inputs[batch])

    def logits(
        self, inputs: Sequence[Ids], targets: Sequence[Ids] | None = None, at: Sequence[Ids] | None = None
    ) -> Iterator[Floats]:
        for batch in batches([len(ids) for ids in inputs], PASS_ROWS):
            sources = inputs[batch]
            outputs = self._decode(self.start(sources), targets[batch]) if targets else list(self.vectors(sources))
            if self._program.pooling:
                outputs = [x[[self._pooled(ids)]] for x, ids in zip(outputs, (targets or inputs)[batch], strict=True)]
            if at is not None:
                outputs = [x[list(positions)] for x, positions in zip(outputs, at[batch], strict=True)]
            yield from _split(self.head(np.concatenate(outputs)), [len(x) for x in outputs])

    def start(self, sources: Sequence[Ids]) -> list[Any]:
        if "memory" not in self._parts:
            return self._new_texts("decoder", sources)
        memories = self._new_texts("memory", sources)
        for batch in batches([len(ids) for ids in sources], PASS_ROWS):
            work = self._work_array("memory", np.concatenate([*self.vectors(sources[batch])]))
            self._run("memory", work, _extend(memories[batch], sources[batch]))
        return [PagedText(Pool(self._parts["decoder"].slots), memory) for memory in memories]

    def step(self, handles: Sequence[PagedText], tokens: Sequence[Ids], *, each: bool = False) -> Floats:
        return self.head(np.concatenate([x if each else x[-1:] for x in self._decode(handles, tokens)]))

    def head(self, x: Floats) -> Floats:
        """[rows, width] -> [rows, outputs]"""
        return self._run("head", self._work_array("head", x))

    def _new_texts(self, part: str, inputs: Sequence[Ids]) -> list[PagedText]:
        return [PagedText(Pool(self._parts[part].slots)) for _ in inputs]

    def _pooled(self, ids: Ids) -> int:
        words = [at for at, token in enumerate(ids) if token != self._program.pad_token]
        return words[-1] if words and self._program.pooling == "last" else 0

    def _decode(self, texts: Sequence[PagedText], tokens: Sequence[Ids]) -> list[Floats]:
        """Add tokens to texts. Returns the decoder's output for each text's new tokens."""
        # A full piece has a pass to itself, so no pass holds two pieces of one text.
        pieces = [
            (row, ids[first : first + PASS_ROWS])
            for row, ids in enumerate(tokens)
            for first in range(0, len(ids), PASS_ROWS)
        ]
        outputs: list[list[Floats]] = [[] for _ in tokens]
        for batch in batches([len(ids) for _, ids in pieces], PASS_ROWS):
            rows, ids = zip(*pieces[batch], strict=True)
            for row, x in zip(rows, self._run_stack("decoder", [texts[row] for row in rows], ids), strict=True):
                outputs[row].append(x)
        return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in outputs]

    def _run_stack(self, part: str, texts: Sequence[PagedText], tokens: Sequence[Ids]) -> list[Floats]:
        spans, ids = _extend(texts, tokens), np.array([token for new in tokens for token in new])
        positions = np.array([position for text, rows in spans for position in range(text.length - rows, text.length)])
        work = _floats(len(ids), self._assembled(part).columns)
        self._embeddings[part].run(ids, positions, work)
        return _split(self._run(part, work, spans).copy(), [len(new) for new in tokens])

    def _run(self, part: str, work: Floats, own: Sequence[Span] = ()) -> Floats:
        # The beams of one source attend to it together.
        by_source = groupby(own, key=lambda span: span[0].source)
        cross = [(source, sum(rows for _, rows in spans)) for source, spans in by_source if source]
        pages: list[int] = []
        own_runs, cross_runs = _runs(own, pages), _runs(cross, pages)
        keys = max((text.length for text, _ in (*own, *cross)), default=0)
        (count, active), (records, weights, _, grouped_columns) = self._experts[part], self._assembled(part)
        grouped = _floats(len(work) * active, grouped_columns) if active else work
        blocks = np.zeros(experts.most_blocks(len(work) * active, count), BLOCK)
        room = max(
            experts.scratch_floats(count), *(attention.scratch_floats(*shape, keys) for shape in self._head_shapes)
        )
        scratch = _floats(torch.get_num_threads(), room + -room % 16)
        step.run(records, weights, work, grouped, blocks, own_runs, cross_runs, np.array(pages, np.int64), scratch)
        return work[:, slice(*self._parts[part].output)]

    def _work_array(self, part: str, x: Floats) -> Floats:
        work = _floats(len(x), self._assembled(part).columns)
        work[:, : x.shape[1]] = x
        return work

    def _assembled(self, part: str) -> Assembled:
        """A part's weights are packed when it first runs, so an embedding never pays for the head."""
        with self._packing:
            if part not in self.assembled:
                make = partial(assemble, self._program, part, self._weights, self._storage)
                if files := self._files:
                    make = partial(kept, f"{files.folder} {part}", f"{files.stamps} {self._program}", make)
                self.assembled[part] = make()
            return self.assembled[part]


def _extend(texts: Sequence[PagedText], tokens: Sequence[Ids]) -> list[Span]:
    spans = [(text, len(new)) for text, new in zip(texts, tokens, strict=True)]
    for text, rows in spans:
        text.extend(rows)
    return spans


def _runs(spans: Sequence[Span], pages: list[int]) -> np.ndarray:
    """Cut spans, whose rows are the last tokens of their texts, into runs. Adds their pages to `pages`."""
    runs, row = [], 0
    for text, rows in spans:
        for first in range(0, rows, RUN_ROWS):
            runs.append((row + first, min(RUN_ROWS, rows - first), text.length - rows + first, len(pages), text.length))
        pages += [page.memory.address for page in text.pages]
        row += rows
    return np.array(runs, RUN)


def _floats(rows: int, columns: int) -> Floats:
    return aligned_bytes(rows * columns * FLOAT).view(np.float32).reshape(rows, columns)


def _split(x: Floats, lengths: Sequence[int]) -> list[Floats]:
    ends = np.cumsum(lengths).tolist()
    return [x[end - length : end] for end, length in zip(ends, lengths, strict=True)]
