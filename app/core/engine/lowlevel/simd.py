"""A numba type for a SIMD vector of 16 float32 values, and its operations.

It maps to LLVM's portable vector type: one register with AVX-512, two with AVX2, four on Arm.
Arithmetic operators work on it and broadcast scalar operands. Addresses are integers, in bytes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from app.core.jit import inlined

LANES = 16
VECTOR_BYTES = 4 * LANES
Vector = Any
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
INT_VECTOR = ir.VectorType(ir.IntType(32), LANES)
HAS_AVX512 = "+avx512f" in (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, FLOAT_VECTOR)


VECTOR = VectorType()


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(FLOAT_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INT_VECTOR([0] * LANES))


def emit_load(builder: Any, address: Any, value_type: Any = FLOAT_VECTOR) -> Any:
    return builder.load(builder.inttoptr(address, value_type.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.inttoptr(address, FLOAT_VECTOR.as_pointer()), align=4)


def emit_call(builder: Any, name: str, *args: Any, result: Any = FLOAT_VECTOR) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, args)


def _define_elementwise(emit: Callable[..., Any], *operands: Any) -> Any:
    """Return the signature and code generator of an operation. Scalar operands are broadcast."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            value
            if value_type == VECTOR
            else emit_broadcast(builder, context.cast(builder, value, value_type, types.float32))
            for value, value_type in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return VECTOR(*operands), generate_code


def _define_operator(symbol: Any, instruction: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=["contract"])

    def infer_type(a: Any, b: Any) -> Any:
        return VECTOR if VECTOR in (a, b) else None

    type_callable(symbol)(lambda typing_context: infer_type)
    _, generate_code = _define_elementwise(emit)
    for operands in ((VECTOR, VECTOR), (VECTOR, types.Number), (types.Number, VECTOR)):
        lower_builtin(symbol, *operands)(generate_code)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, address: Any) -> Any:
    return VECTOR(types.int64), lambda context, builder, _, args: emit_load(builder, *args)


def emit_prefetch(builder: Any, address: Any, locality: int = 3) -> None:
    """Prefetch a cache line into L1 (`locality` 3) or L2 (2). An invalid address is ignored."""
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    hints = map(ir.IntType(32), (0, locality, 1))  # read access, locality, data cache
    emit_call(builder, "prefetch.p0", pointer, *hints, result=ir.VoidType())


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any) -> Any:
    return types.void(types.int64), lambda context, builder, _, args: emit_prefetch(builder, *args)


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, address: Any, vector: Any) -> Any:
    signature = types.void(types.int64, VECTOR)
    return signature, lambda context, builder, _, args: emit_store(builder, *args)


@intrinsic  # type: ignore[untyped-decorator]
def broadcast(_: Any, scalar: Any) -> Any:
    return _define_elementwise(lambda builder, x: x, scalar)


@intrinsic  # type: ignore[untyped-decorator]
def get_lane_indices(_: Any) -> Any:
    return _define_elementwise(lambda builder: FLOAT_VECTOR([float(lane) for lane in range(LANES)]))


@intrinsic  # type: ignore[untyped-decorator]
def _hardware_sqrt(_: Any, x: Any) -> Any:
    return _define_elementwise(lambda builder, x: emit_call(builder, "sqrt.v16f32", x), x)


@intrinsic  # type: ignore[untyped-decorator]
def _approximate_rsqrt(_: Any, x: Any) -> Any:
    name, lane_mask = "x86.avx512.rsqrt14.ps.512", ir.IntType(16)(-1)
    return _define_elementwise(lambda builder, x: emit_call(builder, name, x, x, lane_mask), x)


@inlined
def _newton_sqrt(x: Vector) -> Vector:
    """Refine the approximate reciprocal square root with one Newton step; accurate to 2 ulp.

    This avoids the CPU's single divider unit, which the optimizers' division needs.
    """
    inverse = _approximate_rsqrt(x + 1e-37)
    root = x * inverse
    return root + (0.5 * inverse) * (x - root * root)


sqrt = _newton_sqrt if HAS_AVX512 else _hardware_sqrt


@intrinsic  # type: ignore[untyped-decorator]
def absolute(_: Any, x: Any) -> Any:
    return _define_elementwise(lambda builder, x: emit_call(builder, "fabs.v16f32", x), x)


@intrinsic  # type: ignore[untyped-decorator]
def round_to_integer(_: Any, x: Any) -> Any:
    return _define_elementwise(lambda builder, x: emit_call(builder, "rint.v16f32", x), x)


@intrinsic  # type: ignore[untyped-decorator]
def exp2_integer(_: Any, n: Any) -> Any:
    """Return 2**n for an integer-valued n from -126 to 127."""

    def emit(builder: Any, n: Any) -> Any:
        # Adding 2**23 leaves the biased exponent in the low bits, from where it is shifted up.
        bits = builder.bitcast(builder.fadd(n, FLOAT_VECTOR([2.0**23 + 127] * LANES)), INT_VECTOR)
        return builder.bitcast(builder.shl(bits, INT_VECTOR([23] * LANES)), FLOAT_VECTOR)

    return _define_elementwise(emit, n)


@intrinsic  # type: ignore[untyped-decorator]
def select_less_equal(_: Any, x: Any, bound: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` where x <= bound, else `if_false`. A NaN selects `if_false`."""

    def emit(builder: Any, x: Any, bound: Any, if_true: Any, if_false: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", x, bound), if_true, if_false)

    return _define_elementwise(emit, x, bound, if_true, if_false)


@intrinsic  # type: ignore[untyped-decorator]
def reduce_sum(_: Any, x: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for half in (8, 4, 2, 1):
            paired_lanes = INT_VECTOR([lane ^ half for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, paired_lanes))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(VECTOR), generate_code


@inlined
def clip(x: Vector, low: float, high: float) -> Vector:
    return select_less_equal(x, low, low, select_less_equal(high, x, high, x))


@inlined
def split_exp(x: Vector) -> tuple[Vector, Vector]:
    """Return (s, t) with exp(x) = s + t and s a power of two, so exp(x) - 1 is accurate near 0."""
    x = clip(x, -60.0, 60.0)
    n = round_to_integer(x * 1.44269504)
    r = (x - n * 0.693359375) + n * 2.12194440e-4  # ln 2 in two parts
    series = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040))))
    s = exp2_integer(n)
    return s, s * (r + r * r * (0.5 + r * series))


@inlined
def exp(x: Vector) -> Vector:
    s, t = split_exp(x)
    return s + t
