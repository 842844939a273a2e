"""Finds the constant prediction that minimizes each loss. `y` is [rows, targets]."""

from collections.abc import Callable
from functools import partial

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses import codes
from app.core.losses.dispatch import (
    LossFunction,
    average_columns,
    compute_output_activation,
    compute_weighted_mean,
    sum_columns,
)
from app.core.losses.regression import EPSILON

_LOGIT_LIMIT = float(np.log(1 / EPSILON - 1))
_LINEAR_IN_TARGETS = (
    codes.POISSON,
    codes.BINARY_CROSSENTROPY,
    codes.CATEGORICAL_CROSSENTROPY,
    codes.CATEGORICAL_FOCAL,
)


def aggregate_targets(
    loss_function: LossFunction, y: Float64Array, weights: Float64Array | None, output_count: int
) -> tuple[Float64Array, Float64Array | None]:
    """Return fewer targets and weights that give every constant the same mean loss."""
    if loss_function.code != codes.PINBALL and y.shape[1] < output_count:
        counts = np.bincount(y[:, 0].astype(np.intp), weights)
        labels = counts.nonzero()[0]
        return labels[:, None].astype(np.float64), counts[labels].astype(np.float64)
    if loss_function.code in _LINEAR_IN_TARGETS:
        return average_columns(y, weights)[None], None
    return y, weights


def find_best_constant(
    loss_function: LossFunction, y: Float64Array, weights: Float64Array | None, output_count: int
) -> Float64Array:
    """Return the minimizer of the weighted mean loss, [output_count]."""
    code, params = loss_function.code, loss_function.packed_params
    if code == codes.PINBALL:
        return _compute_quantiles(y, weights, params[codes.LIST_PARAM :])
    if y.shape[1] < output_count:
        counts = np.bincount(y[:, 0].astype(np.intp), weights, output_count)
        class_frequencies = counts / counts.sum()
        if code == codes.EUCLIDEAN_DISTANCE:
            return _find_one_hot_median(class_frequencies)
        return _derive_from_mean(loss_function, class_frequencies)
    match code:
        case codes.ABSOLUTE_ERROR:
            return _compute_quantiles(y, weights)
        case codes.PERCENTAGE_ERROR:
            element_weights = 1 / np.maximum(abs(y), EPSILON)
            if weights is not None:
                element_weights = element_weights * weights[:, None]
            return _compute_quantiles(y, element_weights)
        case codes.SQUARED_LOG_ERROR:
            return np.expm1(average_columns(np.log1p(np.maximum(y, EPSILON)), weights))
        case codes.HUBER | codes.LOG_COSH:
            # The derivative saturates at this distance, so the root is within it of the median.
            max_distance = params[codes.SCALAR_PARAM] if code == codes.HUBER else 20.0
            median = _compute_quantiles(y, weights)
            low = np.maximum(median - max_distance, y.min())
            high = np.minimum(median + max_distance, y.max())
            compute_gradient = partial(loss_function.compute_constant_gradient, y, weights)
            return _find_root(compute_gradient, low, high)
        case codes.HINGE | codes.SQUARED_HINGE:
            mean_sign = 2 * average_columns(y > 0, weights) - 1  # type: ignore[arg-type]
            return mean_sign if code == codes.SQUARED_HINGE else np.where(mean_sign > 0, 1.0, -1.0)
        case codes.BINARY_FOCAL:
            return _minimize_binary_focal(loss_function, y, weights)
        case codes.COSINE_SIMILARITY:
            norms = np.maximum(np.sqrt(np.einsum("ij,ij->i", y, y)), EPSILON)
            direction = sum_columns(y, (1 if weights is None else weights) / norms)
            norm = np.linalg.norm(direction)
            return direction / norm if norm else direction
        case codes.EUCLIDEAN_DISTANCE:
            return _find_geometric_median(loss_function, y, weights)
    return _derive_from_mean(loss_function, average_columns(y, weights))


