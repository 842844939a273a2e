"""Multiclass losses, as the term of one class. A row's loss is the sum over its classes.

Each returns its value and its derivative with respect to log(p).
"""

from app.core.jit import inlined
from app.core.losses.regression import EPSILON
from app.core.losses.vector_math import exp, expm1, log


@inlined
def compute_crossentropy(y: float, log_p: float) -> tuple[float, float]:
    return -y * log_p, -y


@inlined
def compute_focal_crossentropy(y: float, log_p: float, gamma: float) -> tuple[float, float]:
    value, derivative = compute_crossentropy(y, log_p)
    error_probability = -expm1(log_p)
    focal_factor = exp(gamma * log(error_probability))
    log_error_derivative = (
        (error_probability - 1) / error_probability if error_probability > 0 else 0.0
    )
    return focal_factor * value, focal_factor * (derivative + gamma * log_error_derivative * value)


@inlined
def compute_kl_divergence(y: float, log_p: float) -> tuple[float, float]:
    y = EPSILON if y < EPSILON else y
    return y * (log(y) - log_p), -y
