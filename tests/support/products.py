"""A format's kernels alone, for any CPU: as a function in this process, or as a program for another machine."""

import ctypes
import itertools
import subprocess

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from glassformer.engines.cpu import machine_code
from glassformer.engines.cpu.layout import PANEL, STRIPS, UNPACKED_BYTES, padded
from glassformer.engines.cpu.linking import write_format
from glassformer.engines.cpu.packing import Packer
from glassformer.engines.cpu.products.formats import HADAMARD, Rounded
from glassformer.engines.cpu.products.vectors import I8, I64, function

# A program for Linux on Arm: it runs the test, writes the results to its output, and exits.
START = """
.global _start
_start: bl test.run
    mov x0, 1; ldr x1, =test.memory; ldr x2, ={count}; mov x8, 64; svc 0
    mov x0, 0; mov x8, 93; svc 0
"""


def cases():
    """x and weights: every height of tile, depths on both sides of a group, and sums as large as they can be."""
    generator = np.random.default_rng(0)
    for rows, depth in itertools.product([*range(1, 8), 13, 20], [1, 63, 64, 70, 300]):
        yield [np.float32(generator.integers(-999, 999, (count, depth)) / 256) for count in (rows, PANEL)]
    # Once mixed, these are all alike, or else one pair is huge. Both sides agree, or are opposite.
    for mixed in (np.ones(64), generator.choice([-1, 1], 64), np.arange(64) < 2, np.arange(64) % 4 < 2):
        yield [np.float32(np.resize([1, -1], count)[:, None] * (mixed @ HADAMARD)) for count in (7, PANEL)]


class Product:
    """Lays the cases out in one block of memory, whose first floats will be all the results, and lists the calls."""

    def __init__(self, kind, cpu):
        self.kind, self.cpu, self.calls = kind, cpu, []
        self.result_bytes = sum(len(x) for x, _ in cases()) * PANEL * 4
        self.memory, out = bytearray(self.result_bytes), 0
        room = self._place(np.zeros(UNPACKED_BYTES, np.uint8))
        for x, weights in cases():
            (rows, depth), packer = x.shape, Packer(cpu)
            start = packer.matrices([[[weights]]], kind)
            work = np.full((rows, padded(depth)), np.nan, np.float32)  # what lies beyond a row must not count
            work[:, :depth] = x
            source, step = self._place(work), work.strides[0]
            if isinstance(kind, Rounded):
                ones, size = self._place(np.ones(padded(depth), np.float32)), kind.row_bytes(depth, cpu)
                rounded = self._place(np.zeros(rows * size, np.uint8))
                self.calls += [
                    ("quantise", [source + row * step], [ones], depth, [rounded + row * size]) for row in range(rows)
                ]
                source, step = rounded, size
            matrix = [self._place(packer.pack().bytes[start:])], STRIPS, kind.strip_bytes(depth), depth
            self.calls.append(("multiply", rows, [source], step, *matrix, [out], PANEL * 4, [room]))
            out += rows * PANEL * 4

    def _place(self, array):
        self.memory += array.tobytes()
        return len(self.memory) - array.nbytes

    def module(self):
        """Its test.run makes all the calls."""
        module = ir.Module("test")
        memory = ir.GlobalVariable(module, ir.ArrayType(I8, len(self.memory)), "test.memory")
        memory.initializer = memory.value_type(self.memory)
        with function(module, "run", 0) as write:
            start = write.ptrtoint(memory, I64)
            for name, *numbers in self.calls:
                name = f"{self.kind.name}.{name}"
                callee = module.globals.get(name) or ir.Function(
                    module, ir.FunctionType(ir.VoidType(), [I64] * len(numbers)), name
                )
                write.call(callee, [write.add(start, I64(n[0])) if isinstance(n, list) else I64(n) for n in numbers])
        whole = write_format(self.kind, self.cpu)
        whole.link_in(llvm.parse_assembly(str(module).replace("unknown-unknown-unknown", whole.triple)))
        return whole

    def run_here(self):
        engine = llvm.create_mcjit_compiler(self.module(), machine_code.target_machine(self.cpu.cpu))
        engine.finalize_object()
        ctypes.CFUNCTYPE(None)(engine.get_function_address("test.run"))()
        return np.frombuffer(
            ctypes.string_at(engine.get_global_value_address("test.memory"), self.result_bytes), np.float32
        )

    def run_on_arm(self, folder, emulator):
        (folder / "test.o").write_bytes(machine_code.target_machine(self.cpu.cpu).emit_object(self.module()))
        (folder / "start.s").write_text(START.format(count=self.result_bytes), encoding="ascii")
        for command in ("as start.s -o start.o", "ld start.o test.o"):
            subprocess.run(f"aarch64-linux-gnu-{command}".split(), cwd=folder, check=True)
        return np.frombuffer(
            subprocess.run([emulator, folder / "a.out"], capture_output=True, check=True).stdout, np.float32
        )
