"""int8 products, as they are written for each kind of CPU. Only one kind is ever at hand."""

import pytest

from support.int8_products import largest_error
from support.processes import AVX2_ONLY, in_another_process, needs_avx2

REPORT = "from support.int8_products import largest_error; print(largest_error())"

# The code for VNNI, with that one instruction spelled out as Intel's manual defines it.
EMULATED = """
from functools import reduce
from llvmlite import ir
from glassformer.engines.cpu.vectors import I8, I32, Cpu, Vectors

def add_byte_products(self, total, unsigned, signed):
    builder, count = self.builder, 4 * total.type.count
    unsigned, signed = (builder.bitcast(one, ir.VectorType(I8, count)) for one in (unsigned, signed))
    words = ir.VectorType(I32, count)
    products = builder.mul(builder.zext(unsigned, words), builder.sext(signed, words))
    return reduce(builder.add, (self.pick(products, [*range(first, count, 4)]) for first in range(4)), total)

Vectors.add_byte_products = add_byte_products
Cpu.of = lambda context: Cpu({register_lanes}, {lanes}, has_vnni=True, has_avx2=True, name="")
"""
ASSEMBLY = """
from support.int8_products import product
product.compile("(float32[:, ::1], int64, int64, uint8[:, ::1], float32[:, ::1])")
print(product.inspect_asm(product.signatures[0]))
"""


def test_a_product_is_that_of_the_rounded_numbers():
    assert largest_error() < 1e-5


@pytest.mark.parametrize("cpu", [{"NUMBA_CPU_NAME": "generic"}, pytest.param(AVX2_ONLY, marks=needs_avx2)], ids=str)
def test_so_it_is_on_an_older_cpu(cpu):
    assert float(in_another_process(REPORT, **cpu).stdout) < 1e-5


@pytest.mark.parametrize(("register_lanes", "lanes"), [(512, 16), (128, 8)])
def test_so_it_is_with_vnni(register_lanes, lanes):
    code = EMULATED.format(register_lanes=register_lanes, lanes=lanes)
    assert float(in_another_process(code + REPORT).stdout) < 1e-5


@needs_avx2
@pytest.mark.parametrize(
    ("name", "features", "register"), [("znver4", "+avx512f,+avx512vnni", "%zmm"), ("alderlake", "+avxvnni", "%ymm")]
)
def test_a_cpu_with_vnni_gets_that_instruction(name, features, register):
    cpu = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": f"+avx,+avx2,+fma,{features}"}
    lines = in_another_process(ASSEMBLY, **cpu).stdout.splitlines()
    assert any("vpdpbusd" in line and register in line for line in lines)
