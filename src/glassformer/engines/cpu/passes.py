"""One trip of some rows through the instructions of a part, or of several. It runs between any two tokens, and with
caches that the weights have just swept clean, so each line of Python here costs some microseconds.
"""

from array import array
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from glassformer.engines.cpu import layout, threads
from glassformer.engines.cpu.assembly import Assembled
from glassformer.engines.cpu.layout import BLOCK, FLOAT, RUN_ROWS
from glassformer.engines.cpu.linking import linked
from glassformer.engines.cpu.memory import allocate
from glassformer.engines.cpu.pages import PagedText
from glassformer.engines.interface import Floats

# Some rows of the work array: the text whose pages they attend to, and how many they are.
Span = tuple[PagedText, int]


class Work(NamedTuple):
    numbers: Floats  # [rows, columns]
    address: int


class Pass:
    """A stack leaves its output in the first columns, where a head takes its input. So one can follow the other."""

    def __init__(self, parts: Sequence[Assembled], output: tuple[int, int]) -> None:
        self._parts, self._output = parts, slice(*output)  # the records point into those parts' weights
        self._records = records = np.concatenate([*map(linked, parts)], dtype=layout.INSTRUCTION)
        self._program = records.ctypes.data, len(records), parts[0].weights.address, len(parts[0].weights.bytes)
        self._columns, self._grouped_columns = max(one.columns for one in parts), parts[0].grouped_columns
        self._experts, self._active = int(records["experts"].max()), int(records["active"].max())
        attending = records[records["kv_heads"] > 0]
        self._group = int((attending["heads"] // attending["kv_heads"]).max(initial=0))
        self._head_size = int(attending["size"].max(initial=0))
        self._scratch_floats = max(
            layout.MATMUL_SCRATCH_FLOATS, layout.padded(int(records["size"].max())), 3 * self._experts
        )

    def work(self, rows: int) -> Work:
        memory = allocate(rows * self._columns * FLOAT)
        return Work(np.ndarray((rows, self._columns), np.float32, memory.bytes), memory.address)

    def run(self, work: Work, own: Sequence[Span]) -> Floats:
        rows, for_experts = len(work.numbers), (0, 0, 0, 0)
        if self._active:
            grouped = allocate(rows * self._active * self._grouped_columns * FLOAT)
            count = layout.most_blocks(rows * self._active, self._experts)
            blocks = array("q", bytes(count * BLOCK.itemsize))
            for_experts = grouped.address, self._grouped_columns, blocks.buffer_info()[0], count

        runs, pages, cross_runs = array("q"), array("q"), 0
        own_runs, keys = _add_runs(own, runs, pages)
        if own and own[0][0].source:  # the beams of one source attend to it together
            by_source = groupby(own, key=lambda span: span[0].source)
            cross = [(source, sum(rows for _, rows in spans)) for source, spans in by_source if source]
            cross_runs, source_keys = _add_runs(cross, runs, pages)
            keys = max(keys, source_keys)

        for_attention = runs.buffer_info()[0], own_runs, cross_runs, len(own), pages.buffer_info()[0]
        scratch = max(self._scratch_floats, layout.attention_scratch_floats(self._group, self._head_size, keys))
        threads.run([*self._program, work.address, rows, self._columns, *for_experts, *for_attention], scratch)
        return work.numbers[:, self._output]


def _add_runs(spans: Sequence[Span], runs: "array[int]", pages: "array[int]") -> tuple[int, int]:
    """Cut spans, whose rows are the last tokens of their texts, into runs. Returns how many, and the longest text."""
    row = count = longest = 0
    for text, rows in spans:
        for first in range(0, rows, RUN_ROWS):
            runs.extend((row + first, min(RUN_ROWS, rows - first), text.length - rows + first, len(pages), text.length))
            count += 1
        pages.extend([page.memory.address for page in text.pages])
        row, longest = row + rows, max(longest, text.length)
    return count, longest
