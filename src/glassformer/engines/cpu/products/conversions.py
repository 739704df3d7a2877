"""From fp32 to a format's own terms: rounding the rows that meet a matrix, and writing and reading the cache."""

from typing import Any

from llvmlite import ir

from glassformer.engines.cpu.layout import FLOAT, GROUP, QUAD, STRIP
from glassformer.engines.cpu.products.formats import FP16, NARROW_LENGTH, Plain, Rounded
from glassformer.engines.cpu.products.instruction_sets import InstructionSet
from glassformer.engines.cpu.products.vectors import F16, F32, I8, I16, I32, I64, Vectors, function

_ROUNDING = 1.5 * 2**23  # adding this rounds a float to a whole number, and leaves that in its lowest bits


def write_quantise(module: Any, kind: Rounded, cpu: InstructionSet) -> None:
    """quantise(source, factors, count, target): `count` numbers, each times its factor.

    Each row has scales of its own, so no text affects another. It reads whole groups, which the work array has room
    for, and takes all after `count` as zeros.
    """
    with function(module, "quantise", 4) as write:
        source, factors, count, target = write.function.args
        with write.loop(count, GROUP) as first:
            left = write.repeat(write.trunc(write.sub(count, first), I32), GROUP)
            x = write.fmul(*(write.read(write.offset(one, first, FLOAT), F32, GROUP) for one in (source, factors)))
            x = _spread(write, write.select(write.icmp_signed("<", left.type([*range(GROUP)]), left), x, x.type(None)))
            scale = _scale(write, x, kind)
            shift = write.like(x, _ROUNDING)
            shifted = write.multiply_add(x, write.repeat(write.fdiv(F32(1), scale), GROUP), shift)
            steps = write.sub(write.view(shifted, I32), write.view(shift, I32))
            owed = (write.mul(half, I32(-kind.zero(cpu))) for half in _halves(write, steps, write.add))
            place = write.offset(target, write.udiv(first, I64(GROUP)), kind.row_bytes(GROUP, cpu))
            write.write(place, scale)
            write.write(write.offset(place, 1, FLOAT), cpu.start(write, next(owed), next(owed), kind.is_narrow))
            if widens := cpu.widens(kind.is_narrow):
                steps = write.pick(steps, [quad + lane for quad in range(0, GROUP, QUAD) for lane in (0, 2, 1, 3)])
            write.write(write.offset(place, 2, FLOAT), write.trunc(steps, ir.VectorType(I16 if widens else I8, GROUP)))


def _spread(write: Vectors, x: Any) -> Any:
    """x times formats.HADAMARD, by sums and differences of lanes that lie 1, 2, 4, ... apart."""
    for distance in (1 << bit for bit in range(GROUP.bit_length() - 1)):
        signs = x.type([-1.0 if lane & distance else 1.0 for lane in range(GROUP)])
        x = write.multiply_add(x, signs, write.pick(x, [lane ^ distance for lane in range(GROUP)]))
    return x


def _scale(write: Vectors, x: Any, kind: Rounded) -> Any:
    sizes = write.view(write.built_in(f"fabs.v{GROUP}f32", x.type, x), I32)  # as bits, a NaN is the largest
    largest = write.bitcast(write.built_in(f"vector.reduce.smax.v{GROUP}i32", I32, sizes), F32)
    scale = write.fmul(largest, F32(1 / kind.x_reach))
    if kind.is_narrow:
        square = write.built_in("maxnum.f32", F32, *_halves(write, write.fmul(x, x), write.fadd))
        least = write.fmul(write.built_in("sqrt.f32", F32, square), F32(1 / NARROW_LENGTH))
        scale = write.select(write.fcmp_ordered(">", least, scale), least, scale)
    return write.fadd(scale, F32(1e-20))


def _halves(write: Vectors, x: Any, add: Any) -> list[Any]:
    """The sum of the first two numbers of every quad, and that of the last two."""
    while (count := x.type.count // 2) >= 4:
        x = add(write.pick(x, [*range(count)]), write.pick(x, [*range(count, 2 * count)]))
    return [add(*(write.extract_element(x, I32(lane)) for lane in pair)) for pair in ((0, 1), (2, 3))]


def write_cache_access(module: Any, kind: Plain) -> None:
    """Both work on whole strips of numbers.

    write_cache(source, count, target, step, strip_step): the numbers go `step` bytes apart, within their strip.
    read_cache(source, strips, target, strip_step)
    """
    size = kind.dtype.itemsize
    with function(module, "write_cache", 5) as write:
        source, count, target, step, strip_step = write.function.args
        with write.loop(count, STRIP) as first:
            x = write.read(write.offset(source, first, FLOAT), F32, STRIP)
            x = write.fptrunc(x, ir.VectorType(F16, STRIP)) if kind is FP16 else x
            place = write.offset(target, write.udiv(first, I64(STRIP)), strip_step)
            with write.if_else(write.icmp_signed("==", step, I64(size))) as (side_by_side, apart):
                with side_by_side:
                    write.write(place, x)
                with apart:
                    for lane in range(STRIP):
                        write.write(write.offset(place, lane, step), write.extract_element(x, I32(lane)))
    with function(module, "read_cache", 4) as write:
        source, strips, target, strip_step = write.function.args
        with write.loop(strips) as strip:
            x = kind.read(write, write.offset(source, strip, STRIP * size), STRIP)
            write.write(write.offset(target, strip, strip_step), x)
