"""What the kernels need and Numba lacks: raw memory, calls by address, atomic counters and a polite wait."""

from typing import Annotated, Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from glassformer.engines.cpu import layout

# The first two arguments of every kernel.
Step = Annotated[Any, numba.from_dtype(layout.INSTRUCTION)]
Pass = Annotated[Any, numba.from_dtype(layout.PASS)]

OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}  # kernels allocate nothing
_HELPER = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
helper = numba.njit(**_HELPER)
# For sums and maxima, which use vector registers only if their terms may be taken in any order.
reduction = numba.njit(**_HELPER | {"fastmath": {"contract", "reassoc", "nsz", "nnan"}})

for _formula in (layout.padded, layout.head_numbers):
    register_jitable(**_HELPER)(_formula)


def declare(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """One of LLVM's built-in functions."""
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, arguments), name)


@intrinsic
def array(_typing: Any, address: Any, count: Any, dtype: Any) -> Any:
    """The array at an address."""
    return types.Array(dtype.dtype, 1, "C")(types.int64, types.int64, dtype), _make_array


@intrinsic
def floats(_typing: Any, address: Any, count: Any) -> Any:
    return types.float32[::1](types.int64, types.int64), _make_array


def _make_array(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    made = context.make_array(signature.return_type)(context, builder)
    size = ir.IntType(64)(context.get_abi_sizeof(context.get_data_type(signature.return_type.dtype)))
    data = builder.inttoptr(arguments[0], made.data.type)
    context.populate_array(made, data=data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None)
    return made._getvalue()


@intrinsic
def call(_typing: Any, function: Any, numbers: Any) -> Any:
    """The function at an address, with a tuple of integers. It returns nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * len(numbers))
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), cgutils.unpack_tuple(builder, arguments[1]))
        return context.get_dummy_value()

    return types.void(types.int64, types.UniTuple(types.int64, len(numbers))), generate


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
        return builder.atomic_rmw("add", counter, arguments[1], "seq_cst")

    return types.int64(types.int64, types.int64), generate


@intrinsic
def read_counter(_typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), "seq_cst", 8)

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


@intrinsic
def prefetch(_typing: Any, address: Any, count: Any) -> Any:
    """Ask for so many bytes from memory, and go on. Any address will do."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (start, count), word, pointer = arguments, ir.IntType(32), ir.IntType(8).as_pointer()
        fetch = declare(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, word, word, word])
        lines = start, builder.add(start, count), start.type(layout.CACHE_LINE)
        with cgutils.for_range_slice(builder, *lines) as (line, _):
            builder.call(fetch, [builder.inttoptr(line, pointer), word(0), word(2), word(1)])  # data, to be read
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate
