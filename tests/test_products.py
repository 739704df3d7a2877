"""Matrix products in each format, as they are written for each kind of CPU. Only one kind is ever at hand."""

import os
import shutil
from functools import cache, reduce

import numpy as np
import pytest
from llvmlite import ir

from glassformer.checkpoints.arrays import as_bf16, widened
from glassformer.engines.cpu.layout import GROUP
from glassformer.engines.cpu.linking import write_format
from glassformer.engines.cpu.machine_code import Cpu, target_machine, this_cpu
from glassformer.engines.cpu.products.formats import FORMATS, HADAMARD, INT4, INT6, NARROW_LENGTH, Rounded
from glassformer.engines.cpu.products.instruction_sets import X86, instruction_set
from glassformer.engines.cpu.products.vectors import I32, Vectors
from support.processes import needs_avx2
from support.products import Product, cases

ROUNDED = [name for name, kind in FORMATS.items() if isinstance(kind, Rounded)]
AVX2 = {"ssse3", "avx", "avx2", "fma", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512vl"}
EMULATOR = shutil.which("qemu-aarch64-static") or shutil.which("qemu-aarch64")


def x86(features):
    return Cpu("x86_64-unknown-linux-gnu", "x86-64", ",".join(f"+{one}" for one in sorted(features)))


def arm(*features):
    return Cpu("aarch64-unknown-linux-gnu", "generic", ",".join(f"+{one}" for one in ("neon", *features)))


@cache
def here(name):
    return Product(FORMATS[name], instruction_set(this_cpu())).run_here()


def in_groups(matrix):
    """[rows, groups, GROUP], mixed."""
    return np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % GROUP)]).reshape(len(matrix), -1, GROUP) @ HADAMARD


def rounded_product(kind, x, weights):
    """The arithmetic in plain NumPy, with no limit on its sums. The scales of the weights are the format's own."""
    x, weights = in_groups(x), in_groups(weights) / GROUP
    steps = abs(x).max(axis=2, keepdims=True) * np.float32(1 / kind.x_reach)
    if kind.is_narrow:
        halves = np.sqrt(np.square(x).reshape(*x.shape[:2], -1, 2, 2).sum(axis=(2, 4)))
        steps = np.maximum(steps, halves.max(axis=2, keepdims=True) * np.float32(1 / NARROW_LENGTH))
    x = np.rint(np.float64(x) * (1 / (steps + np.float32(1e-20)))) * steps
    strips = np.ascontiguousarray(weights.reshape(-1, 16, *weights.shape[1:]).transpose(0, 2, 3, 1))
    scales = widened(as_bf16(kind.scales(strips))).transpose(0, 2, 1).reshape(len(weights), -1, 1)
    levels = np.array({INT4: INT4.LEVELS, INT6: range(-32, 32)}.get(kind, range(-kind.reach, kind.reach + 1)))
    exact = weights / scales
    nearest = levels[abs(exact[..., None] + 1e-4 - levels).argmin(axis=-1)] if kind is INT4 else np.rint(exact)
    return np.einsum("rgi,ogi->ro", x, nearest.clip(levels[0], levels[-1]) * scales)


@pytest.mark.parametrize("name", FORMATS)
def test_a_product_is_that_of_the_rounded_numbers(name):
    kind, results = FORMATS[name], here(name)
    for x, weights in cases():
        weights = widened(as_bf16(weights)) if name == "bf16" else weights
        expected = rounded_product(kind, x, weights) if name in ROUNDED else x @ np.float64(weights).T
        ours, results = results[: expected.size], results[expected.size :]
        assert np.abs(ours - expected.ravel()).max() < 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize(("name", "most"), [("int8", 0.009), ("narrow-int8", 0.016), ("int6", 0.027), ("int4", 0.085)])
def test_and_that_is_near_the_exact_one(name, most):
    exact = np.concatenate([(x @ weights.T).ravel() for x, weights in list(cases())[:-4]])
    assert np.linalg.norm(here(name)[: len(exact)] - exact) < most * np.linalg.norm(exact)


@needs_avx2
@pytest.mark.parametrize("features", [set(), {"ssse3"}, AVX2], ids=["any CPU", "SSSE3", "AVX2"])
@pytest.mark.parametrize("name", ROUNDED)
def test_an_older_x86_gives_the_same(name, features):
    results = Product(FORMATS[name], instruction_set(x86(features))).run_here()
    assert results == pytest.approx(here(name), rel=1e-5, abs=1e-3)  # it may round before it adds


def spelled_out(write, name, result, *arguments, built_in=Vectors.built_in):
    """AVX-512's instructions as two of AVX2's, and VNNI's as Intel's manual defines it."""
    if "vpdpbusd" in name:
        words = ir.VectorType(I32, 4 * result.count)
        products = write.mul(write.zext(arguments[1], words), write.sext(arguments[2], words))
        return reduce(
            write.add, (write.pick(products, [*range(first, words.count, 4)]) for first in range(4)), arguments[0]
        )
    if "avx512" not in name:
        return built_in(write, name, result, *arguments)
    (narrower,) = (names[8] for names in X86._NAMES.values() if name == f"x86.{names.get(16)}")
    halves = [
        [write.pick(x, [*range(x.type.count)][half * x.type.count // 2 :][: x.type.count // 2]) for x in arguments]
        for half in (0, 1)
    ]
    low, high = (
        built_in(write, f"x86.{narrower}", ir.VectorType(result.element, result.count // 2), *half) for half in halves
    )
    return write.shuffle_vector(low, high, ir.VectorType(I32, result.count)([*range(result.count)]))


@needs_avx2
@pytest.mark.parametrize(
    "features", [AVX512, AVX512 | {"avx512vnni"}, AVX2 | {"avxvnni"}], ids=["AVX-512", "VNNI", "AVX-VNNI"]
)
@pytest.mark.parametrize("name", ROUNDED)
def test_so_does_the_code_for_a_newer_one(monkeypatch, name, features):
    monkeypatch.setattr(Vectors, "built_in", spelled_out)
    cpu = instruction_set(x86(features))
    cpu.cpu = x86(AVX2)
    assert np.array_equal(Product(FORMATS[name], cpu).run_here(), here(name))


@pytest.mark.parametrize(
    ("cpu", "instruction", "register"),
    [
        (x86(AVX2), "vpmadd", "%ymm"),
        (x86(AVX512), "vpmadd", "%zmm"),
        (x86(AVX512 | {"avx512vnni"}), "vpdpbusd", "%zmm"),
        (x86(AVX2 | {"avxvnni"}), "vpdpbusd", "%ymm"),
        (arm("dotprod"), "sdot", "v"),
    ],
)
@pytest.mark.parametrize("name", ["int8", "int4"])
def test_each_cpu_gets_its_own_instruction(name, cpu, instruction, register):
    lines = target_machine(cpu).emit_assembly(write_format(FORMATS[name], instruction_set(cpu))).splitlines()
    assert any(instruction in line and register in line for line in lines)


@pytest.mark.skipif(
    not os.environ.get("CI") and not (EMULATOR and shutil.which("aarch64-linux-gnu-ld")), reason="needs QEMU"
)
@pytest.mark.parametrize("cpu", [arm("dotprod"), arm()], ids=["dot product", "NEON alone"])
@pytest.mark.parametrize("name", ["fp32", "bf16", "fp16", "int8", "int6", "int4"])
def test_arm_gives_the_same_bits(tmp_path, name, cpu):
    assert np.array_equal(Product(FORMATS[name], instruction_set(cpu)).run_on_arm(tmp_path, EMULATOR), here(name))
