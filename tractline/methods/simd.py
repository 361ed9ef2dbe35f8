# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-subclassing-any
# mypy: disable-error-code="call-arg"
"""Numba SIMD vectors of one cache line: `LANES` float64 values, or `SINGLE_LANES` float32 values.

They are for loops that are too short for the compiler to vectorize, such as those of one local regression.
LLVM splits the vectors to fit the processor's registers.
"""

import operator
from functools import partial

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

LANES, SINGLE_LANES = 8, 16
_LLVM_TYPES = {
    types.float64: ir.VectorType(ir.DoubleType(), LANES),
    types.float32: ir.VectorType(ir.FloatType(), SINGLE_LANES),
}

#: With an explicit signature, a function is loaded from the cache on import.
compile_kernel = partial(njit, cache=True, nogil=True, error_model="numpy")


def declare_array(dtype, dimension_count):
    """Return the type of a contiguous array. It is read-only, so that it also accepts those that pandas returns."""
    return types.Array(dtype, dimension_count, "C", readonly=True)


@njit(inline="always")
def allocate_vectors(count):
    """Return `count` x `LANES` zeros that start on a cache line."""
    buffer = np.zeros((count + 1) * LANES)
    skip = (-(buffer.ctypes.data // 8)) % LANES
    return buffer[skip : skip + count * LANES].reshape(count, LANES)


class _VectorType(types.Type):
    def __init__(self, dtype):
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, numba_type):
        super().__init__(manager, numba_type, _LLVM_TYPES[numba_type.dtype])


def _get_vector_pointer(context, builder, signature, arguments):
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, _LLVM_TYPES[signature.args[0].dtype].as_pointer()), [arguments[1]])


@intrinsic
def load_vector(typing, array, index):
    """Return vector number `index` of a contiguous array."""
    return _VectorType(array.dtype)(array, types.intp), lambda *call: call[1].load(_get_vector_pointer(*call), align=4)


@intrinsic
def store_vector(typing, array, index, value):
    def generate_code(context, builder, signature, arguments):
        builder.store(arguments[2], _get_vector_pointer(context, builder, signature, arguments), align=4)

    return types.none(array, types.intp, _VectorType(array.dtype)), generate_code


@intrinsic
def broadcast_scalar(typing, number):
    """Return a vector with `number` in every lane."""

    def generate_code(context, builder, signature, arguments):
        vector = ir.Constant(_LLVM_TYPES[number], None)
        for lane in range(vector.type.count):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _VectorType(number)(number), generate_code


@intrinsic
def select_minimum(typing, a, b):
    """Return the minimum of `a` and `b` in each lane, or `a` where `b` is NaN."""

    def generate_code(context, builder, signature, arguments):
        return builder.select(builder.fcmp_ordered("<", arguments[1], arguments[0]), arguments[1], arguments[0])

    return a(a, a), generate_code


def _overload_operator(function, instruction):
    @intrinsic
    def apply_instruction(typing, a, b):
        def generate_code(context, builder, signature, arguments):
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return a(a, a), generate_code

    @overload(function)
    def select_implementation(a, b):
        return (lambda a, b: apply_instruction(a, b)) if isinstance(a, _VectorType) and a == b else None


for _pair in {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}.items():
    _overload_operator(*_pair)
