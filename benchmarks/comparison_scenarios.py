"""Simulated pairs of models. At `effect` 0 their expected losses are exactly equal.

A positive `effect` makes `y_pred` better than `y_reference`.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from app.learning.scoring import LossInputs, LossOptions, score_predictions

# Each has a mean of 1.
ERROR_SAMPLERS = {
    "normal": lambda rng, size: abs(rng.normal(size=size)) * np.sqrt(np.pi / 2),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "uniform": lambda rng, size: rng.uniform(0.8, 1.2, size),
    "lognormal": lambda rng, size: rng.lognormal(-0.5, 1, size),
    "wide lognormal": lambda rng, size: rng.lognormal(-1.125, 1.5, size),
    "Pareto": lambda rng, size: 1.5 * rng.pareto(2.5, size),
    "2% outliers": lambda rng, size: np.where(rng.random(size) < 0.02, 25.5, 0.5),
}


class Scenario(NamedTuple):
    name: str
    generate: Callable
    """(rng, size, effect) -> loss name, LossInputs. `size` counts the clusters, or else rows."""
    sizes: tuple[int, ...]
    class_weight: dict[str, float] | None = None


class Rates(NamedTuple):
    """Fractions of the runs."""

    better: float
    different: float
    t_test_better: float
    t_test_different: float


def generate_errors(model, reference, rng, size, effect, is_weighted=False):
    y_pred = (1 - effect) * ERROR_SAMPLERS[model](rng, size)
    inputs = LossInputs(np.zeros(size), y_pred, y_reference=-ERROR_SAMPLERS[reference](rng, size))
    inputs.sample_weight = rng.lognormal(0, 1.2, size) if is_weighted else None
    return "mae", inputs


def generate_clusters(model, reference, rng, size, effect):
    """Each model's errors have a factor for each cluster, and cluster sizes are lognormal."""
    codes = np.repeat(np.arange(size), np.ceil(rng.lognormal(1.5, 1, size)).astype(int))
    y_pred, y_reference = (
        ERROR_SAMPLERS[name](rng, size)[codes] * ERROR_SAMPLERS["normal"](rng, len(codes))
        for name in (model, reference)
    )
    inputs = LossInputs(np.zeros(len(codes)), (1 - effect) * y_pred, y_reference=-y_reference)
    inputs.cluster_by = codes.astype(float)
    return "mae", inputs


def generate_sales(rng, size, effect):
    """Overdispersed counts. One forecast is too low, and the other too high by as much."""
    mean = rng.uniform(2, 10, size)
    y_true = rng.negative_binomial(0.7, 0.7 / (0.7 + mean)).astype(float)
    return "mse", LossInputs(y_true, mean * (0.2 + 1.6 * effect), y_reference=mean * 1.8)


def generate_rare_noise(rng, size, effect):
    """0.5% positives. Both models have independent noise in their logits."""
    logits = rng.normal(-6.4, 1.5, size)
    y_true = (rng.random(size) < stats.logistic.cdf(logits)).astype(float)
    y_pred, y_reference = (
        stats.logistic.cdf(logits + rng.normal(0, scale, size)) for scale in (1.5 - 3 * effect, 1.5)
    )
    return "bce", LossInputs(y_true, y_pred, y_reference=y_reference)


def generate_rare_bias(loss_name, rng, size, effect, positive_weight=1, cluster_size=1):
    """0.5% positives. One model underestimates their rate, and so wins on every negative row."""
    rates = np.full(size, 0.005) if cluster_size == 1 else rng.gamma(1, 0.005, size)
    y_true = (rng.random(size * cluster_size) < rates.repeat(cluster_size)).astype(float)
    rate = 0.005 * positive_weight / (0.005 * positive_weight + 0.995)
    low, high = rate / 10, _match_loss(loss_name, rate, rate / 10)
    y_pred, y_reference = (np.full(len(y_true), p) for p in (low + 2 * effect * (rate - low), high))
    inputs = LossInputs(y_true, y_pred, y_reference=y_reference)
    if cluster_size > 1:
        inputs.cluster_by = np.arange(size, dtype=float).repeat(cluster_size)
    return loss_name, inputs


def generate_rare_third_class(rng, size, effect):
    _, binary = generate_rare_bias("bce", rng, size, effect)
    y_true = np.where(binary.y_true == 1, 2.0, rng.integers(0, 2, size))
    y_pred, y_reference = (
        np.column_stack([(1 - p) / 2, (1 - p) / 2, p]) for p in (binary.y_pred, binary.y_reference)
    )
    return "sparse_categorical_crossentropy", LossInputs(y_true, y_pred, y_reference=y_reference)


