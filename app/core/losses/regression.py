"""Regression losses. Each returns its value and its derivative with respect to `p`.

In all loss formulas, `y` is the target and `p` the prediction.
"""

from app.core.jit import inlined
from app.core.losses.vector_math import clip, expm1, log1p

EPSILON = 1e-7  # the same as in Keras


@inlined
def _get_sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else 0.0


@inlined
def compute_squared_error(y: float, p: float) -> tuple[float, float]:
    return (p - y) * (p - y), 2 * (p - y)


@inlined
def compute_absolute_error(y: float, p: float) -> tuple[float, float]:
    return abs(p - y), _get_sign(p - y)


@inlined
def compute_percentage_error(y: float, p: float) -> tuple[float, float]:
    scale = 100 / (EPSILON if abs(y) < EPSILON else abs(y))
    return scale * abs(p - y), scale * _get_sign(p - y)


@inlined
def compute_squared_log_error(y: float, p: float) -> tuple[float, float]:
    error = log1p(EPSILON if p < EPSILON else p) - log1p(EPSILON if y < EPSILON else y)
    return error * error, 0.0 if p < EPSILON else 2 * error / (1 + p)


@inlined
def compute_huber(y: float, p: float, delta: float) -> tuple[float, float]:
    derivative = clip(p - y, -delta, delta)
    return derivative * (p - y - derivative / 2), derivative


@inlined
def compute_log_cosh(y: float, p: float) -> tuple[float, float]:
    # cosh(e) = exp(|e|) * (1 + m / 2), which does not overflow and is accurate for small e.
    m = expm1(-2 * abs(p - y))
    return abs(p - y) + log1p(m / 2), _get_sign(p - y) * -m / (2 + m)


@inlined
def compute_pinball(y: float, p: float, quantile: float) -> tuple[float, float]:
    derivative = 1 - quantile if p > y else -quantile if p < y else 0.0
    return derivative * (p - y), derivative
