"""The kernels use raw addresses and a cache of machine code, so a fault in either would end the process."""

import sys

import pytest

from glassformer.engines.cpu import linking
from support.processes import in_another_process

# Every array that the kernels get ends just before memory that may not be touched.
FENCED = """
import ctypes, mmap
import numpy as np
from hypothesis import given, settings, strategies as st
from glassformer.engines.cpu import memory, packing, pages, passes, threads
from support.networks import compiled, random_network, specs

def fenced(count):
    size = count + -count % mmap.PAGESIZE
    raw = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (0, mmap.PAGESIZE + size):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(raw.ctypes.data + fence), mmap.PAGESIZE, 0)
    room = raw[mmap.PAGESIZE + size - count : mmap.PAGESIZE + size]
    return memory.Memory(room, room.ctypes.data)

def exactly(self, count):
    self.room = fenced(count)
    return self.room

passes.allocate = pages.allocate = fenced
threads._Pool.at_least = exactly

def pack_apart(self):
    # Each matrix and vector gets fences of its own.
    for room, copy in self._copies:
        copy(room.bytes)
    kept.append(self._copies)
    return start

def place_apart(self, count, copy):
    self._copies.append((room := fenced(count), copy))
    return room.address - start.address

start, kept = memory.allocate(1), []
packing.Packer.pack, packing.Packer._place = pack_apart, place_apart

@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(specs(), st.sampled_from(["fp32", "bf16", "int8", "int4"]), st.sampled_from([1, 5, 12, 13, 63, 64, 65, 129]))
def run(spec, precision, length):
    ids = [[1] * length]
    fast = compiled(random_network(spec), precision)
    results = fast.vectors(ids) if spec.head == "none" else fast.logits(ids, ids * (len(spec.stacks) - 1))
    print(np.isfinite(next(results)).all())

run()
"""

# A small function in place of a kernel.
DOUBLE = """
import ctypes, resource, llvmlite.binding as llvm
from glassformer.engines.cpu.machine_code import address

resource.setrlimit(resource.RLIMIT_FSIZE, ({most_bytes}, {most_bytes}))
source = "define i64 @double.run(i64 %x) {{ %y = add i64 %x, %x ret i64 %y }}"
print(ctypes.CFUNCTYPE(*[ctypes.c_int64] * 2)(address("double", "run", lambda: llvm.parse_assembly(source)))(21))
"""

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect and resource limits")


def test_no_kernel_leaves_its_arrays():
    assert in_another_process(FENCED).stdout.split() == ["True"] * 60


def test_a_damaged_cache_or_a_full_disk_only_costs_compiling(tmp_path):
    def notices(most_bytes=-1, **environment):
        done = in_another_process(DOUBLE.format(most_bytes=most_bytes), NUMBA_CACHE_DIR=str(tmp_path), **environment)
        assert done.stdout == "42\n"
        return done.stderr

    assert "could not be kept" in notices(200)
    assert "Compiling" in notices()
    for damage in (lambda x: x[:-9], lambda x: x[:200] + bytes([x[200] ^ 1]) + x[201:], lambda x: b""):
        assert notices() == ""
        (path,) = tmp_path.iterdir()
        path.write_bytes(damage(path.read_bytes()))
        assert "Compiling" in notices()
    assert "Compiling" in notices(NUMBA_CPU_NAME="generic")  # another machine that shares the folder
    assert notices() == ""


def test_a_kernel_needs_nothing_from_numba_or_python():
    """Numba is missing from a process that only loads it."""
    for name in (name for names in linking._KERNELS.values() for name in names):
        needed = [one.name for one in linking._write_kernel(name).functions if one.is_declaration]
        assert all(one.startswith(("llvm.", "logf", "sqrtf")) for one in needed), name
