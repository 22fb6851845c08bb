"""Eight float32 lanes as one Numba value.

LLVM gives up on vectorising loops that gather or touch many arrays, so the flow kernels say it themselves.
These are LLVM's portable vectors: it lowers them to AVX, SSE or NEON for the CPU at hand.
Indices are flat element offsets into C-contiguous arrays, and nothing is bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32, starting on a cache line. In NumPy's own arrays, every second vector would straddle two."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x8")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_INTS, order))


def _broadcast(builder: Any, scalar: Any, vector: Any) -> Any:
    seeded = builder.insert_element(ir.Constant(vector, ir.Undefined), scalar, _INT(0))
    return _shuffle(builder, seeded, seeded, [0] * LANES)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _FLOATS), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def store_offsets(typing: Any, array: Any, index: Any, rows: Any, columns: Any, stride: Any) -> Any:
    """Store `rows * stride + columns` as int32: float32 would round it on frames past 16 megapixels."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row_starts = builder.mul(builder.fptosi(args[2], _INTS), _broadcast(builder, args[4], _INTS))
        offsets = builder.add(row_starts, builder.fptosi(args[3], _INTS))
        builder.store(offsets, _address(context, builder, signature, args, _INTS), align=4)

    return types.void(array, types.intp, _lanes, _lanes, types.int32), emit


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, context.cast(builder, args[0], scalar, types.float32), _FLOATS)

    return _lanes(scalar), emit


@intrinsic
def floor(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.floor.v8f32"), args)

    return _lanes(_lanes), emit


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return _lanes(_lanes, _lanes, _lanes, _lanes), emit


@intrinsic
def all_less(typing: Any, left: Any, right: Any) -> Any:
    """False if any lane is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(LANES))
        return builder.icmp_signed("==", flags, flags.type(-1))

    return types.boolean(_lanes, _lanes), emit


@intrinsic
def transpose(typing: Any, rows: Any) -> Any:
    """Turn a tuple of eight rows into the tuple of its eight columns."""
    square = types.UniTuple(_lanes, LANES)
    # Each round swaps blocks between rows `distance` apart; these orders are single instructions on AVX.
    rounds = (
        (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
        (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, args[0], LANES)
        for distance, low, high in rounds:
            for at in (at for at in range(LANES) if not at & distance):
                pair = vectors[at], vectors[at + distance]
                vectors[at] = _shuffle(builder, *pair, low)
                vectors[at + distance] = _shuffle(builder, *pair, high)
        return context.make_tuple(builder, square, [vectors[at] for at in (0, 2, 1, 3, 4, 6, 5, 7)])

    return square(square), emit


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
