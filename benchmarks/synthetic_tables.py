"""Synthetic datasets for the sweeps. Each function takes a NumPy Generator and returns (x, y)."""

import numpy as np


def generate_fraud(rng):
    """Imbalanced binary labels, from an interaction and an absolute value."""
    x = rng.normal(size=(2_000, 6))
    logit = 2 * x[:, 0] * x[:, 1] + 1.5 * x[:, 2] + np.abs(x[:, 3]) - 2.5
    return x, logit + rng.logistic(size=len(x)) > 0


def generate_clusters(rng):
    """Ten classes, each a mixture of four Gaussians."""
    centers = rng.normal(size=(40, 12))
    cluster_indices = rng.integers(40, size=2_500)
    x = centers[cluster_indices] + 0.7 * rng.normal(size=(len(cluster_indices), 12))
    return x, (cluster_indices % 10).astype(str)


def generate_friedman(rng):
    """The Friedman 1 regression problem."""
    x = rng.random((1_500, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return x, y + rng.normal(size=len(x))


def generate_wide(rng):
    """Binary labels from 4 of 40 features, with few rows, so that networks overfit."""
    x = rng.normal(size=(500, 40))
    return x, x[:, :4].sum(axis=1) + rng.logistic(size=len(x)) > 0


def generate_rings(rng):
    """Binary labels that alternate with the distance from the origin."""
    x = rng.normal(size=(1_500, 4))
    return x, np.sin(3 * np.hypot(x[:, 0], x[:, 1])) + 0.4 * rng.normal(size=len(x)) > 0


def generate_teacher(rng):
    """Five classes, sampled from a random 20-8-5 teacher network."""
    x = rng.normal(size=(1_200, 20))
    logits = np.tanh(x @ rng.normal(size=(20, 8)) / 3) @ rng.normal(size=(8, 5))
    return x, (2 * logits + rng.gumbel(size=logits.shape)).argmax(axis=1).astype(str)


def generate_prices(rng):
    """A positive, skewed target with multiplicative noise."""
    x = rng.normal(size=(800, 8))
    log_price = 0.4 * x[:, 0] - 0.3 * np.abs(x[:, 1]) + 0.2 * x[:, 2] * x[:, 3]
    return x, 200 * np.exp(log_price) * rng.lognormal(0, 0.15, len(x))


def generate_binary_noise(rng):
    return rng.normal(size=(1_000, 10)), rng.random(1_000) < 0.4


def generate_multiclass_noise(rng):
    return rng.normal(size=(1_200, 15)), rng.integers(6, size=1_200).astype(str)


def generate_regression_noise(rng):
    return rng.normal(size=(600, 5)), rng.normal(50, 10, 600)
