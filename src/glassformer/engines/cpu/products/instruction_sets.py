"""How each kind of CPU multiplies bytes. All give the same sums, exactly.

A 32-bit lane belongs to one output. It holds a quad of its weights, four bytes, which meet the same quad of a row.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from llvmlite import ir

from glassformer.engines.cpu.machine_code import Cpu
from glassformer.engines.cpu.products.vectors import I8, I16, I32, Vectors


class InstructionSet:
    """For any CPU, in LLVM's own terms. `narrow` says that the sum of half a group's products fits in 16 bits."""

    gains_by_narrow = False

    def __init__(self, cpu: Cpu) -> None:
        has, is_x86 = cpu.features, "x86" in cpu.triple
        self.cpu, self.registers = cpu, 16 if is_x86 and "avx512f" not in has else 32
        self.float_lanes = 16 if "avx512f" in has else 8 if "avx" in has else 4
        self.lanes = 16 if "avx512bw" in has else 8 if "avx2" in has else 4  # of an integer vector
        self.has_fp16 = "f16c" in has or cpu.triple.startswith(("aarch64", "arm64"))

    def takes_unsigned(self, narrow: bool) -> bool:
        """Whether weights must be raised above zero. What that adds to a sum is then taken off at its start."""
        return False

    def start(self, write: Vectors, even: Any, odd: Any, narrow: bool) -> Any:
        """A lane's first value, from what is owed to the first and to the second half of its quads."""
        return write.add(even, odd)

    def add_products(self, write: Vectors, total: Any, weights: Any, x: Any, narrow: bool) -> Any:
        for shift in (0, 8):
            pairs = (write.view(one, I16) for one in (weights, x))
            first, second = (write.ashr(write.shl(one, write.like(one, shift)), write.like(one, 8)) for one in pairs)
            total = write.add(total, _sum_neighbours(write, write.mul(*_widened(write, first, second)), 2))
        return total

    def finish(self, write: Vectors, total: Any, narrow: bool) -> Any:
        return total

    def look_up(self, write: Vectors, table: Sequence[int], indices: Any) -> Any:
        """Bytes from a table of 16."""
        found = write.like(indices, table[0])
        for index, entry in list(enumerate(table))[1:]:
            is_it = write.icmp_unsigned("==", indices, write.like(indices, index))
            found = write.select(is_it, write.like(indices, entry), found)
        return found


class X86(InstructionSet):
    """SSSE3, AVX2 or AVX-512. They add products in twos, to 16 bits.

    Widening those to 32 bits costs as much again. Narrow sums can wait for that until the end of their group.
    """

    gains_by_narrow = True
    _NAMES = {  # noqa: RUF012
        "pairs": {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"},
        "widen": {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"},
        "look up": {4: "ssse3.pshuf.b.128", 8: "avx2.pshuf.b", 16: "avx512.pshuf.b.512"},
        "sign": {4: "ssse3.psign.b.128", 8: "avx2.psign.b"},
    }

    def takes_unsigned(self, narrow: bool) -> bool:
        return narrow

    def start(self, write: Vectors, even: Any, odd: Any, narrow: bool) -> Any:
        return write.or_(write.and_(even, I32(0xFFFF)), write.shl(odd, I32(16)))

    def add_products(self, write: Vectors, total: Any, weights: Any, x: Any, narrow: bool) -> Any:
        weights, x = write.view(weights, I8), write.view(x, I8)
        if narrow:  # it may wrap round on the way
            return write.view(write.add(write.view(total, I16), self._do(write, "pairs", I16, weights, x)), I32)
        # Raised by 128, two products would overflow. So x takes the weights' signs instead.
        is_negative = write.icmp_signed("<", weights, write.like(weights, 0))
        x = write.select(is_negative, write.neg(x), x) if self.lanes == 16 else self._do(write, "sign", I8, x, weights)
        sizes = write.select(is_negative, write.neg(weights), weights)
        return write.add(total, self.finish(write, self._do(write, "pairs", I16, sizes, x), narrow=True))

    def finish(self, write: Vectors, total: Any, narrow: bool) -> Any:
        halves = write.view(total, I16)
        return self._do(write, "widen", I32, halves, write.like(halves, 1)) if narrow else total

    def look_up(self, write: Vectors, table: Sequence[int], indices: Any) -> Any:
        return self._do(write, "look up", I8, indices.type([*table] * (self.lanes // 4)), indices)

    def _do(self, write: Vectors, what: str, element: Any, *arguments: Any) -> Any:
        result = ir.VectorType(element, self.lanes * 32 // element.width)
        return write.built_in(f"x86.{self._NAMES[what][self.lanes]}", result, *arguments)


class Vnni(X86):
    """One instruction adds a quad's products to a 32-bit sum."""

    gains_by_narrow = False
    start, finish = InstructionSet.start, InstructionSet.finish

    def takes_unsigned(self, narrow: bool) -> bool:
        return True

    def add_products(self, write: Vectors, total: Any, weights: Any, x: Any, narrow: bool) -> Any:
        bytes_ = (write.view(one, I8) for one in (weights, x))
        return write.built_in(f"x86.avx512.vpdpbusd.{32 * self.lanes}", total.type, total, *bytes_)


class Neon(InstructionSet):
    def look_up(self, write: Vectors, table: Sequence[int], indices: Any) -> Any:
        return write.built_in("aarch64.neon.tbl1.v16i8", indices.type, indices.type([*table]), indices)


class ArmDot(Neon):
    """Like VNNI, with both sides signed."""

    def add_products(self, write: Vectors, total: Any, weights: Any, x: Any, narrow: bool) -> Any:
        bytes_ = (write.view(one, I8) for one in (weights, x))
        return write.built_in("aarch64.neon.sdot.v4i32.v16i8", total.type, total, *bytes_)


def instruction_set(cpu: Cpu) -> InstructionSet:
    has = cpu.features
    if cpu.triple.startswith(("aarch64", "arm64")):
        return ArmDot(cpu) if "dotprod" in has or cpu.name.startswith("apple-m") else Neon(cpu)
    if "avx512vnni" in has or ("avxvnni" in has and "avx512bw" not in has):
        return Vnni(cpu)
    return X86(cpu) if has & {"ssse3", "avx2"} else InstructionSet(cpu)


def _widened(write: Vectors, *vectors: Any) -> list[Any]:
    return [write.sext(one, ir.VectorType(I32, one.type.count)) for one in vectors]


def _sum_neighbours(write: Vectors, x: Any, count: int) -> Any:
    return reduce(write.add, (write.pick(x, [*range(first, x.type.count, count)]) for first in range(count)))
