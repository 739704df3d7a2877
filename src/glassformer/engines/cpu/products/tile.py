"""The innermost loops of every matrix product: a few rows times a few strips, summed in registers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from operator import itemgetter
from typing import Any

from llvmlite import ir

from glassformer.engines.cpu.layout import (
    CACHE_LINE,
    DEPTH,
    FLOAT,
    GROUP,
    QUAD,
    SCALES_BYTES,
    STRIP,
    STRIPS,
    UNPACKED_GROUP_BYTES,
    UNPACKED_STRIP_BYTES,
)
from glassformer.engines.cpu.products.formats import BF16, FP32, Format, Plain, Rounded
from glassformer.engines.cpu.products.instruction_sets import InstructionSet
from glassformer.engines.cpu.products.vectors import F32, I32, I64, Vectors, function

TILE_ROWS = 6
_QUAD_BYTES = QUAD * STRIP
_READ_AHEAD = 1024  # bytes, in each strip


def write_multiply(module: Any, kind: Format, cpu: InstructionSet) -> None:
    """multiply(rows, x, x_step, weights, strips, strip_step, depth, out, out_step, room)

    out[rows, strips · STRIP] += x[rows, depth] @ weights. Steps are in bytes. A rounded format takes rounded rows.
    Those formats and bf16 take a whole panel, and UNPACKED_BYTES of room.
    """
    with function(module, "multiply", 10) as write:
        rows, x, x_step, weights, strips, strip_step, depth, out, out_step, room = write.function.args
        row_bytes = DEPTH * FLOAT if isinstance(kind, Plain) else kind.row_bytes(DEPTH, cpu)
        with write.loop(depth, DEPTH) as first:
            number, inputs = write.udiv(first, I64(DEPTH)), write.least(DEPTH, write.sub(depth, first))
            x, weights = write.offset(x, number, row_bytes), write.offset(weights, number, kind.strip_bytes(DEPTH))
            part = write, cpu, rows, x, x_step, weights, strips, strip_step, inputs, out, out_step, room
            (_PlainProduct(*part, kind) if isinstance(kind, Plain) else _RoundedProduct(*part, kind)).emit()


@dataclass
class _Product:
    """Writes the loops for up to DEPTH inputs. Fields that are Any hold LLVM values."""

    write: Vectors
    cpu: InstructionSet
    rows: Any
    x: Any
    x_step: Any
    weights: Any
    strips: Any
    strip_step: Any
    depth: Any
    out: Any
    out_step: Any
    room: Any

    @property
    def tile_rows(self) -> int:
        return TILE_ROWS

    def tiles(self, unpack: Callable[[], None] | None) -> Iterator[tuple[list[Any], list[Any], bool]]:
        """Loops over the rows. The caller writes the code for each height, given the addresses of x and out.

        For many rows, `unpack` first puts the weights into the room. The third value says to read them there.
        """
        write, most, start = self.write, self.tile_rows, I64(0)
        if unpack:
            is_many = write.icmp_signed(">", self.rows, I64(3 * TILE_ROWS))
            start = write.select(is_many, write.sub(self.rows, write.urem(self.rows, I64(TILE_ROWS))), start)
            with write.if_then(is_many):
                unpack()
                with write.loop(start, TILE_ROWS) as row:
                    yield *self.addresses(row, TILE_ROWS), True
        with write.loop(self.rows, most, start) as row:
            done = write.append_basic_block()
            switch = write.switch(write.least(most, write.sub(self.rows, row)), done)
            for height in range(1, most + 1):
                write.position_at_end(write.append_basic_block())
                switch.add_case(I64(height), write.block)
                yield *self.addresses(row, height), False
                write.branch(done)
            write.position_at_end(done)

    def addresses(self, row: Any, height: int) -> tuple[list[Any], list[Any]]:
        xs, outs = (
            [self.write.offset(start, row, step, more, step) for more in range(height)]
            for start, step in ((self.x, self.x_step), (self.out, self.out_step))
        )
        return xs, outs

    def widest(self, height: int, lanes: int, spare: int) -> int:
        """The most columns whose sums fit in the registers, with their weights and so many to spare."""
        vectors = (self.cpu.registers - spare) // (height + (height > 1))  # a single row need not keep the weights
        return next((width for width in (64, 32, 16, 8) if lanes <= width <= vectors * lanes), lanes)

    @contextmanager
    def columns(self, start: Any, end: Any, width: int, lanes: int) -> Iterator[list[tuple[Any, Any, Any]]]:
        """Loops over `width` columns at a time. For each vector: its column, its strip, and its place in that."""
        write = self.write
        with write.loop(end, width, start) as first:
            strip, place = write.udiv(first, I64(STRIP)), write.urem(first, I64(STRIP)) if width < STRIP else I64(0)
            yield [
                (
                    write.offset(first, more, 1),
                    write.offset(strip, more // STRIP, 1),
                    write.offset(place, more % STRIP, 1),
                )
                for more in range(0, width, lanes)
            ]

    def read_ahead(self, address: Any, size: int, height: int) -> None:
        """Weights that pass a few rows only once can bypass the caches: a gain on Zen 3 and 5, but a loss on Zen 4."""
        bypasses = height < self.tile_rows and self.cpu.cpu.name in ("znver3", "znver5")
        self.write.prefetch(self.write.offset(address, _READ_AHEAD, 1), size, locality=0 if bypasses else 2)


@dataclass
class _PlainProduct(_Product):
    kind: Plain

    def emit(self) -> None:
        write, lanes = self.write, self.cpu.float_lanes
        end = write.mul(self.strips, I64(STRIP))
        for xs, outs, unpacked in self.tiles(self._widen if self.kind is BF16 else None):
            width = self.widest(len(xs), lanes, spare=1)
            whole = write.and_(end, I64(-width))
            self._add(xs, outs, 0, whole, width, unpacked)
            if width > STRIP:  # attention may have fewer strips than a panel
                self._add(xs, outs, whole, end, STRIP, unpacked)

    def _at(self, strip: Any, index: Any, place: Any, unpacked: bool) -> Any:
        """The address of a weight."""
        start, step = (self.room, UNPACKED_STRIP_BYTES) if unpacked else (self.weights, self.strip_step)
        size = FLOAT if unpacked else self.kind.dtype.itemsize
        return self.write.offset(start, strip, step, index, STRIP * size, place, size)

    def _widen(self) -> None:
        with self.write.loop(self.depth) as index:
            for strip in range(STRIPS):
                source, target = (self._at(strip, index, 0, unpacked) for unpacked in (False, True))
                self.read_ahead(source, self.kind.strip_bytes(1), TILE_ROWS)
                self.write.write(target, self.kind.read(self.write, source, STRIP))

    def _add(self, xs: list[Any], outs: list[Any], start: Any, end: Any, width: int, unpacked: bool) -> None:
        write, lanes = self.write, self.cpu.float_lanes
        with self.columns(start, end, width, lanes) as vectors:
            sums = [[write.variable(ir.VectorType(F32, lanes)(None)) for _ in vectors] for _ in xs]
            with write.loop(self.depth) as index:
                for _, strip, place in vectors[:: STRIP // lanes]:  # once unpacked, ask for the next part
                    ahead = self._at(strip, write.offset(index, DEPTH * unpacked, 1), place, unpacked=False)
                    self.read_ahead(ahead, self.kind.strip_bytes(1), len(xs))
                read = (FP32 if unpacked else self.kind).read
                weights = [read(write, self._at(strip, index, place, unpacked), lanes) for _, strip, place in vectors]
                for x, totals in zip(xs, sums, strict=True):
                    number = write.repeat(write.read(write.offset(x, index, FLOAT), F32), lanes)
                    for weight, total in zip(weights, totals, strict=True):
                        write.store(write.multiply_add(number, weight, write.load(total)), total)
            for out, totals in zip(outs, sums, strict=True):
                for (column, _, _), total in zip(vectors, totals, strict=True):
                    address = write.offset(out, column, FLOAT)
                    write.write(address, write.fadd(write.read(address, F32, lanes), write.load(total)))


@dataclass
class _RoundedProduct(_Product):
    """A group's products are summed as integers, exactly and so alike in any tile, and then scaled."""

    kind: Rounded

    @property
    def tile_rows(self) -> int:
        """Widened weights take twice the registers."""
        return 4 if self.cpu.registers == 16 and self.cpu.widens(self.kind.is_narrow) else TILE_ROWS

    def emit(self) -> None:
        for tile in self.tiles(self._unpack if self.kind.bits < 8 else None):
            self._add(*tile)

    def _group(self, group: Any, strip: Any, unpacked: bool) -> Any:
        """Where a group's scales are. Its weights follow."""
        if not unpacked:
            return self.write.offset(self.weights, strip, self.strip_step, group, self.kind.strip_bytes(GROUP))
        steps = strip, DEPTH // GROUP * UNPACKED_GROUP_BYTES, group, UNPACKED_GROUP_BYTES
        return self.write.offset(self.room, *steps, CACHE_LINE - SCALES_BYTES, 1)

    def _quads(self, group: Any, place: Any, turn: Any, unpacked: bool) -> list[Any]:
        """The next few quads of a vector's outputs."""
        write, kind = self.write, self.kind
        count = kind.quads if unpacked else kind.quads * kind.bits // 8
        first = write.offset(group, SCALES_BYTES, 1, turn, count * _QUAD_BYTES, place, QUAD)
        stored = [write.read(write.offset(first, more, _QUAD_BYTES), I32, self.cpu.lanes) for more in range(count)]
        return stored if unpacked else kind.unfold(write, self.cpu, stored)

    def _unpack(self) -> None:
        write, kind = self.write, self.kind
        with write.loop(self.depth, GROUP) as first, write.loop(STRIPS) as strip:
            source, target = (self._group(write.udiv(first, I64(GROUP)), strip, unpacked) for unpacked in (False, True))
            write.prefetch(write.offset(source, kind.strip_bytes(DEPTH), 1), kind.strip_bytes(GROUP), 2)
            write.write(target, write.read(source, I32, SCALES_BYTES // 4))
            with write.loop(GROUP // QUAD // kind.quads) as turn:
                for place in range(0, STRIP, self.cpu.lanes):
                    start = write.offset(target, SCALES_BYTES + place * QUAD, 1, turn, kind.quads * _QUAD_BYTES)
                    for more, quad in enumerate(self._quads(source, place, turn, unpacked=False)):
                        write.write(write.offset(start, more, _QUAD_BYTES), quad)

    def _add(self, xs: list[Any], outs: list[Any], unpacked: bool) -> None:
        write, cpu, kind, lanes = self.write, self.cpu, self.kind, self.cpu.lanes
        is_direct = (unpacked or kind.bits == 8) and not cpu.widens(kind.is_narrow)
        width = self.widest(len(xs), lanes, spare=2 if is_direct else 4)  # more go to preparing the weights
        with write.loop(self.depth, GROUP) as first, self.columns(0, STRIPS * STRIP, width, lanes) as vectors:
            group = write.udiv(first, I64(GROUP))
            rows = [write.offset(x, group, kind.row_bytes(GROUP, cpu)) for x in xs]
            groups = [self._group(group, strip, unpacked) for _, strip, _ in vectors]
            sums = self._sums(rows, groups, [place for _, _, place in vectors], unpacked)
            scales = [
                write.read_bf16(write.offset(one, at, 2), lanes) for one, (*_, at) in zip(groups, vectors, strict=True)
            ]
            for row, out, totals in zip(rows, outs, sums, strict=True):
                x_scale = write.repeat(write.read(row, F32), lanes)
                for (column, _, _), scale, total in zip(vectors, scales, totals, strict=True):
                    exact = write.sitofp(cpu.finish(write, write.load(total), kind.is_narrow), x_scale.type)
                    address = write.offset(out, column, FLOAT)
                    before = write.read(address, F32, lanes)
                    write.write(address, write.multiply_add(write.fmul(exact, x_scale), scale, before))

    def _sums(self, rows: list[Any], groups: list[Any], places: list[Any], unpacked: bool) -> list[list[Any]]:
        """Of one group, for each row and vector."""
        write, cpu, kind, lanes = self.write, self.cpu, self.kind, self.cpu.lanes
        starts = [write.repeat(write.read(write.offset(row, FLOAT, 1), I32), lanes) for row in rows]
        sums = [[write.variable(start) for _ in groups] for start in starts]
        streams, turn_bytes = [] if unpacked else groups[:: STRIP // lanes], kind.quads * _QUAD_BYTES * kind.bits // 8
        for group in streams:
            self.read_ahead(group, SCALES_BYTES, len(rows))
        with write.loop(GROUP // QUAD // kind.quads) as turn:
            for group in streams:
                self.read_ahead(write.offset(group, SCALES_BYTES, 1, turn, turn_bytes), turn_bytes, len(rows))
            # Whichever are fewer, the rows' quads or the weights', stay in registers while the others pass.
            order = [*product(range(kind.quads), range(len(rows)), range(len(groups)))]
            if len(rows) < len(groups):
                order.sort(key=itemgetter(2))
            xs: dict[tuple[int, int], Any] = {}
            weights: dict[int, list[Any]] = {}
            for more, row, vector in order:
                if vector not in weights:
                    weights[vector] = self._quads(groups[vector], places[vector], turn, unpacked)
                if (more, row) not in xs:
                    quad = write.offset(I64(more), turn, kind.quads)
                    xs[more, row] = cpu.read_quad(write, write.offset(rows[row], 2, FLOAT), quad, kind.is_narrow)
                total, pair = sums[row][vector], (weights[vector][more], xs[more, row])
                write.store(cpu.add_products(write, write.load(total), *pair, kind.is_narrow), total)
        return sums
