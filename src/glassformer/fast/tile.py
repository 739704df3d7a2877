"""The innermost loop of every matrix product: a few rows times one panel, summed in registers.

It is written in LLVM's portable vectors, which become AVX-512, AVX2, SSE or NEON as the CPU allows.
Weights are widened to fp32 as they are read, so the arithmetic is the same for every storage.
"""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from glassformer.fast.intrinsics import declare
from glassformer.fast.layout import CACHE_LINE, FLOAT, GROUP, GROUP_BYTES, PANEL, Storage

TILE_ROWS = 6
PREFETCH_BYTES = 8192  # how far ahead weights are asked for

_I8, _I16, _I32, _I64, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_ELEMENTS = {Storage.FP32: (_F32, 4), Storage.BF16: (_I16, 2), Storage.INT8: (_I8, 1)}


@intrinsic
def multiply_tile(
    _typing: Any, storage: Any, rows: Any, x: Any, x_step: Any, panel: Any, depth: Any, out: Any, out_step: Any
) -> Any:
    """out[rows, PANEL] += x[rows, depth] @ panel[depth, PANEL], for up to TILE_ROWS rows.

    x, panel and out are addresses; the steps are bytes from one row to the next.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        storage, rows, *operands = arguments
        triple, cpu, features = context.codegen().magic_tuple()
        done = builder.append_basic_block("done")
        switch = builder.switch(builder.add(builder.mul(storage, _I64(8)), rows), done)
        for kind in Storage:
            for height in range(1, TILE_ROWS + 1):
                builder.position_at_end(builder.append_basic_block(f"{kind.name}.{height}"))
                switch.add_case(_I64(kind * 8 + height), builder.block)
                # Weights that pass a few rows only once should not push all else out of the caches. Measured on Zen.
                locality = 0 if height < TILE_ROWS and cpu.startswith("znver") else 3
                _Tile(builder, kind, height, _tile_width(triple, features, height), locality, *operands).emit()
                builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 8), generate


def _tile_width(triple: str, features: str, rows: int) -> int:
    """The most columns whose sums fit in three quarters of the vector registers."""
    enabled = features.split(",")
    if "+avx512f" in enabled:
        register_floats = 32 * 16
    elif "+avx" in enabled:
        register_floats = 16 * 8
    else:
        register_floats = 16 * 4 if triple.startswith("x86") else 32 * 4
    return next(width for width in (64, 32, 16, 8) if rows * width <= register_floats * 3 // 4)


@dataclass
class _Tile:
    """Writes the loops for one storage and number of rows. The last six fields are LLVM values."""

    builder: Any
    storage: Storage
    rows: int
    width: int
    locality: int  # of prefetched weights: 0 to use once, 3 to keep in every cache
    x: Any
    x_step: Any
    panel: Any
    depth: Any
    out: Any
    out_step: Any

    def emit(self) -> None:
        builder = self.builder
        with cgutils.for_range_slice(builder, _I64(0), _I64(PANEL), _I64(self.width)) as (column, _):
            if self.storage != Storage.INT8:
                self._add_to_out(self._sum(self.panel, column, _I64(0), self.depth), column)
            else:
                with cgutils.for_range_slice(builder, _I64(0), self.depth, _I64(GROUP)) as (first, count):
                    group = self._offset(self.panel, count, GROUP_BYTES)
                    end = builder.add(first, _I64(GROUP))
                    end = builder.select(builder.icmp_signed("<", end, self.depth), end, self.depth)
                    sums = self._sum(builder.add(group, _I64(2 * PANEL)), column, first, end)
                    scales = self._widen(self._offset(group, column, 2), Storage.BF16)
                    self._add_to_out([builder.fmul(total, scales) for total in sums], column)

    def _sum(self, weights: Any, column: Any, first: Any, end: Any) -> list[Any]:
        """For each row, Σ x[row, input] · weights[input] over the inputs first..end, which begin at `weights`."""
        builder, vector = self.builder, ir.VectorType(_F32, self.width)
        size = _ELEMENTS[self.storage][1]
        multiply_add = declare(builder, f"llvm.fmuladd.v{self.width}f32", vector, [vector] * 3)
        prefetch = declare(builder, "llvm.prefetch.p0", ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32])
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(self.rows)]
        with cgutils.for_range_slice(builder, first, end, _I64(1)) as (index, count):
            address = self._offset(self._offset(weights, count, PANEL * size), column, size)
            for line in range(0, self.width * size, CACHE_LINE):
                ahead = builder.inttoptr(builder.add(address, _I64(PREFETCH_BYTES + line)), _I8.as_pointer())
                builder.call(prefetch, [ahead, _I32(0), _I32(self.locality), _I32(1)])  # data, to be read
            widened = self._widen(address, self.storage)
            for row, total in enumerate(sums):
                x = self._repeat(self._offset(self._offset(self.x, self.x_step, row), index, FLOAT))
                builder.store(builder.call(multiply_add, [x, widened, builder.load(total)]), total)
        return [builder.load(total) for total in sums]

    def _add_to_out(self, sums: list[Any], column: Any) -> None:
        builder = self.builder
        for row, total in enumerate(sums):
            address = self._offset(self._offset(self.out, self.out_step, row), column, FLOAT)
            out = builder.inttoptr(address, total.type.as_pointer())
            builder.store(builder.fadd(builder.load(out, align=FLOAT), total), out, align=FLOAT)

    def _widen(self, address: Any, storage: Storage) -> Any:
        """Load a vector of stored numbers as fp32."""
        builder, vector = self.builder, ir.VectorType(_F32, self.width)
        stored = ir.VectorType(_ELEMENTS[storage][0], self.width)
        values = builder.load(builder.inttoptr(address, stored.as_pointer()), align=1)
        if storage == Storage.BF16:  # the upper half of an fp32
            words = ir.VectorType(_I32, self.width)
            return builder.bitcast(builder.shl(builder.zext(values, words), words([16] * self.width)), vector)
        return builder.sitofp(values, vector) if storage == Storage.INT8 else values

    def _repeat(self, address: Any) -> Any:
        """Load one fp32 into every lane."""
        builder, vector = self.builder, ir.VectorType(_F32, self.width)
        value = builder.load(builder.inttoptr(address, _F32.as_pointer()))
        first_lane = builder.insert_element(vector(ir.Undefined), value, _I32(0))
        return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_I32, self.width)(None))

    def _offset(self, address: Any, count: Any, size: int) -> Any:
        return self.builder.add(address, self.builder.mul(count, _I64(size)))
