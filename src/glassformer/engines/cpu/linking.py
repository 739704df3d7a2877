"""From a function's name, such as "int4.multiply" or "attend.run", to its address."""

from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from llvmlite import ir

from glassformer.engines.cpu import machine_code
from glassformer.engines.cpu.assembly import Assembled
from glassformer.engines.cpu.layout import FUNCTIONS, WEIGHTS
from glassformer.engines.cpu.products.conversions import write_cache_access, write_quantise
from glassformer.engines.cpu.products.formats import FORMATS, Format, Plain
from glassformer.engines.cpu.products.instruction_sets import InstructionSet, instruction_set
from glassformer.engines.cpu.products.tile import write_multiply

# A file of kernels/ -> the functions in it that are compiled, each by itself.
_KERNELS = {
    "step": ("step",),
    "matmul": ("matmul",),
    "attention": ("store", "attend", "attend_to_latents"),
    "rowwise": ("norm", "rotate", "scale", "quantise", "log_softmax"),
    "experts": ("route", "group", "dispatch", "combine"),
}


def linked(part: Assembled) -> np.ndarray:
    """Its records, with addresses in place of offsets and of the numbers of functions, which count from 1."""
    records, addresses = part.records.copy(), np.array([0, *map(address, part.functions)], np.int64)
    for field in FUNCTIONS:
        records[field] = addresses[records[field]]
    for field in WEIGHTS:
        records[field][records[field] != 0] += part.weights.address
    return records


@cache
def address(name: str) -> int:
    unit, function = name.split(".")
    if unit in FORMATS:
        cpu = instruction_set(machine_code.this_cpu())
        return machine_code.address(unit, function, partial(write_format, FORMATS[unit], cpu))
    return machine_code.address(unit, function, partial(_write_kernel, unit))


def write_format(kind: Format, cpu: InstructionSet) -> Any:
    write_multiply(module := ir.Module(kind.name), kind, cpu)
    if isinstance(kind, Plain):
        write_cache_access(module, kind)
    else:
        write_quantise(module, kind, cpu)
    return machine_code.optimised(module, cpu.cpu)


def _write_kernel(name: str) -> Any:
    from glassformer.engines.cpu.kernels.compiling import standing_alone

    (file,) = (file for file, names in _KERNELS.items() if name in names)
    return standing_alone(getattr(import_module(f"glassformer.engines.cpu.kernels.{file}"), name), f"{name}.run")
