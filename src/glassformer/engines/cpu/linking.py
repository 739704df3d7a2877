"""From a function's name, such as "int4.multiply" or "attend.run", to its address."""

import subprocess
import sys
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
from glassformer.engines.machine import thread_count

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
    _compile_on_two_cores([*part.functions, "step.run"])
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


def _compile_on_two_cores(names: list[str]) -> None:
    """Numba compiles on one, so a second process takes every other kernel, and leaves it on disk.

    Whatever it does not leave there is compiled here, when it is needed.
    """
    missing = [name for name in names if name.endswith(".run") and not machine_code.is_compiled(name.split(".")[0])]
    if len(aside := missing[1::2]) > 1 and thread_count() > 1 and sys.executable and not hasattr(sys, "frozen"):
        command = [sys.executable, "-P", "-c", f"from {__name__} import address; [*map(address, {aside})]"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            for name in set(names) - set(aside):
                address(name)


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
