"""Writing LLVM's portable vectors, which become AVX-512, AVX2, SSE or NEON as the CPU allows."""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from glassformer.engines.cpu.intrinsics import declare
from glassformer.engines.cpu.layout import CACHE_LINE

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()


@dataclass(frozen=True)
class Cpu:
    register_lanes: int  # of 32 bits, in all the vector registers
    integer_lanes: int  # in a vector of an int8 product's sums
    has_vnni: bool  # which sums four products of bytes in one instruction
    has_avx2: bool
    name: str

    @classmethod
    def of(cls, context: Any) -> "Cpu":
        triple, name, features = context.codegen().magic_tuple()
        has = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
        registers = 32 if "avx512f" in has or not triple.startswith("x86") else 16
        lanes = 16 if "avx512f" in has else 8 if "avx" in has else 4
        integer_lanes = 16 if "avx512vnni" in has else 8 if "avx2" in has else 4
        has_vnni = bool(has & {"avx512vnni", "avxvnni"})
        return cls(registers * lanes, integer_lanes, has_vnni, "avx2" in has, name)

    def widest(self, sums: int) -> int:
        """The most columns for which so many sums each fit in three quarters of the registers."""
        return next(width for width in (64, 32, 16, 8, 4) if sums * width <= self.register_lanes * 3 // 4)


@dataclass
class Vectors:
    """Addresses are 64-bit integers."""

    builder: Any

    def offset(self, address: Any, count: Any, size: int = 1) -> Any:
        return self.builder.add(address, self.builder.mul(I64(count) if isinstance(count, int) else count, I64(size)))

    def load(self, address: Any, element: Any, lanes: int = 0) -> Any:
        kind = ir.VectorType(element, lanes) if lanes else element
        return self.builder.load(self.builder.inttoptr(address, kind.as_pointer()), align=1)

    def store(self, address: Any, value: Any) -> None:
        self.builder.store(value, self.builder.inttoptr(address, value.type.as_pointer()), align=1)

    def load_bf16(self, address: Any, lanes: int) -> Any:
        """As fp32, of which it is the upper half."""
        builder, words = self.builder, ir.VectorType(I32, lanes)
        bits = builder.shl(builder.zext(self.load(address, I16, lanes), words), words([16] * lanes))
        return builder.bitcast(bits, ir.VectorType(F32, lanes))

    def repeat(self, value: Any, lanes: int) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, I32(0))
        return self.pick(first, [0] * lanes)

    def pick(self, vector: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))

    def call(self, name: str, result: Any, *arguments: Any, fastmath: tuple[str, ...] = ()) -> Any:
        function = declare(self.builder, f"llvm.{name}", result, [argument.type for argument in arguments])
        return self.builder.call(function, arguments, fastmath=fastmath)

    def multiply_add(self, first: Any, second: Any, total: Any) -> Any:
        return self.call(f"fmuladd.v{total.type.count}f32", total.type, first, second, total)

    def add_byte_products(self, total: Any, unsigned: Any, signed: Any) -> Any:
        """VNNI: each 32-bit lane gains the products of its four bytes."""
        return self.call(f"x86.avx512.vpdpbusd.{32 * total.type.count}", total.type, total, unsigned, signed)

    def prefetch(self, address: Any, size: int, distance: int, locality: int) -> None:
        """Ask for the bytes at a distance after these: to use once (locality 0), or to keep in the second cache (2)."""
        for line in range(0, size, CACHE_LINE):
            ahead = self.builder.inttoptr(self.offset(address, distance + line), I8.as_pointer())
            self.call("prefetch.p0", ir.VoidType(), ahead, I32(0), I32(locality), I32(1))  # data, to be read
