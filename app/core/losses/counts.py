"""Losses for non-negative targets. Each returns its value and its derivative by log(p)."""

from app.core.jit import inlined
from app.core.losses.vector_math import exp, expm1, log


@inlined
def compute_poisson(y: float, p: float, log_p: float) -> tuple[float, float]:
    return p - y * log_p, p - y


@inlined
def _compute_box_cox(log_x: float, power: float) -> float:
    """Return (x^power - 1) / power, or its limit log(x) if `power` is 0."""
    return log_x if power == 0 else expm1(power * log_x) / power


@inlined
def compute_tweedie(y: float, p: float, log_p: float, power: float) -> tuple[float, float]:
    """The deviance: 2 * the integral from p to y of (y - t) / t^power, for `power` >= 1."""
    log_ratio = log(y) - log_p
    scale = 2 * exp((1 - power) * log_p)
    integral = y * _compute_box_cox(log_ratio, 1 - power) - p * _compute_box_cox(
        log_ratio, 2 - power
    )
    deviance = scale * (p / (2 - power) if y == 0 else integral)
    return 0.0 if deviance < 0 else deviance, scale * (p - y)
