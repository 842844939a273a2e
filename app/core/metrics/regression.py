"""Regression metrics, and losses used as metrics. Each returns [epochs]."""

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses import Loss, Objective
from app.core.losses.codes import LINEAR
from app.core.losses.definitions import ANY
from app.core.metrics.inputs import MetricInputs
from app.exceptions import InvalidInputError


def compute_mean_loss(inputs: MetricInputs, loss: Loss) -> Float64Array:
    """Use the objective's parameters if `loss` is its loss; otherwise use the defaults."""
    model_objective, y = inputs.objective, inputs.y
    objective = model_objective if loss is model_objective.loss else Objective(loss.name)
    is_fused = inputs.from_logits and loss.output == model_objective.output
    if loss.takes_margins and not model_objective.loss.takes_margins:
        return np.full(len(inputs.outputs), np.nan)
    uses_raw_outputs = is_fused or loss.takes_margins or loss is model_objective.loss
    outputs = inputs.outputs if uses_raw_outputs else inputs.predictions
    epoch_count, row_count, output_count = outputs.shape
    if model_objective.loss.takes_margins:
        y = np.maximum(y, 0)
    try:
        objective.check_targets(y, output_count, "y")
    except InvalidInputError:
        return np.full(epoch_count, np.nan)
    tiled_y = np.broadcast_to(y, (epoch_count, *y.shape)).reshape(epoch_count * row_count, -1)
    output_code = model_objective.output_code if is_fused else LINEAR
    losses = objective.loss_function.compute_losses(
        tiled_y, outputs.reshape(-1, output_count), output_code
    )
    means = inputs.average_rows(losses.reshape(epoch_count, row_count))
    if loss.predictions != ANY and not is_fused:
        means[loss.predictions.mask_outside(outputs).any(axis=(1, 2))] = np.nan
    return means


def compute_r2(inputs: MetricInputs) -> Float64Array:
    """Return the mean R² over the targets, or NaN if any target is constant."""
    y = inputs.y[None]
    # Shift by a row of non-zero weight, so that a constant target has a variance of exactly 0.
    shifted_y = y - y[0, 0 if inputs.weights is None else inputs.weights.argmax()]
    variance = inputs.average_rows((shifted_y - inputs.average_rows(shifted_y)) ** 2)
    squared_error = inputs.average_rows((inputs.predictions - y) ** 2)
    unexplained = squared_error / np.where(variance, variance, np.nan)
    explained: Float64Array = 1 - unexplained.mean(axis=1)
    return explained


def compute_wape(inputs: MetricInputs) -> Float64Array:
    """Return the total absolute error as a fraction of the total absolute label."""
    return _divide_by_label_total(inputs, abs(inputs.predictions - inputs.y))


def compute_bias(inputs: MetricInputs) -> Float64Array:
    """Return the total signed error as a fraction of the total absolute label."""
    return _divide_by_label_total(inputs, inputs.predictions - inputs.y)


def _divide_by_label_total(inputs: MetricInputs, errors: Float64Array) -> Float64Array:
    """Pool `errors` [epochs, rows, targets] over the rows and the targets."""
    label_total = inputs.sum_rows(abs(inputs.y)[None]).sum()
    fractions: Float64Array = inputs.sum_rows(errors).sum(axis=1) / label_total
    return fractions if np.isfinite(label_total) else np.full(len(errors), np.nan)


def compute_coverage(inputs: MetricInputs) -> Float64Array:
    """Return the fraction of labels between the lowest and the highest predicted quantile."""
    quantiles, y = inputs.objective.quantiles, inputs.y[:, 0]
    if not quantiles:
        return np.full(len(inputs.outputs), np.nan)
    low = inputs.outputs[:, :, np.argmin(quantiles)]
    high = inputs.outputs[:, :, np.argmax(quantiles)]
    return inputs.average_rows((low <= y) & (y <= high))
