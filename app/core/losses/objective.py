"""A loss with its resolved parameters and its output activation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses import codes
from app.core.losses.baselines import aggregate_targets, find_best_constant
from app.core.losses.definitions import Output, Range
from app.core.losses.dispatch import LossFunction, average_columns, compute_weighted_mean
from app.core.losses.registry import find_loss
from app.exceptions import InvalidInputError

OUTPUT_CODES: dict[str, int] = {
    "linear": codes.LINEAR,
    "sigmoid": codes.SIGMOID,
    "softmax": codes.SOFTMAX,
    "exponential": codes.EXPONENTIAL,
}


class Baseline(NamedTuple):
    prediction: Float64Array  # [outputs]
    value: float


class Scaling(NamedTuple):
    """logits = last layer * output_scale + output_shift. `gradient_scale` scales the gradient."""

    output_scale: Float64Array
    output_shift: Float64Array
    gradient_scale: float


class Objective:
    """`y` is [rows, targets]. A single column with several outputs holds class indices."""

    def __init__(
        self, loss: str, params: Mapping[str, object] | None = None, output: Output | None = None
    ) -> None:
        self.loss = find_loss(loss)
        self.params = self.loss.resolve_params(params or {})
        self.output: Output = output or self.loss.output or "linear"
        self.loss_code = self.loss.code
        self.output_code = OUTPUT_CODES[self.output]
        self.packed_params = self._pack_params()
        self.loss_function = LossFunction(self.loss_code, self.packed_params)

    def _pack_params(self) -> Float64Array:
        """Return the parameters in the layout that `codes` defines."""
        get_param = self.params.get
        list_param = get_param("quantile", get_param("alpha", 1.0))
        if self.loss_code == codes.BINARY_FOCAL:
            alpha = np.float64(self.params["alpha"])  # type: ignore[arg-type]
            list_param = [alpha, 1 - alpha] if get_param("apply_class_balancing") else [1.0, 1.0]
        scalar_param = get_param("delta", get_param("gamma", get_param("power", 0.0)))
        list_values = list_param if isinstance(list_param, list) else [list_param]
        return np.array([get_param("label_smoothing", 0.0), scalar_param, *list_values], np.float64)

    @property
    def quantiles(self) -> list[float]:
        """The quantile of each output if the loss is `quantile` with several; otherwise empty."""
        list_param = self.params.get("quantile")
        return list_param if isinstance(list_param, list) and len(list_param) > 1 else []

    def check_targets(self, y: Float64Array, output_count: int, name: str) -> None:
        """Validate `y` against the loss's domain, and list parameters against `output_count`."""
        loss, list_length = self.loss, len(self.packed_params[codes.LIST_PARAM :])
        if self.quantiles and (y.shape[1] != 1 or output_count != list_length):
            raise InvalidInputError(
                "shape_mismatch",
                f"{list_length} quantiles require one column of labels and {list_length} of "
                f"predictions, but there are {y.shape[1]} and {output_count}. "
                "Send one prediction for each quantile.",
            )
        if self.loss_code == codes.CATEGORICAL_FOCAL and list_length not in (1, output_count):
            raise InvalidInputError(
                "invalid_parameter",
                f"params.alpha has {list_length} weights, but there are {output_count} classes. "
                "Specify one weight, or one for each class.",
            )
        if y.shape[1] < output_count:
            return
        if self.loss_code == codes.TWEEDIE and self.packed_params[codes.SCALAR_PARAM] >= 2:
            fix = "Use a power below 2, which allows zeros."
            Range(0, is_open=True).check_values(y, name, "tweedie with power >= 2", fix)
        fix = "For labels that can be negative, use mse or mae."
        if loss.labels != "numbers":
            fix = "Use 0 and 1, or list the labels in `classes`."
        loss.targets.check_values(y, name, loss.name, fix)

    def compute_row_losses(self, y: Float64Array, predictions: Float64Array) -> Float64Array:
        return self.loss_function.compute_losses(y, predictions)

    def compute_baseline(
        self, y: Float64Array, weights: Float64Array | None = None, output_count: int | None = None
    ) -> Baseline:
        """Return the best constant prediction and its loss. Class indices need `output_count`."""
        output_count = output_count or len(self.quantiles) or y.shape[1]
        if output_count == 1 and self.output == "softmax":
            output_count = max(2, int(y.max()) + 1)
        with np.errstate(all="ignore"):  # an overflow yields a non-finite value
            y, weights = aggregate_targets(self.loss_function, y, weights, output_count)
            constant = find_best_constant(self.loss_function, y, weights, output_count)
            losses = self.loss_function.compute_constant_losses(y, constant)
            return Baseline(constant, compute_weighted_mean(losses, weights))

    def compute_min_losses(self, y: Float64Array) -> Float64Array | None:
        """Return the row losses of a perfect prediction, or None if they are close to 0."""
        if self.loss_code in (codes.POISSON, codes.COSINE_SIMILARITY):
            return self.compute_row_losses(y, y)
        return None

    def to_probabilities(self, predictions: Float64Array) -> Float64Array:
        """Convert a classifier's predictions. The optimal squared-hinge margin is 2p - 1."""
        if self.loss.takes_margins:
            return np.clip((predictions + 1) / 2, 0.0, 1.0)
        return predictions

    def compute_scaling(
        self, y: Float64Array, weights: Float64Array | None = None, output_count: int | None = None
    ) -> Scaling:
        """Return the scaling that makes the learning rate independent of the target's unit.

        Last-layer outputs of order 1 then span the targets around the baseline, and the loss is
        relative to the baseline's. For `mse` this is equivalent to standardizing the targets.
        """
        if self.output in ("sigmoid", "softmax") or self.loss.labels == "binary":
            output_width = len(self.compute_baseline(y, weights, output_count).prediction)
            return Scaling(np.ones(output_width), np.zeros(output_width), 1.0)
        center, value = self.compute_baseline(y, weights, output_count)
        if (min_losses := self.compute_min_losses(y)) is not None:
            value -= compute_weighted_mean(min_losses, weights)
        if self.output == "exponential":
            center = np.where(center > 0, center, 1e-3)
            relative_variance = average_columns((y / center - 1) ** 2, weights)
            scale, center = np.sqrt(np.log1p(relative_variance)), np.log(center)  # as if log-normal
        elif self.loss_code in (codes.SQUARED_ERROR, codes.QUADRATIC_COST):
            scale = np.sqrt(average_columns((y - center) ** 2, weights))
        else:  # these losses are robust to outliers, so use a robust scale
            scale = average_columns(abs(y - center), weights)
        has_variance = scale > 1e-12 * abs(center)
        gradient_scale = 1 / value if has_variance.any() and value > 0 else 1.0
        return Scaling(np.where(has_variance, scale, 1.0), center, gradient_scale)