def _derive_from_mean(loss_function: LossFunction, mean: Float64Array) -> Float64Array:
    """Return the minimizer of a loss that depends on the targets only through their `mean`."""
    smoothing = float(loss_function.packed_params[codes.SMOOTHING_PARAM])
    match loss_function.code:
        case codes.POISSON:
            return np.maximum(mean - EPSILON, 0.0)
        case codes.TWEEDIE:
            return np.maximum(mean, 1e-30)
        case codes.BINARY_CROSSENTROPY:
            return mean + smoothing * (0.5 - mean)
        case codes.CATEGORICAL_CROSSENTROPY | codes.CATEGORICAL_FOCAL | codes.KL_DIVERGENCE:
            mass = mean + smoothing * (1 / len(mean) - mean)
            if loss_function.code == codes.CATEGORICAL_FOCAL:
                alphas = loss_function.packed_params[codes.LIST_PARAM :]
                return _minimize_categorical_focal(loss_function, mass * alphas)
            return mass / float(mass.sum())
    return mean


def _compute_quantiles(
    y: Float64Array, weights: Float64Array | None, levels: Float64Array | float = 0.5
) -> Float64Array:
    """Return the weighted quantiles of each column, flattened from [levels, columns].

    `weights` is [rows] or [rows, columns]. `np.quantile` rounds midpoints and weighted ties
    differently, which would change the output shift and hence the trained weights.
    """
    levels = np.atleast_1d(levels)
    if weights is None:
        # If an interval of values minimizes the loss, take its midpoint, as a median does.
        lower_ranks = np.maximum(np.ceil(levels * len(y)).astype(np.intp) - 1, 0)
        upper_ranks = np.minimum((levels * len(y)).astype(np.intp), len(y) - 1)
        sorted_y = np.sort(y, axis=0)
        return (sorted_y[lower_ranks] / 2 + sorted_y[upper_ranks] / 2).ravel()
    order = y.argsort(axis=0)
    element_weights = np.broadcast_to(weights.reshape(len(y), -1), y.shape)
    cumulative = np.take_along_axis(element_weights, order, axis=0).cumsum(axis=0)
    ranks = (cumulative < levels[:, None, None] * cumulative[-1]).sum(axis=1)
    return np.take_along_axis(y, np.take_along_axis(order, ranks, axis=0), axis=0).ravel()


def _find_root(
    function: Callable[[Float64Array], Float64Array], low: Float64Array, high: Float64Array
) -> Float64Array:
    """Find the root of each element of an increasing `function` with Ridders' method.

    Returns the nearer bound where [low, high] contains no root.
    """
    f_low, f_high = function(low), function(high)
    low, high = np.where(f_high <= 0, high, low), np.where(f_low >= 0, low, high)
    high, estimate = np.maximum(low, high), low
    tolerance = 1e-10 * (high - low)
    for _ in range(40):
        middle = low / 2 + high / 2
        f_middle = function(middle)
        denominator = np.hypot(f_middle, np.sqrt(abs(f_low)) * np.sqrt(abs(f_high)))
        denominator = np.where(denominator == 0, 1.0, denominator)
        previous, estimate = estimate, middle - (middle - low) * f_middle / denominator
        if not (abs(estimate - previous) > tolerance).any():
            break
        for point, value in ((middle, f_middle), (estimate, function(estimate))):
            is_in_bracket = (low <= point) & (point <= high)
            raises_low, lowers_high = is_in_bracket & (value <= 0), is_in_bracket & (value >= 0)
            low, f_low = np.where(raises_low, point, low), np.where(raises_low, value, f_low)
            high, f_high = np.where(lowers_high, point, high), np.where(lowers_high, value, f_high)
    return estimate


def _minimize_binary_focal(
    loss_function: LossFunction, y: Float64Array, weights: Float64Array | None
) -> Float64Array:
    limit = np.full(y.shape[1], _LOGIT_LIMIT)
    has_hard_labels = ((y == 0) | (y == 1)).all()
    positive_rate = average_columns(y, weights)

    def compute_gradient(logits: Float64Array) -> Float64Array:
        if not has_hard_labels:
            return loss_function.compute_constant_gradient(y, weights, logits, codes.SIGMOID)
        positive_gradient, negative_gradient = (
            loss_function.compute_constant_gradient(
                np.full((1, len(limit)), label), None, logits, codes.SIGMOID
            )
            for label in (1.0, 0.0)
        )
        return positive_rate * positive_gradient + (1 - positive_rate) * negative_gradient

    best_logits = _find_root(compute_gradient, -limit, limit)
    return compute_output_activation(codes.SIGMOID, best_logits[None]).ravel()


