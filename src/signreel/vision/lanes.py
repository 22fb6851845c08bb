"""How signreel's Numba loops are compiled, and a vector of float32 lanes as one Numba value.

LLVM gives up on vectorising loops that gather or touch many arrays, so the flow kernels say it themselves.
These are LLVM's portable vectors: it lowers them to AVX, SSE or NEON for the CPU at hand.
Indices are flat element offsets into C-contiguous arrays, and nothing is bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

# With Numba's runtime, each call would count references to its arrays. So an inlined function cannot allocate.
inlined = njit(forceinline=True, error_model="numpy", _nrt=False)
_compiled = partial(njit, nogil=True, error_model="numpy")

# Numba's cache is keyed by the same features. The kernels add in the same order at either width.
LANES = 16 if "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES) else 8

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def kernel(function: Callable[..., None]) -> Any:
    try:
        return _compiled(function, cache=True)
    except RuntimeError:  # no folder can be written, as in a read-only container: each process compiles for itself
        return _compiled(function)


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32, starting on a cache line. In NumPy's own arrays, every second vector would straddle two."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer())


def _bits_where_less(builder: Any, left: Any, right: Any) -> Any:
    return builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(LANES))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[0], scalar, types.float32)
        seeded = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), value, _INT(0))
        return builder.shuffle_vector(seeded, seeded, ir.Constant(_INTS, [0] * LANES))

    return _lanes(scalar), emit


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return _lanes(_lanes, _lanes, _lanes, _lanes), emit


@intrinsic
def first_less(typing: Any, left: Any, right: Any) -> Any:
    """The first lane in which `left < right`, or LANES if there is none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = _bits_where_less(builder, *args)
        return builder.zext(builder.cttz(flags, cgutils.false_bit), cgutils.intp_t)

    return types.intp(_lanes, _lanes), emit


@intrinsic
def all_less(typing: Any, left: Any, right: Any) -> Any:
    """False if any lane is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = _bits_where_less(builder, *args)
        return builder.icmp_signed("==", flags, flags.type(-1))

    return types.boolean(_lanes, _lanes), emit


def _shuffling(*order: int) -> Any:
    """A function of two values, whose lanes count from 0 and from LANES."""

    @intrinsic
    def shuffled(typing: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.shuffle_vector(*args, ir.Constant(_INTS, order))

        return _lanes(_lanes, _lanes), emit

    return shuffled


# Of two neighbouring vectors: the one that starts so many lanes before the second.
back_4, back_8 = (_shuffling(*range(LANES - lanes, 2 * LANES - lanes)) for lanes in (4, 8))
zip_low, zip_high = (_shuffling(*half) for half in np.arange(2 * LANES).reshape(2, -1).T.reshape(2, -1).tolist())


def _define(python_operator: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return _lanes(_lanes, _lanes), emit

    @overload(python_operator)
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the lambda's
        if left == _lanes and right == _lanes:
            return lambda left, right: apply(left, right)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
