"""The compiled engine lays texts out as rows, and runs the parts of a program over them."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from glassformer.checkpoints.arrays import Arrays
from glassformer.checkpoints.files import FileStamps
from glassformer.engines.cpu.assembly import Assembled, assemble
from glassformer.engines.cpu.embedding import Embedding
from glassformer.engines.cpu.machine_code import this_cpu
from glassformer.engines.cpu.packing_cache import kept
from glassformer.engines.cpu.pages import PagedText, Pool
from glassformer.engines.cpu.passes import Pass, Span
from glassformer.engines.cpu.products.instruction_sets import instruction_set
from glassformer.engines.cpu.recipes import Recipe
from glassformer.engines.interface import Floats, Ids, Segments, batches
from glassformer.engines.program import Program
from glassformer.errors import needing_memory, note_purpose

PASS_ROWS = 576  # tokens that go through the layers together: their work array stays in the last cache


class CompiledEngine:
    """Holds a packed copy of the matrices. Embeddings are looked up in `weights`, which may stay on disk.

    Given the `files` that they are from, the packed weights are kept on disk until one of those changes.
    """

    is_same_in_any_batch = True

    def __init__(self, program: Program, weights: Arrays, precision: str, files: FileStamps | None = None) -> None:
        self._program, self._parts, self._weights, self._files = program, program.parts, weights, files
        self._recipe = Recipe(precision, instruction_set(this_cpu()), "encoder" in program.parts)
        self._embeddings = {name: Embedding(part.instructions, weights) for name, part in program.parts.items()}
        self._packed: dict[str, Assembled] = {}
        self._passes: dict[tuple[str, ...], Pass] = {}
        self._packing = threading.Lock()

    @property
    def packed_bytes(self) -> int:
        """Of the parts that have run."""
        return sum(len(part.weights.bytes) for part in self._packed.values())

    def vectors(self, inputs: Sequence[Ids], segments: Segments = None) -> Iterator[Floats]:
        for batch in batches([len(ids) for ids in inputs], PASS_ROWS):
            if "encoder" in self._parts:
                texts = self._new_texts("encoder", inputs[batch])
                x = self._run_stack(texts, inputs[batch], "encoder", segments=segments and segments[batch])
                yield from _split(x.copy(), [len(ids) for ids in inputs[batch]])
            else:
                yield from self._decode(self._new_texts("decoder", inputs[batch]), inputs[batch])

    def logits(
        self,
        inputs: Sequence[Ids],
        targets: Sequence[Ids] | None = None,
        at: Sequence[Ids] | None = None,
        segments: Segments = None,
    ) -> Iterator[Floats]:
        for batch in batches([len(ids) for ids in inputs], PASS_ROWS):
            sources = inputs[batch]
            if targets:
                outputs = self._decode(self.start(sources), targets[batch])
            else:
                outputs = list(self.vectors(sources, segments and segments[batch]))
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
            self._run_on(
                np.concatenate([*self.vectors(sources[batch])]),
                "memory",
                spans=_extend(memories[batch], sources[batch]),
            )
        return [PagedText(self._pool("decoder"), memory) for memory in memories]

    def step(
        self, handles: Sequence[PagedText], tokens: Sequence[Ids], *, each: bool = False, normalised: bool = False
    ) -> Floats:
        rows, ending = sum(map(len, tokens)), ("head", "log_softmax") if normalised else ("head",)
        if rows <= PASS_ROWS and (each or rows == len(handles)):  # the usual step is one pass
            return self._run_stack(handles, tokens, "decoder", *ending)
        return self._run_on(np.concatenate([x if each else x[-1:] for x in self._decode(handles, tokens)]), *ending)

    def head(self, x: Floats) -> Floats:
        """[rows, width] -> [rows, outputs]"""
        return self._run_on(x, "head")

    def _new_texts(self, part: str, inputs: Sequence[Ids]) -> list[PagedText]:
        return [PagedText(self._pool(part)) for _ in inputs]

    def _pool(self, part: str) -> Pool:
        return Pool(self._parts[part].slots, self._recipe.cache.dtype.itemsize)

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
            together = self._run_stack([texts[row] for row in rows], ids, "decoder").copy()
            for row, x in zip(rows, _split(together, [len(new) for new in ids]), strict=True):
                outputs[row].append(x)
        return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in outputs]

    def _run_stack(
        self, texts: Sequence[PagedText], tokens: Sequence[Ids], *parts: str, segments: Segments = None
    ) -> Floats:
        ids = [token for new in tokens for token in new]
        ready = self._ready(*parts)
        try:  # cheaper than a context manager, between any two tokens
            spans = _extend(texts, tokens)
            work = ready.work(len(ids))
        except MemoryError as error:
            note_purpose(error, f"the KV cache and the activations of {sum(one.length for one in texts):,} tokens")
            raise
        positions = [at for text, rows in spans for at in range(text.length - rows, text.length)]
        by_row = [one for own in segments for one in own] if segments else [0]
        self._embeddings[parts[0]].run(ids, positions, by_row, work.numbers)
        return ready.run(work, spans)

    def _run_on(self, x: Floats, *parts: str, spans: Sequence[Span] = ()) -> Floats:
        work = (ready := self._ready(*parts)).work(len(x))
        work.numbers[:, : x.shape[1]] = x
        return ready.run(work, spans)

    def _ready(self, *parts: str) -> Pass:
        if parts not in self._passes:
            self._passes[parts] = Pass([*map(self._assembled, parts)], self._parts[parts[-1]].output)
        return self._passes[parts]

    def _assembled(self, part: str) -> Assembled:
        """A part's weights are packed when it first runs, so an embedding never pays for the head."""
        with self._packing:
            if part not in self._packed:
                make = partial(assemble, self._program, part, self._weights, self._recipe)
                if files := self._files:
                    # int8 has the plain name, so that its file replaces the one that an earlier release left.
                    name = f"{files.folder} {part}" + " int4" * (self._recipe.precision == "int4")
                    make = partial(kept, name, f"{files.stamps} {self._program}", make)
                with needing_memory(f"the model's weights in {self._recipe.precision}"):
                    self._packed[part] = make()
            return self._packed[part]


def _extend(texts: Sequence[PagedText], tokens: Sequence[Ids]) -> list[Span]:
    spans = [(text, len(new)) for text, new in zip(texts, tokens, strict=True)]
    for text, rows in spans:
        text.extend(rows)
    return spans


def _split(x: Floats, lengths: Sequence[int]) -> list[Floats]:
    return [x[end - length : end] for end, length in zip(accumulate(lengths), lengths, strict=True)]
