"""Losses of whole rows. Each returns its value and fills `gradient`; all arrays are [outputs]."""

import math

from app.core.arrays import Float64Array
from app.core.jit import inlined
from app.core.losses.regression import EPSILON
from app.core.losses.vector_math import add_reassociable


@inlined
def _compute_dot(a: Float64Array, b: Float64Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total = add_reassociable(total, a[j] * b[j])
    return total


@inlined
def compute_quadratic_cost(y: Float64Array, p: Float64Array, gradient: Float64Array) -> float:
    for j in range(len(p)):
        gradient[j] = p[j] - y[j]
    return _compute_dot(gradient, gradient) / 2


@inlined
def compute_euclidean_distance(y: Float64Array, p: Float64Array, gradient: Float64Array) -> float:
    distance = math.sqrt(2 * compute_quadratic_cost(y, p, gradient))
    inverse = 1 / distance if distance > 0 else 0.0
    for j in range(len(p)):
        gradient[j] *= inverse
    return distance


@inlined
def compute_cosine_similarity(y: Float64Array, p: Float64Array, gradient: Float64Array) -> float:
    """Negated, as in Keras, so that lower is better. Norms are clamped to at least EPSILON."""
    y_norm, p_norm = math.sqrt(_compute_dot(y, y)), math.sqrt(_compute_dot(p, p))
    inverse = 1 / (EPSILON if y_norm < EPSILON else y_norm)
    inverse /= EPSILON if p_norm < EPSILON else p_norm
    cosine = _compute_dot(y, p) * inverse
    p_coefficient = 0.0 if p_norm < EPSILON else cosine / (p_norm * p_norm)
    for j in range(len(p)):
        gradient[j] = p_coefficient * p[j] - inverse * y[j]
    return -cosine + 0 * (y_norm + p_norm)  # an infinite norm gives NaN, not 0
