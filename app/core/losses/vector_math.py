"""float64 exp, log and reductions that LLVM can vectorize, accurate to a few ulp.

A call to the C library prevents vectorization, which makes a loss several times slower. The exp and
log functions propagate NaN.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64
from numba.extending import intrinsic

from app.core.jit import inlined

_MIN_NORMAL = 2.3e-308  # just above the smallest normal number
_LN2 = math.log(2)
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDING_BIAS = 1.5 * 2**52  # adding it leaves the nearest integer in a number's low bits
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, 0, -1))
_ATANH_SERIES = tuple(2 / n for n in range(21, 0, -2))


def _evaluate_polynomial(context: Any, coefficients: Any, x: Any) -> Any:
    """Apply Horner's method to `coefficients`, ordered from the highest degree."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = builder.extract_value(args[0], 0)
        for i in range(1, len(coefficients)):
            product = builder.fmul(total, args[1], flags=["contract"])
            total = builder.fadd(product, builder.extract_value(args[0], i), flags=["contract"])
        return total

    return float64(coefficients, float64), generate_code


def _add_reassociable(context: Any, total: Any, term: Any) -> Any:
    """Return `total + term`, and allow LLVM to reorder the sum."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=["reassoc"])

    return float64(float64, float64), generate_code


def _maximum(context: Any, a: Any, b: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        double = ir.DoubleType()
        function_type = ir.FunctionType(double, [double, double])
        return builder.call(
            builder.module.declare_intrinsic("llvm.maxnum", [double], function_type), args
        )

    return float64(float64, float64), generate_code


evaluate_polynomial = intrinsic(_evaluate_polynomial)
add_reassociable = intrinsic(_add_reassociable)
maximum = intrinsic(_maximum)


@inlined
def clip(x: float, low: float, high: float) -> float:
    return low if x < low else high if x > high else x


@inlined
def _split_exp(x: float) -> tuple[float, float]:
    """Return (s, q) such that exp(x) = s * (1 + q), where s is a power of two."""
    x = clip(x, -709.0, 710.0)  # s is then 0 or infinite at the ends
    rounded = x * (1 / _LN2) + _ROUNDING_BIAS
    k = rounded - _ROUNDING_BIAS
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return power, r * evaluate_polynomial(_EXP_SERIES, r)


@inlined
def exp(x: float) -> float:
    power, q = _split_exp(x)
    return power * (1 + q)


@inlined
def expm1(x: float) -> float:
    power, q = _split_exp(x)
    return power * q + (power - 1)


@inlined
def log(x: float) -> float:
    """The result is finite for x <= 0, so that 0 * log(0) is 0."""
    exponent_offset = 54 if x < _MIN_NORMAL else 0  # makes a subnormal number a normal one
    scaled = x * (2.0**54 if x < _MIN_NORMAL else 1.0)
    bits = np.float64(_MIN_NORMAL if scaled < _MIN_NORMAL else scaled).view(np.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)  # scaled = m * 2^k, with m near 1
    s = (m - 1) / (m + 1)
    logarithm: float = np.int32(k - exponent_offset) * _LN2 + s * evaluate_polynomial(
        _ATANH_SERIES, s * s
    )
    return logarithm + (x - x)  # propagates NaN


@inlined
def log1p(x: float) -> float:
    u = 1 + x
    return log(u) + (x - (u - 1)) * (1 / u)
