"""What the kernels need and Numba lacks: raw memory, atomic counters and a polite wait."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from glassformer.engines.cpu import layout

OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER = OPTIONS | {"no_cpython_wrapper": True}
kernel = numba.njit(fastmath={"contract"}, **_HELPER)
# Numba optimises a kernel again in each of its callers, which takes seconds for those that hold the matmul.
# So these become part of their one caller instead.
inlined = numba.njit(inline="always", **_HELPER)
# For sums and maxima, which use vector registers only if their terms may be taken in any order.
reduction = numba.njit(fastmath={"contract", "reassoc", "nsz", "nnan"}, **_HELPER)

for _formula in (layout.padded, layout.panel_bytes, layout.row_bytes, layout.head_floats):
    register_jitable(**_HELPER)(_formula)


def declare(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """One of LLVM's built-in functions."""
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, arguments), name)


@intrinsic
def _float_pointer(_typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(types.int64), generate


@kernel
def floats(address: int, count: int) -> Any:
    """The fp32 array at an address."""
    return numba.carray(_float_pointer(address), count)


@intrinsic
def borrow(_typing: Any, array: Any) -> Any:
    """The same array with no reference count, which threads would contend for at every slice."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        return view._getvalue()

    return array(array), generate


@kernel
def address_of(array: Any) -> Any:
    return numba.int64(array.ctypes.data)


@intrinsic
def float_from_bits(_typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.FloatType())

    return types.float32(types.int32), generate


@intrinsic
def larger(_typing: Any, first: Any, second: Any) -> Any:
    """max for fp32, in a form that LLVM can spread over a vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        maximum = declare(builder, "llvm.maxnum.f32", ir.FloatType(), [ir.FloatType()] * 2)
        return builder.call(maximum, arguments, fastmath=("nnan", "nsz"))

    return types.float32(types.float32, types.float32), generate


@intrinsic
def add_to_counter(_typing: Any, address: Any, amount: Any) -> Any:
    """Add to a shared counter and return what it held. Earlier writes become visible with it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.atomic_rmw("add", counter, arguments[1], "acq_rel")

    return types.int64(types.int64, types.int64), generate


@intrinsic
def read_counter(_typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), "acquire", 8)

    return types.int64(types.int64), generate


@intrinsic
def pause(_typing: Any) -> Any:
    """Tell the core that this thread is only waiting."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        triple = context.codegen().magic_tuple()[0]
        if triple.startswith("x86_64"):
            builder.call(declare(builder, "llvm.x86.sse2.pause", ir.VoidType(), []), [])
        elif triple.startswith(("aarch64", "arm64")):
            builder.call(declare(builder, "llvm.aarch64.hint", ir.VoidType(), [ir.IntType(32)]), [ir.IntType(32)(1)])
        return context.get_dummy_value()

    return types.void(), generate
