"""The innermost loop of every matrix product: a few rows times one panel, summed in registers."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from glassformer.engines.cpu.layout import FLOAT, GROUP, GROUP_BYTES, PANEL, QUAD, ROW_GROUP_BYTES, STRIP, Storage
from glassformer.engines.cpu.vectors import F32, I16, I32, I64, Cpu, Vectors

TILE_ROWS = 6
_TWO_PANELS = TILE_ROWS + 1


@intrinsic
def multiply_tile(
    _typing: Any,
    storage: Any,
    rows: Any,
    x: Any,
    x_step: Any,
    panel: Any,
    depth: Any,
    out: Any,
    out_step: Any,
    next_panel: Any,
) -> Any:
    """out[rows, PANEL] += x[rows, depth] @ panel[depth, PANEL], for up to TILE_ROWS rows.

    x, panel and out are addresses; the steps are bytes from one row to the next. For int8, x is quantised.
    A single row may meet a second panel too, `next_panel` bytes on, for the next PANEL columns of out. Then it waits
    for memory, and a core reads two streams faster than one.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        storage, rows, x, x_step, panel, depth, out, out_step, next_panel = arguments
        done = builder.append_basic_block("done")
        shape = builder.select(builder.icmp_signed("==", next_panel, I64(0)), rows, I64(_TWO_PANELS))
        switch = builder.switch(builder.add(builder.mul(storage, I64(8)), shape), done)
        for kind, case in product(Storage, range(1, _TWO_PANELS + 1)):
            builder.position_at_end(builder.append_basic_block(f"{kind.name}.{case}"))
            switch.add_case(I64(kind * 8 + case), builder.block)
            height, panels = (1, [panel, builder.add(panel, next_panel)]) if case == _TWO_PANELS else (case, [panel])
            tile = _ByteTile if kind == Storage.INT8 else _FloatTile
            tile(builder, Cpu.of(context), kind, height, x, x_step, panels, depth, out, out_step).emit()
            builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 9), generate


@dataclass
class _Tile(Vectors):
    """Writes the loops for one storage and number of rows. The last six fields are LLVM values."""

    cpu: Cpu
    storage: Storage
    rows: int
    x: Any
    x_step: Any
    panels: list[Any]
    depth: Any
    out: Any
    out_step: Any

    def read_ahead(self, address: Any, size: int) -> None:
        """Weights that pass a few rows only once can bypass the caches: a gain on Zen 3 and 5, but a loss on Zen 4."""
        bypasses = self.rows < TILE_ROWS and self.cpu.name in ("znver3", "znver5")
        distance = 1024 if len(self.panels) > 1 and self.cpu.name == "znver3" else 4096
        self.prefetch(address, size, distance, locality=0 if bypasses else 2)

    def loop(self, end: Any, stride: int) -> Any:
        return cgutils.for_range_slice(self.builder, I64(0), I64(end) if isinstance(end, int) else end, I64(stride))

    def out_at(self, row: int, panel: int, column: Any) -> Any:
        return self.offset(self.offset(self.offset(self.out, self.out_step, row), panel, PANEL * FLOAT), column, FLOAT)


class _FloatTile(_Tile):
    """bf16 weights are widened as they are read, so the arithmetic is that of fp32."""

    def emit(self) -> None:
        builder, columns = self.builder, STRIP if self.storage == Storage.FP32_STRIP else PANEL
        width, size = min(self.cpu.widest(self.rows), columns), 2 if self.storage == Storage.BF16 else FLOAT
        with self.loop(columns, width) as (column, _):
            places = list(product(range(self.rows), range(len(self.panels))))
            sums = {place: cgutils.alloca_once_value(builder, ir.VectorType(F32, width)(None)) for place in places}
            with self.loop(self.depth, 1) as (index, _):
                for number, panel in enumerate(self.panels):
                    address = self.offset(self.offset(panel, index, PANEL * size), column, size)
                    self.read_ahead(address, width * size)
                    weights = self.load(address, F32, width) if size == FLOAT else self.load_bf16(address, width)
                    for row in range(self.rows):
                        x = self.load(self.offset(self.offset(self.x, self.x_step, row), index, FLOAT), F32)
                        total = sums[row, number]
                        builder.store(self.multiply_add(self.repeat(x, width), weights, builder.load(total)), total)
            for (row, number), total in sums.items():
                out = self.out_at(row, number, column)
                self.store(out, builder.fadd(self.load(out, F32, width), builder.load(total)))


