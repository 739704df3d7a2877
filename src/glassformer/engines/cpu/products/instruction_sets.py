"""How each kind of CPU multiplies bytes. All give the same sums, exactly.

A 32-bit lane belongs to one output. It holds a quad of its weights, four bytes, which meet the same quad of a row.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from glassformer.engines.cpu.layout import QUAD
from glassformer.engines.cpu.machine_code import Cpu
from glassformer.engines.cpu.products.vectors import I8, I16, I32, Vectors


class InstructionSet:
    """For any CPU, in LLVM's own terms. `narrow` says that the sum of half a group's products fits in 16 bits."""

    gains_by_narrow = False
    takes_unsigned = True  # weights, which are raised above zero. What that adds to a sum is taken off at its start

    def __init__(self, cpu: Cpu) -> None:
        has, is_x86 = cpu.has, "x86" in cpu.triple
        self.cpu, self.registers = cpu, 16 if is_x86 and "avx512f" not in has else 32
        self.float_lanes = 16 if "avx512f" in has else 8 if "avx" in has else 4
        self.lanes = 16 if "avx512bw" in has else 8 if "avx2" in has else 4  # of an integer vector
        self.has_fp16 = "f16c" in has or cpu.triple.startswith(("aarch64", "arm64"))

    def widens(self, narrow: bool) -> bool:
        """Whether it multiplies in 16 bits. A row is then stored so, with the even numbers of each quad first."""
        return True

    def read_quad(self, write: Vectors, row: Any, quad: Any, narrow: bool) -> list[Any]:
        """In every lane: as one vector, or widened as two."""
        count = 1 + self.widens(narrow)
        places = (write.offset(row, quad, count * QUAD, part, QUAD) for part in range(count))
        return [write.repeat(write.read(place, I32), self.lanes) for place in places]

    def start(self, write: Vectors, first: Any, second: Any, narrow: bool) -> Any:
        """A lane's first value, from what is owed to the first and to the second half of its quads."""
        return write.add(first, second)

    def add_products(self, write: Vectors, total: Any, weights: Any, x: list[Any], narrow: bool) -> Any:
        both = write.view(weights, I16)
        even, odd = write.and_(both, write.like(both, 255)), write.lshr(both, write.like(both, 8))
        for own, other in zip((even, odd), x, strict=True):
            total = write.add(total, self._pair_products(write, own, write.view(other, I16)))
        return total

    def _pair_products(self, write: Vectors, first: Any, second: Any) -> Any:
        """Of 16-bit lanes, added in twos."""
        products = write.mul(*(write.sext(one, ir.VectorType(I32, one.type.count)) for one in (first, second)))
        return write.add(*(write.pick(products, [*range(start, products.type.count, 2)]) for start in (0, 1)))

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
    """SSSE3, AVX2 or AVX-512. They add products of bytes in twos, to 16 bits, which only narrow numbers fit."""

    gains_by_narrow = True
    _NAMES = {  # noqa: RUF012
        "bytes": {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"},
        "words": {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"},
        "look up": {4: "ssse3.pshuf.b.128", 8: "avx2.pshuf.b", 16: "avx512.pshuf.b.512"},
    }

    def widens(self, narrow: bool) -> bool:
        return not narrow

    def start(self, write: Vectors, first: Any, second: Any, narrow: bool) -> Any:
        if not narrow:
            return super().start(write, first, second, narrow)
        return write.or_(write.and_(first, I32(0xFFFF)), write.shl(second, I32(16)))

    def add_products(self, write: Vectors, total: Any, weights: Any, x: list[Any], narrow: bool) -> Any:
        if not narrow:
            return super().add_products(write, total, weights, x, narrow)
        pairs = self._do(write, "bytes", I16, write.view(weights, I8), write.view(x[0], I8))
        return write.view(write.add(write.view(total, I16), pairs), I32)  # it may wrap round on the way

    def _pair_products(self, write: Vectors, first: Any, second: Any) -> Any:
        return self._do(write, "words", I32, first, second)

    def finish(self, write: Vectors, total: Any, narrow: bool) -> Any:
        halves = write.view(total, I16)
        return self._pair_products(write, halves, write.like(halves, 1)) if narrow else total

    def look_up(self, write: Vectors, table: Sequence[int], indices: Any) -> Any:
        return self._do(write, "look up", I8, indices.type([*table] * (self.lanes // 4)), indices)

    def _do(self, write: Vectors, what: str, element: Any, *arguments: Any) -> Any:
        result = ir.VectorType(element, self.lanes * 32 // element.width)
        return write.built_in(f"x86.{self._NAMES[what][self.lanes]}", result, *arguments)


class Vnni(X86):
    """One instruction adds a quad's products to a 32-bit sum."""

    gains_by_narrow = False
    start, finish = InstructionSet.start, InstructionSet.finish

    def widens(self, narrow: bool) -> bool:
        return False

    def add_products(self, write: Vectors, total: Any, weights: Any, x: list[Any], narrow: bool) -> Any:
        bytes_ = (write.view(one, I8) for one in (weights, *x))
        return write.built_in(f"x86.avx512.vpdpbusd.{32 * self.lanes}", total.type, total, *bytes_)


class Neon(InstructionSet):
    def look_up(self, write: Vectors, table: Sequence[int], indices: Any) -> Any:
        return write.built_in("aarch64.neon.tbl1.v16i8", indices.type, indices.type([*table]), indices)


class ArmDot(Neon):
    """Like VNNI, with both sides signed."""

    takes_unsigned = False

    def widens(self, narrow: bool) -> bool:
        return False

    def add_products(self, write: Vectors, total: Any, weights: Any, x: list[Any], narrow: bool) -> Any:
        bytes_ = (write.view(one, I8) for one in (weights, *x))
        return write.built_in("aarch64.neon.sdot.v4i32.v16i8", total.type, total, *bytes_)


def instruction_set(cpu: Cpu) -> InstructionSet:
    has = cpu.has
    if cpu.triple.startswith(("aarch64", "arm64")):
        return ArmDot(cpu) if "dotprod" in has or cpu.name.startswith("apple-m") else Neon(cpu)
    if "avx512vnni" in has or ("avxvnni" in has and "avx512bw" not in has):
        return Vnni(cpu)
    return X86(cpu) if has & {"ssse3", "avx2"} else InstructionSet(cpu)
