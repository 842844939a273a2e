"""The row losses and the baseline of a report, and the error for a total that overflows."""

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses.codes import LINEAR
from app.core.losses.definitions import locate_first_true
from app.core.metrics import MetricInputs
from app.exceptions import InvalidInputError
from app.learning.scoring.schemas import BestConstant, Reduction
from app.learning.scoring.worst_rows import convert_rows_to_json

_MAX_ERROR_VALUE_COUNT = 5  # values of one row in an error message


def compute_row_losses(inputs: MetricInputs, gradient: Float64Array | None = None) -> Float64Array:
    """Return the unweighted losses [rows], and fill `gradient` [rows, outputs] if given."""
    objective = inputs.objective
    output_code = objective.output_code if inputs.from_logits else LINEAR
    return objective.loss_function.compute_losses(
        inputs.y, inputs.outputs[0], output_code, gradient
    )


def sum_weights(inputs: MetricInputs) -> float:
    return len(inputs.y) if inputs.weights is None else float(inputs.weights.sum())


def compute_best_constant(inputs: MetricInputs, reduction: Reduction) -> BestConstant:
    baseline = inputs.objective.compute_baseline(inputs.y, inputs.weights, inputs.outputs.shape[2])
    [prediction] = convert_rows_to_json(baseline.prediction[None])
    factor = 1 if reduction == "mean" else sum_weights(inputs)
    return {"value": baseline.value * factor, "prediction": prediction}


def create_overflow_error(
    quantity: str, inputs: MetricInputs, magnitudes: Float64Array, field: str = "y_pred"
) -> InvalidInputError:
    """Name the first row whose magnitude is not finite, or else the largest."""
    is_cause = ~np.isfinite(magnitudes)
    if not is_cause.any():
        is_cause = magnitudes == magnitudes.max()
    field_path, index = locate_first_true("y_true", is_cause)
    [y_true] = convert_rows_to_json(inputs.y[index][None, :_MAX_ERROR_VALUE_COUNT])
    [y_pred] = convert_rows_to_json(inputs.outputs[0][index][None, :_MAX_ERROR_VALUE_COUNT])
    return InvalidInputError(
        "overflow",
        f"The {quantity} overflows float64: {field_path} is {y_true} and {field}[{index[0]}] is "
        f"{y_pred}. Correct that row, or rescale the values.",
    )
