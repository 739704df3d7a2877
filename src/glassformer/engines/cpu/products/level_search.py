"""Finding the scale at which a group of weights lies closest to a few uneven levels."""

import ctypes
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite import ir

from glassformer.engines.cpu import machine_code
from glassformer.engines.cpu.layout import FLOAT, GROUP, STRIP
from glassformer.engines.cpu.products.vectors import F32, I64, Vectors, function
from glassformer.engines.interface import Floats

# Where the greatest weight is put, as a share of the lowest level. Below zero, the levels are mirrored.
_TRIES = (0.93, 1, 1.07, 1.14, 1.22, -0.87, -0.93, -1)


def best_scales(groups: Floats, levels: Sequence[int]) -> Floats:
    """[..., GROUP, STRIP] -> [..., STRIP]"""
    groups = np.ascontiguousarray(groups, np.float32)
    lowest, highest = groups.min(axis=-2), groups.max(axis=-2)
    scales = np.where(highest > -lowest, highest, lowest) / np.float32(levels[0])
    search = machine_code.address("levels", "search", lambda: _write_search(levels))
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(search)(groups.ctypes.data, scales.size // STRIP, scales.ctypes.data)
    return scales


def _write_search(levels: Sequence[int]) -> Any:
    """Each try rounds the weights x to levels y. Their best scale is x·y / y·y, which explains (x·y)² / y·y."""
    with function(module := ir.Module("levels"), "search", 3) as write:
        groups, count, scales = write.function.args
        with write.loop(count) as group:
            place = write.offset(scales, group, STRIP * FLOAT)
            first = write.read(place, F32, STRIP)
            best, merit = write.variable(first), write.variable(write.like(first, 0.0))
            with write.loop(len(_TRIES)) as attempt:
                share = write.repeat(write.extract_element(ir.VectorType(F32, len(_TRIES))(_TRIES), attempt), STRIP)
                xy, yy = _round(
                    write, write.offset(groups, group, GROUP * STRIP * FLOAT), write.fdiv(share, first), levels
                )
                scale = write.fdiv(xy, yy)
                is_better = write.fcmp_ordered(">", explained := write.fmul(scale, xy), write.load(merit))
                for kept, new in ((best, scale), (merit, explained)):
                    write.store(write.select(is_better, new, write.load(kept)), kept)
            write.write(place, write.load(best))
    return machine_code.optimised(module, machine_code.this_cpu())


def _round(write: Vectors, group: Any, inverse: Any, levels: Sequence[int]) -> tuple[Any, Any]:
    xy, yy = (write.variable(write.like(inverse, 0.0)) for _ in range(2))
    with write.loop(I64(GROUP)) as index:
        x = write.read(write.offset(group, index, STRIP * FLOAT), F32, STRIP)
        scaled, y = write.fmul(x, inverse), write.like(x, levels[0])
        for lower, upper in pairwise(levels):
            y = write.select(
                write.fcmp_ordered(">", scaled, write.like(x, (lower + upper) / 2)), write.like(x, upper), y
            )
        for total, other in ((xy, x), (yy, y)):
            write.store(write.multiply_add(other, y, write.load(total)), total)
    return write.load(xy), write.load(yy)