def generate_hard_labels(rng, size, effect):
    y_true = rng.integers(0, 3, size).astype(float)
    y_pred, y_reference = (
        (y_true + (rng.random(size) < error_rate)) % 3 for error_rate in (0.2 * (1 - effect), 0.2)
    )
    return "zero_one", LossInputs(y_true, y_pred, y_reference=y_reference)


@cache
def _match_loss(loss_name, rate, low):
    """Return the probability above `rate` that has the expected loss of `low`."""
    if loss_name == "mse":
        return 2 * rate - low
    return optimize.brentq(
        lambda p: rate * np.log(p / low) + (1 - rate) * np.log((1 - p) / (1 - low)), rate, 0.99
    )


_ROWS, _CLUSTERS, _RARE_ROWS = (10, 30, 300), (8, 30, 100), (100, 500, 3000)
SCENARIOS = [
    *(
        Scenario(f"{model} against {other} errors", partial(generate_errors, model, other), _ROWS)
        for model, other in [
            ("normal", "normal"),
            ("Pareto", "Pareto"),
            ("exponential", "uniform"),
            ("lognormal", "normal"),
            ("Pareto", "uniform"),
            ("wide lognormal", "exponential"),
            ("wide lognormal", "uniform"),
        ]
    ),
    Scenario("overdispersed sales, mse", generate_sales, _ROWS),
    Scenario(
        "uneven weights, lognormal against uniform",
        partial(generate_errors, "lognormal", "uniform", is_weighted=True),
        _ROWS,
    ),
    Scenario("unequal clusters", partial(generate_clusters, "normal", "normal"), _CLUSTERS),
    Scenario(
        "unequal clusters, lognormal against uniform",
        partial(generate_clusters, "lognormal", "uniform"),
        _CLUSTERS,
    ),
    Scenario("hard labels", generate_hard_labels, _ROWS),
    Scenario("0.5% positives, noisy models", generate_rare_noise, _RARE_ROWS),
    Scenario("0.5% positives, biased models", partial(generate_rare_bias, "bce"), _RARE_ROWS),
    Scenario("0.5% positives, Brier score", partial(generate_rare_bias, "mse"), _RARE_ROWS),
    Scenario(
        "0.5% positives, class weight 20",
        partial(generate_rare_bias, "bce", positive_weight=20),
        _RARE_ROWS,
        {"1": 20},
    ),
    Scenario(
        "0.5% positives, clusters of 50",
        partial(generate_rare_bias, "bce", cluster_size=50),
        _CLUSTERS,
    ),
    Scenario("0.5% in a third class", generate_rare_third_class, _RARE_ROWS),
]
# A sample without an outlier is also a typical sample of a model that is really better.
UNSEEN_OUTLIERS = Scenario(
    "2% outliers in one model", partial(generate_errors, "2% outliers", "uniform"), (30, 100, 300)
)


def measure_rates(scenario, size, effect, run_count, seed=0):
    """Compare the verdict with a paired t-test of the weighted row losses."""
    rng = np.random.default_rng([seed, size])
    options = LossOptions(class_weight=scenario.class_weight or {}, worst=0)
    verdicts, t_values, row_counts = [], [], []
    for _ in range(run_count):
        loss_name, inputs = scenario.generate(rng, size, effect)
        verdicts.append(score_predictions(loss_name, inputs, options)["reference"]["verdict"])
        differences = _compute_differences(loss_name, inputs, scenario.class_weight)
        standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
        t_values.append(differences.mean() / max(standard_error, 1e-100))
        row_counts.append(len(differences))
    ratios = np.array(t_values) / stats.t.isf(0.025, np.array(row_counts) - 1)
    return Rates(
        verdicts.count("better") / run_count,
        1 - verdicts.count("inconclusive") / run_count,
        np.mean(ratios < -1),
        np.mean(abs(ratios) > 1),
    )


def _compute_differences(loss_name, inputs, class_weight):
    y = inputs.y_true
    compute_losses = {
        "mae": lambda p: abs(p - y),
        "mse": lambda p: (p - y) ** 2,
        "zero_one": lambda p: 1.0 * (p != y),
        "bce": lambda p: -np.log(np.where(y == 1, p, 1 - p)),
        "sparse_categorical_crossentropy": lambda p: -np.log(p[np.arange(len(y)), y.astype(int)]),
    }[loss_name]
    differences = compute_losses(inputs.y_pred) - compute_losses(inputs.y_reference)
    if class_weight:
        differences *= np.where(y == 1, class_weight["1"], 1)
    return differences if inputs.sample_weight is None else differences * inputs.sample_weight
