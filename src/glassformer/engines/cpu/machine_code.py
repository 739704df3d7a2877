"""From LLVM's language to functions that can be called. The machine code is kept on disk, a file for each unit.

So only what a model uses is compiled, and only once. Loading it again takes llvmlite alone, and not Numba.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from glassformer.errors import log

_DIGEST_BYTES = 32
_LOCK = threading.RLock()
_loaded: set[str] = set()


class Cpu(NamedTuple):
    triple: str
    name: str
    features: str  # such as "+avx2,-avx512f". A virtual machine may lack some that the name implies

    @property
    def has(self) -> set[str]:
        return {one[1:] for one in self.features.split(",") if one.startswith("+")}


@cache
def this_cpu() -> Cpu:
    """Numba's two variables make it pass for another, as they do for Numba."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None and name != "generic":
        with suppress(RuntimeError):  # LLVM cannot tell on every system
            features = llvm.get_host_cpu_features().flatten()
    return Cpu(llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features or "")


@cache
def version() -> str:
    """It changes with any file of this folder, and with the CPU."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(sources + f"{llvmlite.__version__} {this_cpu()}".encode()).hexdigest()


def address(unit: str, function: str, write: Callable[[], Any]) -> int:
    """Of the function named "unit.function", in the LLVM module that `write` makes."""
    with _LOCK:
        if unit not in _loaded:
            _engine().add_object_file(llvm.ObjectFileRef.from_data(_kept(unit) or _make(unit, write)))
            _engine().finalize_object()
            _loaded.add(unit)
        return _engine().get_function_address(f"{unit}.{function}")


def is_compiled(unit: str) -> bool:
    return unit in _loaded or _kept(unit) is not None


def optimised(source: object, cpu: Cpu) -> Any:
    """For code that is written in vectors already, with its loops as they should stay."""
    module, options = llvm.parse_assembly(str(source)), llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    module.triple, module.data_layout = cpu.triple, str((machine := target_machine(cpu)).target_data)
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def target_machine(cpu: Cpu) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    relocation = "static" if "x86" in cpu.triple else "default"
    return llvm.Target.from_triple(cpu.triple).create_target_machine(cpu.name, cpu.features, 3, relocation, jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(this_cpu()))


def _paths(unit: str) -> list[Path]:
    """Where a unit may be kept, best first. CPUs of several kinds may share a folder."""
    cpu = hashlib.sha256(str(this_cpu()).encode()).hexdigest()[:8]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, f"{unit}.{cpu}.code")]
    folders = Path(__file__).with_name("__pycache__"), Path(os.path.expanduser("~/.cache/glassformer"))  # noqa: PTH111
    return [folder / f"{unit}.{cpu}.code" for folder in folders]


def _seal(code: bytes) -> bytes:
    """A file begins with this, so that code which is damaged or out of date never runs."""
    return hashlib.sha256(version().encode() + code).digest()


def _kept(unit: str) -> bytes | None:
    for path in _paths(unit):
        with suppress(OSError):
            content = path.read_bytes()
            if content[:_DIGEST_BYTES] == _seal(code := content[_DIGEST_BYTES:]):
                return code
    return None


def _make(unit: str, write: Callable[[], Any]) -> bytes:
    _tell(log.info, "Compiling the kernels for this CPU. This happens once, and takes some seconds.")
    code = target_machine(this_cpu()).emit_object(write())
    for path in _paths(unit):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_seal(code) + code)
            return code
        except OSError as error:
            cause = error.strerror
    _tell(log.warning, f"The compiled kernels could not be kept: {cause}. Set NUMBA_CACHE_DIR to a writable folder.")
    return code


@cache
def _tell(say: Callable[[str], None], message: str) -> None:
    """Once."""
    say(message)
