"""Binary classification losses. Each returns its value and a derivative.

The cross-entropies take a probability p, with q = 1 - p, and differentiate with respect to its
logit. The hinge losses take a margin `p`, and differentiate with respect to it.
"""

from app.core.jit import inlined
from app.core.losses.vector_math import exp, log, log1p

Bernoulli = tuple[float, float, float, float]  # p, q, log(p), log(q)


@inlined
def convert_logit(z: float) -> Bernoulli:
    odds = exp(-abs(z))
    max_probability = 1 / (1 + odds)
    log_max_probability = -log1p(odds)
    if z >= 0:
        return max_probability, odds * max_probability, log_max_probability, log_max_probability - z
    return odds * max_probability, max_probability, log_max_probability + z, log_max_probability


@inlined
def convert_probability(p: float) -> Bernoulli:
    return p, 1 - p, log(p), log(1 - p)


@inlined
def compute_crossentropy(y: float, bernoulli: Bernoulli) -> tuple[float, float]:
    p, _, log_p, log_q = bernoulli
    return -y * log_p - (1 - y) * log_q, p - y


@inlined
def compute_focal_crossentropy(
    y: float, bernoulli: Bernoulli, gamma: float, positive_weight: float, negative_weight: float
) -> tuple[float, float]:
    p, q, _, _ = bernoulli
    value, derivative = compute_crossentropy(y, bernoulli)
    error_probability = y * q + (1 - y) * p
    focal_factor = (y * positive_weight + (1 - y) * negative_weight) * exp(
        gamma * log(error_probability)
    )
    log_error_derivative = (1 - 2 * y) * p * q / error_probability if error_probability > 0 else 0.0
    return focal_factor * value, focal_factor * (derivative + gamma * log_error_derivative * value)


@inlined
def compute_hinge(y: float, p: float) -> tuple[float, float]:
    sign = 1.0 if y > 0 else -1.0
    return (0.0, 0.0) if sign * p >= 1 else (1 - sign * p, -sign)


@inlined
def compute_squared_hinge(y: float, p: float) -> tuple[float, float]:
    value, derivative = compute_hinge(y, p)
    return value * value, 2 * value * derivative
