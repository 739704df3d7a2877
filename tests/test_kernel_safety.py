"""The kernels use raw addresses and a cache of machine code, so a fault in either would end the process."""

import sys

import pytest

from support.processes import in_another_process

# Every array that the kernels get ends just before memory that may not be touched.
FENCED = """
import ctypes, mmap
import numpy as np
import torch
from hypothesis import given, settings, strategies as st
from glassformer.engines.cpu import engine, packing, pages
from support.networks import compiled, random_network, specs

def fenced(count):
    size = count + -count % mmap.PAGESIZE
    raw = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (0, mmap.PAGESIZE + size):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(raw.ctypes.data + fence), mmap.PAGESIZE, 0)
    return raw[mmap.PAGESIZE + size - count : mmap.PAGESIZE + size]

engine.aligned_bytes = packing.aligned_bytes = pages.aligned_bytes = fenced

def pack_apart(self):
    # Each matrix and vector gets fences of its own.
    for room, copy in self._copies:
        copy(torch.from_numpy(room))
    kept.append(self._copies)
    return start

def place_apart(self, count, copy):
    self._copies.append((room := fenced(count), copy))
    return room.ctypes.data - start.ctypes.data

start, kept = np.zeros(1, np.uint8), []
packing.Packer.pack, packing.Packer._place = pack_apart, place_apart

@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(specs(), st.sampled_from(["fp32", "bf16", "int8"]), st.sampled_from([1, 5, 12, 13, 63, 64, 65, 129]))
def run(spec, precision, length):
    ids = [[1] * length]
    fast = compiled(random_network(spec), precision)
    results = fast.vectors(ids) if spec.head == "none" else fast.logits(ids, ids * (len(spec.stacks) - 1))
    print(np.isfinite(next(results)).all())

run()
"""

# A small function in place of the step, which takes long to compile. Numba names its files for the module.
STEP = """
import resource, numba
from glassformer.engines.cpu.kernel_cache import compile_or_load

def run(most_bytes=resource.RLIM_INFINITY):
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    compile_or_load(double := numba.njit(lambda x: 2 * x), "int64(int64)")
    print(double(21))
"""

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect and resource limits")


def test_no_kernel_leaves_its_arrays():
    assert in_another_process(FENCED).stdout.split() == ["True"] * 60


def test_a_damaged_cache_or_a_full_disk_only_costs_compiling(tmp_path):
    (tmp_path / "step.py").write_text(STEP, encoding="utf-8")

    def notices(arguments=""):
        code = f"sys.path.append({str(tmp_path)!r}); import step; step.run({arguments})"
        done = in_another_process(code, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert done.stdout == "42\n"
        return done.stderr

    assert "could not be kept" in notices("2000")
    assert "Compiling" in notices()
    for ending, damage in {"nbi": lambda x: x[:-9], "nbc": lambda x: x[:200] + bytes(900) + x[1100:]}.items():
        assert notices() == ""
        (path,) = tmp_path.glob(f"cache/*/*.{ending}")
        path.write_bytes(damage(path.read_bytes()))
        assert "Compiling" in notices()
