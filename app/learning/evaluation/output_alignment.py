"""Converts the outputs of a reference model to the representation of another model's loss."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Float64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.learning.model.model import Model
from app.tables.formats import normalize_name
from app.tables.target import build_class_vocabulary

_SINGLE_LABEL_TASKS = {"binary", "multiclass"}
_MEDIAN = 0.5


@dataclass(frozen=True)
class OutputAlignment:
    model: Model
    reference: Model
    column_indices: list[int]
    """For each class, target or quantile of `model`, the index of the same one in `reference`."""

    def convert_outputs(self, outputs: Float64Array) -> Float64Array:
        """Convert the reference's `outputs`, [rows, outputs], to inputs of the model's loss."""
        if self.model.target.task == "regression":
            outputs = outputs.take(self.column_indices, axis=1)
            self._check_loss_domain(outputs)
            return outputs
        objective, reference_objective = self.model.objective, self.reference.objective
        keeps_margins = objective.loss.takes_margins and reference_objective.loss.takes_margins
        if not keeps_margins:
            outputs = reference_objective.to_probabilities(outputs)
        if self.reference.target.task == "binary":
            outputs = np.hstack([-outputs if keeps_margins else 1 - outputs, outputs])
        elif reference_objective.output == "sigmoid" and self._needs_distribution():
            outputs = np.maximum(outputs, np.finfo(np.float32).tiny)
            outputs /= outputs.sum(axis=1, keepdims=True)
        is_binary = self.model.target.task == "binary"
        outputs = outputs.take(
            self.column_indices[1:] if is_binary else self.column_indices, axis=1
        )
        # The margin that minimizes the squared hinge loss, the only trainable loss on margins.
        return 2 * outputs - 1 if objective.loss.takes_margins and not keeps_margins else outputs

    def _needs_distribution(self) -> bool:
        """Whether the class probabilities of a row must sum to 1."""
        return self.model.target.task == "binary" or self.model.objective.output == "softmax"

    def _check_loss_domain(self, outputs: Float64Array) -> None:
        loss = self.model.objective.loss
        if not loss.predictions.contains_interval(outputs.min(), outputs.max()):
            raise create_incomparable_error(
                f"the reference predicts {outputs.min():.6g}, but the model's loss, {loss.name}, "
                f"needs {loss.predictions}",
                f"Evaluate the reference against the model, which scores both with "
                f"{self.reference.objective.loss.name}.",
            )


def align_outputs(model: Model, reference: Model) -> OutputAlignment:
    """Raise `incomparable_models` unless both models predict the same quantity."""
    target, reference_target = model.target, reference.target
    tasks = {target.task, reference_target.task}
    if len(tasks) > 1 and tasks != _SINGLE_LABEL_TASKS:
        raise _create_mismatch_error("task", [target.task], [reference_target.task])
    names = list(map(normalize_name, target.columns))
    reference_names = list(map(normalize_name, reference_target.columns))
    if sorted(names) != sorted(reference_names):
        raise _create_mismatch_error("target", target.columns, reference_target.columns)

    if target.classes and reference_target.classes:
        indices = build_class_vocabulary(reference_target.classes).get_codes(target.classes)
        if sorted(indices) != list(range(len(reference_target.classes))):
            raise _create_mismatch_error("classes", target.classes, reference_target.classes)
    elif model.objective.quantiles or reference.objective.quantiles:
        indices = _match_quantiles(model, reference)
    elif sorted(target.columns) == sorted(reference_target.columns):
        indices = list(map(reference_target.columns.index, target.columns))
    else:
        indices = list(map(reference_names.index, names))
    return OutputAlignment(model, reference, indices)


def create_incomparable_error(cause: str, fix: str) -> InvalidInputError:
    detail = f"The model cannot be compared with its reference: {cause}. {fix}"
    return InvalidInputError("incomparable_models", detail)


def _match_quantiles(model: Model, reference: Model) -> list[int]:
    quantiles, reference_quantiles = _list_quantiles(model), _list_quantiles(reference)
    if not set(quantiles) <= set(reference_quantiles):
        raise _create_mismatch_error("quantiles", quantiles, reference_quantiles)
    return list(map(reference_quantiles.index, quantiles))


def _list_quantiles(model: Model) -> list[float]:
    """Return the quantile of each output. Any other point prediction counts as the median."""
    quantile = model.objective.params.get("quantile") or _MEDIAN
    return quantile if isinstance(quantile, list) else [quantile]


def _create_mismatch_error[Value](
    field: str, values: list[Value], reference_values: list[Value]
) -> InvalidInputError:
    return create_incomparable_error(
        f"the model has the {field} {format_values(values, 10)}, and the reference has "
        f"{format_values(reference_values, 10)}",
        f"Use a reference with the same {field}.",
    )
