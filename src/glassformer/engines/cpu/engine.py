"""The engine of the fast path: it lays texts out as rows, and runs programs over them."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import torch

from glassformer.checkpoints.files import FileStamps
from glassformer.engines.cpu import step
from glassformer.engines.cpu.attention import scratch_floats
from glassformer.engines.cpu.embedding import Embedding
from glassformer.engines.cpu.layout import FLOAT, RUN, RUN_ROWS, Storage
from glassformer.engines.cpu.packing import PackedWeights, aligned_bytes
from glassformer.engines.cpu.packing_cache import kept_program
from glassformer.engines.cpu.pages import PagedText
from glassformer.engines.interface import Floats, Ids, Session, batches
from glassformer.engines.program import Part, Program, Weights, write_program
from glassformer.nn.heads import summary_position
from glassformer.nn.spec import Spec, StackName

PASS_ROWS = 576  # tokens that go through the layers together: their work array stays in the last cache

# Some rows of the work array: the text whose pages they attend to, and how many they are.
Span = tuple[PagedText, int]


class FastEngine:
    """Holds a packed copy of the matrices. Embeddings are looked up in `weights`, which may stay on disk.

    Given the `files` that they are from, the packed weights are kept on disk until one of those changes.
    """

    def __init__(self, spec: Spec, weights: Weights, precision: str, files: FileStamps | None = None) -> None:
        self.spec = spec
        self.packed = PackedWeights(Storage[precision.upper()])
        self._weights, self._files = weights, files
        self._specs = {name: spec.of_stack(name) for name in spec.stacks}
        self._embeddings = {name: Embedding(self._specs[name], name, weights) for name in spec.stacks}
        self._programs: dict[Part, Program] = {}
        self._packing = threading.Lock()

    def vectors(self, inputs: Sequence[Ids]) -> Iterator[Floats]:
        for batch in batches([len(ids) for ids in inputs], PASS_ROWS):
            if self.spec.encoder_layers:
                yield from self._encode(inputs[batch])
            else:
                yield from self.decode(inputs[batch], [self.new_text() for _ in inputs[batch]], None)

    def logits(
        self, inputs: Sequence[Ids], targets: Sequence[Ids] | None = None, at: Sequence[Ids] | None = None
    ) -> Iterator[Floats]:
        for batch in batches([len(ids) for ids in inputs], PASS_ROWS):
            if targets:
                texts = [self.new_text() for _ in targets[batch]]
                outputs = self.decode(targets[batch], texts, self.memories(inputs[batch]))
            else:
                outputs = list(self.vectors(inputs[batch]))
            if self.spec.head == "sentence-label":
                where = (summary_position(self.spec, torch.tensor([ids]), None) for ids in (targets or inputs)[batch])
                outputs = [x[position.tolist()] for x, position in zip(outputs, where, strict=True)]
            if at is not None:
                outputs = [x[list(positions)] for x, positions in zip(outputs, at[batch], strict=True)]
            yield from _split(self.head(np.concatenate(outputs)), [len(x) for x in outputs])

    def session(self, rows: int, sources: Sequence[Ids] | None = None) -> Session:
        return _Session(self, rows, sources)

    def new_text(self) -> PagedText:
        return PagedText(self._specs["decoder"], self.spec.decoder_layers)

    def memories(self, sources: Sequence[Ids]) -> list[PagedText]:
        """What the decoder's cross-attention needs of each source."""
        memories = [self.new_text() for _ in sources]
        for batch in batches([len(ids) for ids in sources], PASS_ROWS):
            spans = _extend(memories[batch], sources[batch])
            program = self._program("memory")
            self._run(program, _work_array(program, np.concatenate(self._encode(sources[batch]))), spans)
        return memories

    def decode(
        self, tokens: Sequence[Ids], texts: Sequence[PagedText], memories: Sequence[PagedText] | None
    ) -> list[Floats]:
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
            cross = [(memories[row], len(new)) for row, new in pieces[batch]] if memories else []
            for row, x in zip(rows, self._run_stack("decoder", ids, [texts[row] for row in rows], cross), strict=True):
                outputs[row].append(x)
        return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in outputs]

    def head(self, x: Floats) -> Floats:
        """[rows, width] -> [rows, outputs]"""
        program = self._program("head")
        return self._run(program, _work_array(program, x))

    def _program(self, part: Part) -> Program:
        """A part's weights are packed when it first runs, so an embedding never pays for the head."""
        with self._packing:
            if part not in self._programs:
                write = partial(write_program, part, self.spec, self._weights, self.packed)
                if self._files:
                    name, stamp = f"{self._files.folder} {part}", f"{self._files.stamps} {self.spec}"
                    write = partial(kept_program, name, stamp, self.packed, write)
                self._programs[part] = write()
            return self._programs[part]

    def _encode(self, inputs: Sequence[Ids]) -> list[Floats]:
        return self._run_stack("encoder", inputs, [PagedText(self.spec, layers=1) for _ in inputs], [])

    def _run_stack(
        self, name: StackName, tokens: Sequence[Ids], texts: Sequence[PagedText], cross: Sequence[Span]
    ) -> list[Floats]:
        program, embedding = self._program(name), self._embeddings[name]
        spans = _extend(texts, tokens)
        ids = np.array([token for new in tokens for token in new])
        positions = np.array([position for text, rows in spans for position in range(text.length - rows, text.length)])
        work = _work_array(program, embedding.vectors(ids, positions))
        if self.spec.positions == "rotary":
            work[:, program.angles] = embedding.cosines_and_sines(positions)
        return _split(self._run(program, work, spans, cross).copy(), [len(new) for new in tokens])

    def _run(self, program: Program, work: Floats, own: Sequence[Span] = (), cross: Sequence[Span] = ()) -> Floats:
        # The beams of one source attend to it together.
        cross = [(text, sum(rows for _, rows in spans)) for text, spans in groupby(cross, key=lambda span: span[0])]
        pages: list[int] = []
        own_runs, cross_runs = _runs(own, pages), _runs(cross, pages)
        keys = max((text.length for text, _ in (*own, *cross)), default=0)
        room = max(scratch_floats(spec.heads // spec.kv_heads, spec.head_size, keys) for spec in self._specs.values())
        scratch = _floats(torch.get_num_threads(), room + -room % 16)
        step.run(program.instructions, work, own_runs, cross_runs, np.array(pages, np.int64), scratch)
        return work[:, program.output]


class _Session:
    def __init__(self, engine: FastEngine, rows: int, sources: Sequence[Ids] | None) -> None:
        self._engine = engine
        self._texts = [engine.new_text() for _ in range(rows)]
        self._memories = engine.memories(sources) if sources else None

    def feed(self, tokens: Sequence[Ids]) -> Floats:
        outputs = self._engine.decode(tokens, self._texts, self._memories)
        return self._engine.head(np.stack([x[-1] for x in outputs]))

    def select(self, rows: Sequence[int]) -> None:
        taken: set[int] = set()
        dropped = (self._texts[row] for row in set(range(len(self._texts))) - set(rows))
        texts = []
        for row in rows:  # a row's first heir takes its pages as they are
            text = self._texts[row]
            texts.append(text.branch(text.length, next(dropped, None)) if row in taken else text)
            taken.add(row)
        self._texts = texts
        self._memories = self._memories and [self._memories[row] for row in rows]

    def rewind(self, length: int) -> None:
        self._texts = [self._texts[0].branch(length)]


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
        pages += text.addresses
        row += rows
    return np.array(runs, RUN)


def _floats(rows: int, columns: int) -> Floats:
    return aligned_bytes(rows * columns * FLOAT).view(np.float32).reshape(rows, columns)


def _work_array(program: Program, x: Floats) -> Floats:
    work = _floats(len(x), program.columns)
    work[:, : x.shape[1]] = x
    return work


def _split(x: Floats, lengths: Sequence[int]) -> list[Floats]:
    ends = np.cumsum(lengths).tolist()
    return [x[end - length : end] for end, length in zip(ends, lengths, strict=True)]
