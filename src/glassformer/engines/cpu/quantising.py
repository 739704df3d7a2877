"""Rounding a row's activations to int8. Each row has scales of its own, so no text affects another."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from glassformer.engines.cpu.intrinsics import kernel
from glassformer.engines.cpu.layout import FLOAT, GROUP, QUAD, ROW_GROUP_BYTES, WEIGHT_ZERO
from glassformer.engines.cpu.vectors import F32, I8, I16, I32, Cpu, Vectors


@kernel
def quantise(source: int, factors: int, count: int, target: int) -> None:
    """`count` numbers, each times its factor, from one address to another."""
    for first in range(0, count, GROUP):
        room = target + first // GROUP * ROW_GROUP_BYTES
        _quantise_group(source + first * FLOAT, factors + first * FLOAT, count - first, room)


def _spread(write: Vectors, x: Any) -> Any:
    """x times packing.HADAMARD, by sums and differences of lanes that lie 1, 2, 4, ... apart."""
    for distance in (1 << bit for bit in range(GROUP.bit_length() - 1)):
        signs = x.type([-1.0 if lane & distance else 1.0 for lane in range(GROUP)])
        x = write.multiply_add(x, signs, write.pick(x, [lane ^ distance for lane in range(GROUP)]))
    return x


@intrinsic
def _quantise_group(_typing: Any, source: Any, factors: Any, count: Any, target: Any) -> Any:
    """It reads a whole group, which the work array has room for, and takes all after `count` as zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (source, factors, count, target), write = arguments, Vectors(builder)
        floats, words = ir.VectorType(F32, GROUP), ir.VectorType(I32, GROUP)
        is_real = builder.icmp_signed("<", words([*range(GROUP)]), write.repeat(builder.trunc(count, I32), GROUP))
        x = builder.select(is_real, write.load(source, F32, GROUP), floats(None))
        x = _spread(write, builder.fmul(x, write.load(factors, F32, GROUP)))
        sizes = builder.bitcast(write.call(f"fabs.v{GROUP}f32", floats, x), words)  # as bits, a NaN is the largest
        largest = builder.bitcast(write.call(f"vector.reduce.smax.v{GROUP}i32", I32, sizes), F32)
        scale = builder.fadd(builder.fmul(largest, F32(1 / 127)), F32(1e-20))
        # Adding 1.5 · 2²³ rounds a float to a whole number, and leaves that in its lowest bits.
        inverse, shift = write.repeat(builder.fdiv(F32(1), scale), GROUP), 1.5 * 2**23
        shifted = builder.bitcast(write.multiply_add(x, inverse, floats([shift] * GROUP)), words)
        steps = builder.sub(shifted, builder.bitcast(floats([shift] * GROUP), words))
        total = write.call(f"vector.reduce.add.v{GROUP}i32", I32, steps)
        write.store(target, scale)
        write.store(write.offset(target, FLOAT), builder.mul(total, I32(-WEIGHT_ZERO)))
        if Cpu.of(context).has_vnni:
            stored = builder.trunc(steps, ir.VectorType(I8, GROUP))
        else:
            order = [first + place for first in range(0, GROUP, QUAD) for place in (0, 2, 1, 3)]
            stored = builder.trunc(write.pick(steps, order), ir.VectorType(I16, GROUP))
        write.store(write.offset(target, 2 * FLOAT), stored)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 4), generate
