"""The tails of Student's t distribution, for real degrees of freedom of at least 1."""

import math
from statistics import NormalDist

_MAX_ITERATION_COUNT = 500
_TOLERANCE = 1e-14
# Above this, `lgamma` loses more precision than the distribution changes.
_MAX_DEGREES_OF_FREEDOM = 1e7


def compute_two_sided_p_value(t: float, degrees_of_freedom: float) -> float:
    """Return P(|T| >= |t|), the regularized incomplete beta function I_x(df / 2, 1 / 2)."""
    degrees_of_freedom = min(degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM)
    ratio = t * t / degrees_of_freedom
    if ratio in (0, math.inf):
        return float(ratio == 0)
    a, x = degrees_of_freedom / 2, 1 / (1 + ratio)
    factor = 2 * abs(t) * _compute_density(t, degrees_of_freedom)
    if x < (a + 1) / (a + 2.5):
        return factor * _evaluate_beta_fraction(a, 0.5, x) / degrees_of_freedom
    return 1 - factor * _evaluate_beta_fraction(0.5, a, ratio * x)


def compute_critical_value(p_value: float, degrees_of_freedom: float) -> float:
    """Invert `compute_two_sided_p_value` by Newton's method.

    The tail is convex, so the iterates increase monotonically from the normal quantile.
    """
    degrees_of_freedom = min(degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM)
    t = -NormalDist().inv_cdf(p_value / 2)
    for _ in range(_MAX_ITERATION_COUNT):
        excess = compute_two_sided_p_value(t, degrees_of_freedom) - p_value
        step = excess / (2 * _compute_density(t, degrees_of_freedom))
        t += step
        if step < 1e-9 * t:
            break
    return t


def _compute_density(t: float, degrees_of_freedom: float) -> float:
    a = degrees_of_freedom / 2
    log_kernel = -(a + 0.5) * math.log1p(t * t / degrees_of_freedom)
    log_scale = math.lgamma(a + 0.5) - math.lgamma(a) - math.log(math.pi * degrees_of_freedom) / 2
    return math.exp(log_kernel + log_scale)


def _evaluate_beta_fraction(a: float, b: float, x: float) -> float:
    """Evaluate the continued fraction of I_x(a, b) (DLMF 8.17.22) by Lentz's method."""
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value = d
    for m in range(1, _MAX_ITERATION_COUNT):
        even_term = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd_term = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even_term, odd_term):
            c, d = 1 + term / c, 1 / (1 + term * d)
            value *= c * d
        if abs(c * d - 1) < _TOLERANCE:
            break
    return value