class _ByteTile(_Tile):
    """A group's products are summed as integers, exactly and so alike on every CPU, and then scaled."""

    def emit(self) -> None:
        # Without VNNI the weights take twice the registers, which leaves room for fewer rows.
        height = self.rows if self.cpu.has_vnni or self.rows <= 4 else 3
        width = self.cpu.widest(height if self.cpu.has_vnni or height == 1 else height + 2)
        width = max(width, self.cpu.integer_lanes)
        with self.loop(self.depth, GROUP) as (_, group):
            for panel in self.panels:
                self.read_ahead(self.offset(panel, group, GROUP_BYTES), 2 * PANEL)
            with self.loop(PANEL, width) as (column, _):
                for first in range(0, self.rows, height):
                    self._add_group(group, range(first, min(first + height, self.rows)), column, width)

    def _add_group(self, group: Any, rows: range, column: Any, width: int) -> None:
        builder, lanes = self.builder, self.cpu.integer_lanes
        starts = [self.offset(panel, group, GROUP_BYTES) for panel in self.panels]
        xs = [self.offset(self.offset(self.x, group, ROW_GROUP_BYTES), self.x_step, row) for row in rows]
        columns = [
            (panel, self.offset(column, first)) for panel in range(len(starts)) for first in range(0, width, lanes)
        ]
        zeros = [self.repeat(self.load(self.offset(x, FLOAT), I32), lanes) for x in xs]
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in columns] for zero in zeros]
        with self.loop(GROUP, QUAD) as (index, _):
            weights = [self.offset(self.offset(start, 2 * PANEL), index, PANEL) for start in starts]
            for start in starts if rows[0] == 0 else ():  # as many bytes as are read, but in the order of memory
                ahead = self.offset(self.offset(self.offset(start, 2 * PANEL), column, GROUP), index, width)
                self.read_ahead(ahead, width * QUAD)
            quads = [self.load(self.offset(weights[panel], own, QUAD), I32, lanes) for panel, own in columns]
            for x, totals in zip(xs, sums, strict=True):
                for quad, total in zip(quads, totals, strict=True):
                    builder.store(
                        self._add_products(builder.load(total), quad, self.offset(x, 2 * FLOAT), index), total
                    )
        for row, x, totals in zip(rows, xs, sums, strict=True):
            x_scale = self.repeat(self.load(x, F32), lanes)
            for (panel, own), total in zip(columns, totals, strict=True):
                scaled = builder.fmul(builder.sitofp(builder.load(total), x_scale.type), x_scale)
                scales, out = self.load_bf16(self.offset(starts[panel], own, 2), lanes), self.out_at(row, panel, own)
                self.store(out, self.multiply_add(scaled, scales, self.load(out, F32, lanes)))

    def _add_products(self, total: Any, weights: Any, x: Any, index: Any) -> Any:
        """Each lane of `weights` holds four unsigned bytes. They meet the activations at `x` from `index` on."""
        builder, lanes = self.builder, self.cpu.integer_lanes
        if self.cpu.has_vnni:
            return self.add_byte_products(total, weights, self.repeat(self.load(self.offset(x, index), I32), lanes))
        halves = ir.VectorType(I16, 2 * lanes)
        both = builder.bitcast(weights, halves)
        even, odd = builder.and_(both, halves([255] * 2 * lanes)), builder.lshr(both, halves([8] * 2 * lanes))
        for part, first in ((even, 0), (odd, QUAD)):
            pair = self.repeat(self.load(self.offset(self.offset(x, index, 2), first), I32), lanes)
            total = builder.add(total, self._pair_products(part, builder.bitcast(pair, halves)))
        return total

    def _pair_products(self, first: Any, second: Any) -> Any:
        """The products of 16-bit lanes, added in twos."""
        builder, count = self.builder, first.type.count
        if self.cpu.has_avx2:
            return self.call("x86.avx2.pmadd.wd", ir.VectorType(I32, count // 2), first, second)
        products = builder.mul(*(builder.sext(one, ir.VectorType(I32, count)) for one in (first, second)))
        return builder.add(*(self.pick(products, [*range(start, count, 2)]) for start in (0, 1)))
