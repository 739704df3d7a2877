"""Numba's code for a kernel, cut loose from Numba and Python."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba

from glassformer.engines.cpu.kernels.intrinsics import OPTIONS
from glassformer.engines.cpu.machine_code import target_machine, this_cpu


def standing_alone(kernel: Callable[..., None], name: str) -> Any:
    """An LLVM module with this one function. Its annotations give the types of its arguments."""
    types = [getattr(kind, "__metadata__", [numba.int64])[0] for kind in kernel.__annotations__.values()][:-1]
    compiled = numba.cfunc(numba.void(*types), **OPTIONS)(kernel)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    # What it would call in Python is for raising exceptions, which no kernel does.
    outside = [one for one in (*module.functions, *module.global_variables) if one.is_declaration]
    stand_ins = (
        f'define void @"{one.name}"() {{ call void @llvm.trap() unreachable }}'
        if one.is_function
        else f'@"{one.name}" = constant ptr null'
        for one in outside
        if one.name.startswith(("Py", "_Py", "numba_", "NRT_"))
    )
    module.link_in(llvm.parse_assembly("\n".join(["declare void @llvm.trap()", *stand_ins])))
    for one in (*module.functions, *module.global_variables):
        if one.name == compiled.native_name:
            one.name = name
        elif not one.is_declaration:
            one.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(target_machine(this_cpu()), llvm.create_pipeline_tuning_options()))
    return module