def _minimize_categorical_focal(loss_function: LossFunction, mass: Float64Array) -> Float64Array:
    """Solve the Lagrange condition: mass * gain(p) is equal for all classes, gain = -dloss/dp."""
    if np.count_nonzero(mass) < 2:
        return np.eye(1, len(mass), int(mass.argmax())).ravel()
    # One class's term is the binary focal loss of a positive. Tabulate its gain against p.
    logits = np.linspace(2 * _LOGIT_LIMIT, -2 * _LOGIT_LIMIT, 8001)[:, None]
    derivatives = np.empty_like(logits)
    gamma = loss_function.packed_params[codes.SCALAR_PARAM]
    term = LossFunction(codes.BINARY_FOCAL, np.array([0, gamma, 1, 1]))
    term.compute_losses(np.ones_like(logits), logits, codes.SIGMOID, derivatives)
    p = compute_output_activation(codes.SIGMOID, logits)[:, 0]
    q = compute_output_activation(codes.SIGMOID, -logits)[:, 0]
    log_gain = np.log(np.maximum(-derivatives[:, 0] / (p * q), 1e-300))
    log_mass = np.log(np.maximum(mass / mass.max(), 1e-300))

    def compute_probabilities(log_multiplier: Float64Array) -> Float64Array:
        return np.ravel(np.interp(log_multiplier - log_mass, log_gain, p))

    log_multiplier = _find_root(
        lambda x: 1 - compute_probabilities(x).sum(keepdims=True), log_gain[:1], log_gain[-1:]
    )
    best = compute_probabilities(log_multiplier)
    return best / float(best.sum())


def _find_geometric_median(
    loss_function: LossFunction, y: Float64Array, weights: Float64Array | None
) -> Float64Array:
    """Run Weiszfeld's iteration, then try the nearest row: convergence to a row is slow."""
    if y.shape[1] == 1:
        return _compute_quantiles(y, weights)
    if np.count_nonzero(y) == len(y) and (y.max(axis=1) == 1).all():
        return _find_one_hot_median(average_columns(y, weights))

    point, previous_loss = average_columns(y, weights), np.inf
    relaxation = min(1.8, 1 + 1 / (y.shape[1] - 1))  # over-relaxation speeds up convergence
    for _ in range(200):
        distances = loss_function.compute_constant_losses(y, point)
        mean = compute_weighted_mean(distances, weights)
        if not 0 < mean < previous_loss * (1 - 1e-11):
            break
        step_weights = (1 if weights is None else weights) / np.maximum(distances, 1e-9 * mean)
        point, previous_loss = point + relaxation * (average_columns(y, step_weights) - point), mean
    nearest = y[distances.argmin()]
    nearest_distances = loss_function.compute_constant_losses(y, nearest)
    return nearest if compute_weighted_mean(nearest_distances, weights) <= mean else point


def _find_one_hot_median(class_frequencies: Float64Array) -> Float64Array:
    """Return the geometric median of one-hot rows, in O(classes) per iteration."""
    top_class = int(class_frequencies.argmax())
    remaining = np.delete(class_frequencies, top_class)
    if 2 * class_frequencies[top_class] ** 2 >= remaining.sum() ** 2 + (remaining**2).sum():
        return np.eye(1, len(class_frequencies), top_class).ravel()  # this vertex is optimal
    point = class_frequencies
    for _ in range(2000):
        step_weights = class_frequencies / np.sqrt(np.maximum(point @ point - 2 * point + 1, 1e-30))
        previous, point = point, step_weights / step_weights.sum()
        if abs(point - previous).max() < 1e-10:
            break
    return point
