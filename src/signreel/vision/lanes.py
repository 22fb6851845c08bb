"""Compile signreel's loops with Numba, and give them a SIMD vector type, whose float32 elements are called lanes.

LLVM gives up on vectorising loops that gather or that touch many arrays, so the optical flow kernels use explicit
vectors. These are LLVM's portable vectors, which it compiles to AVX, SSE or NEON to suit the CPU. They support `+`,
`-`, `*` and `/`, and the intrinsics below, all of which can be used only in compiled code. An index is a flat offset
into a C-contiguous array, and nothing is bounds-checked.

Numba's cache watches only the file that holds a kernel. After a change to this file, delete the `__pycache__` folders.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

# `inlined` decorates the helpers of a kernel. It turns off Numba's runtime, which would count references to their
# arrays in every call. As a result, these helpers cannot allocate.
inlined = njit(forceinline=True, error_model="numpy", _nrt=False)
_compile = partial(njit, nogil=True, error_model="numpy")

# Numba keys its cache by these same features, so a cached kernel always matches LANES. The kernels add their terms in
# the same order with 8 lanes as with 16.
_CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _CPU_FEATURES else 8

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4

_INT = ir.IntType(32)
_INT_VECTOR = ir.VectorType(_INT, LANES)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` when it is first called, and keep the machine code on disk for later processes."""
    try:
        return _compile(function, cache=True)
    except RuntimeError:
        # No folder can be written, as in a read-only container, so each process compiles for itself.
        return _compile(function)


def padded(length: int) -> int:
    """Round `length` up to a whole number of vectors."""
    return math.ceil(length / LANES) * LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line. With NumPy's own alignment, many vectors straddle two lines."""
    count = math.prod(shape)
    buffer = np.zeros(count + _CACHE_LINE_BYTES // _FLOAT_BYTES, np.float32)
    bytes_to_next_line = -buffer.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_next_line // _FLOAT_BYTES
    return buffer[start : start + count].reshape(shape)


class LanesType(types.Type):
    """Numba's type for a vector of LANES float32 values."""

    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """The data model with which Numba stores a value of `LanesType` as one LLVM vector."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


def _vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emit the address of the vector that starts at a flat `index` of `array`."""
    first_element = context.make_array(array_type)(context, builder, array).data
    element = builder.gep(first_element, [index])
    return builder.bitcast(element, _FLOAT_VECTOR.as_pointer())


def _bits_where_less(builder: Any, left: Any, right: Any) -> Any:
    """Emit an integer that has one bit for each lane, which is set where `left < right`."""
    return builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(LANES))


# Numba calls each intrinsic below with the types of its arguments. The intrinsic returns its signature and a function
# that emits its code. Each docstring describes what the emitted code does.


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return the LANES values of `array` that start at `index`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _vector_pointer(context, builder, array, args[0], args[1])
        return builder.load(pointer, align=_FLOAT_BYTES)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` over the LANES values of `array` that start at `index`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _vector_pointer(context, builder, array, args[0], args[1])
        builder.store(args[2], pointer, align=_FLOAT_BYTES)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """Return a vector that has `scalar`, as a float32, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[0], scalar, types.float32)
        in_first_lane = builder.insert_element(ir.Constant(_FLOAT_VECTOR, ir.Undefined), value, _INT(0))
        return builder.shuffle_vector(in_first_lane, in_first_lane, ir.Constant(_INT_VECTOR, [0] * LANES))

    return _lanes(scalar), emit


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if left < right else otherwise`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_less = builder.fcmp_ordered("<", args[0], args[1])
        return builder.select(is_less, args[2], args[3])

    return _lanes(_lanes, _lanes, _lanes, _lanes), emit


@intrinsic
def first_less(typing: Any, left: Any, right: Any) -> Any:
    """Return the number of the first lane in which `left < right`, or LANES if there is none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _bits_where_less(builder, *args)
        trailing_zeros = builder.cttz(bits, cgutils.false_bit)
        return builder.zext(trailing_zeros, cgutils.intp_t)

    return types.intp(_lanes, _lanes), emit


@intrinsic
def all_less(typing: Any, left: Any, right: Any) -> Any:
    """Return whether `left < right` in every lane, which is false if any lane is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _bits_where_less(builder, *args)
        all_ones = bits.type(-1)
        return builder.icmp_signed("==", bits, all_ones)

    return types.boolean(_lanes, _lanes), emit


def _shuffle(lanes: Iterable[int]) -> Any:
    """Return an intrinsic that picks these `lanes` of two vectors. The second vector's lanes count from LANES."""
    order = tuple(lanes)

    @intrinsic
    def shuffled(typing: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.shuffle_vector(*args, ir.Constant(_INT_VECTOR, order))

        return _lanes(_lanes, _lanes), emit

    return shuffled


# Given two vectors that are neighbours in a row, these return the vector that starts 4 or 8 values before the second.
back_4 = _shuffle(range(LANES - 4, 2 * LANES - 4))
back_8 = _shuffle(range(LANES - 8, 2 * LANES - 8))

# Given vectors a and b, these return the first and the second half of a[0], b[0], a[1], b[1] and so on.
_ZIPPED_LANES = [start + lane for lane in range(LANES) for start in (0, LANES)]
zip_low = _shuffle(_ZIPPED_LANES[:LANES])
zip_high = _shuffle(_ZIPPED_LANES[LANES:])


def _define_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    """Make an operator on two vectors compile to an LLVM instruction, and allow fused multiply-adds."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return _lanes(_lanes, _lanes), emit

    # Numba requires this function to have exactly the signature of the lambda, so it cannot be annotated.
    @overload(python_operator)
    def on_vectors(left, right):  # type: ignore[no-untyped-def]
        if left == _lanes and right == _lanes:
            return lambda left, right: apply(left, right)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
