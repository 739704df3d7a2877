"""Writing functions in LLVM's portable vectors, which become AVX-512, AVX2, SSE or NEON as the CPU allows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from glassformer.engines.cpu.layout import CACHE_LINE

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
F16 = ir.HalfType()


@contextmanager
def function(module: Any, name: str, arguments: int) -> Iterator["Vectors"]:
    """It takes so many 64-bit integers, as counts and addresses are, and returns nothing."""
    made = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64] * arguments), f"{module.name}.{name}")
    made.attributes.add("nounwind")
    yield (write := Vectors(made.append_basic_block()))
    write.ret_void()


def whole(number: Any) -> Any:
    return I64(number) if isinstance(number, int) else number


class Vectors(ir.IRBuilder):
    @contextmanager
    def loop(self, end: Any, stride: int = 1, start: Any = 0) -> Iterator[Any]:
        """for index in range(start, end, stride)"""
        counter = self.variable(whole(start))
        test, body, after = (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        self.cbranch(self.icmp_signed("<", index := self.load(counter), whole(end)), body, after)
        self.position_at_end(body)
        yield index
        self.store(self.add(index, I64(stride), flags=["nsw"]), counter)
        self.branch(test)
        self.position_at_end(after)

    def variable(self, value: Any) -> Any:
        """To `load` and `store`. LLVM keeps it in a register."""
        with self.goto_entry_block():
            place = self.alloca(value.type)
        self.store(value, place)
        return place

    def offset(self, address: Any, *counts_and_sizes: Any) -> Any:
        """address + count · size + count · size + ..."""
        for count, size in zip(counts_and_sizes[::2], counts_and_sizes[1::2], strict=True):
            address = self.add(address, self.mul(whole(count), whole(size)))
        return address

    def least(self, first: Any, second: Any) -> Any:
        return self.built_in("smin.i64", I64, whole(first), whole(second))

    def read(self, address: Any, element: Any, lanes: int = 0) -> Any:
        kind = ir.VectorType(element, lanes) if lanes else element
        return self.load(self.inttoptr(address, kind.as_pointer()), align=1)

    def write(self, address: Any, value: Any) -> None:
        self.store(value, self.inttoptr(address, value.type.as_pointer()), align=1)

    def read_bf16(self, address: Any, lanes: int) -> Any:
        """As fp32, of which it is the upper half."""
        bits = self.zext(self.read(address, I16, lanes), ir.VectorType(I32, lanes))
        return self.view(self.shl(bits, self.like(bits, 16)), F32)

    def view(self, vector: Any, element: Any) -> Any:
        """The same bits, in lanes of another type."""
        return self.bitcast(
            vector, ir.VectorType(element, vector.type.count * _bits(vector.type.element) // _bits(element))
        )

    def like(self, vector: Any, number: float) -> Any:
        return vector.type([number] * vector.type.count)

    def repeat(self, value: Any, lanes: int) -> Any:
        return self.pick(
            self.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, I32(0)), [0] * lanes
        )

    def pick(self, vector: Any, lanes: list[int]) -> Any:
        return self.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))

    def built_in(self, name: str, result: Any, *arguments: Any) -> Any:
        name, kind = f"llvm.{name}", ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, kind, name), arguments)

    def multiply_add(self, first: Any, second: Any, total: Any) -> Any:
        return self.built_in(f"fmuladd.v{total.type.count}f32", total.type, first, second, total)

    def prefetch(self, address: Any, size: int, locality: int) -> None:
        """Ask for these bytes: to use once (locality 0), or to keep in the second cache (2) or the first (3)."""
        for line in range(0, size, CACHE_LINE):
            ahead = self.inttoptr(self.offset(address, line, 1), I8.as_pointer())
            self.built_in("prefetch.p0", ir.VoidType(), ahead, I32(0), I32(locality), I32(1))  # data, to be read


def _bits(element: Any) -> int:
    return 32 if element == F32 else element.width
