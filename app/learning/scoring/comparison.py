"""The paired comparison of two sets of predictions for the same rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses.dispatch import compute_weighted_mean
from app.core.metrics import MetricInputs
from app.formatting import format_count
from app.learning.scoring.group_keys import assign_clusters
from app.learning.scoring.inputs import GroupBy
from app.learning.scoring.mean_test import SIGNIFICANCE_LEVEL, estimate_mean
from app.learning.scoring.rare_classes import predict_rare_class_moments
from app.learning.scoring.row_losses import compute_row_losses, create_overflow_error, sum_weights
from app.learning.scoring.schemas import Reduction, ReferenceComparison
from app.schemas import Note

_RELATIVE_RESOLUTION = 1e-13  # a smaller difference in loss is rounding error
_MIN_CLUSTER_COUNT = 6  # see `mean_test._SIGN_TEST_FACTOR`


@dataclass(frozen=True)
class ReferenceInputs:
    outputs: Float64Array
    """[rows, outputs], with the rows, class order and scale of the compared outputs."""
    cluster_by: GroupBy | None = None
    """Rows with equal values may have correlated errors. Missing values form one cluster."""
    class_weights: Float64Array | None = None
    """[classes], if they are a factor of the row weights."""


@np.errstate(all="ignore")
def compare_predictions(
    inputs: MetricInputs,
    reference: ReferenceInputs,
    reduction: Reduction = "mean",
    losses: Float64Array | None = None,
) -> ReferenceComparison:
    """Test whether `inputs` has a lower expected loss than `reference`.

    `losses` avoids computing the row losses of `inputs` again.
    """
    inputs = replace(inputs)  # Derived arrays are cached on this copy, which is freed on return.
    weights, row_count = inputs.weights, len(inputs.y)
    reference_inputs = replace(inputs, outputs=reference.outputs[None])
    losses = compute_row_losses(inputs) if losses is None else losses
    reference_losses = compute_row_losses(reference_inputs)
    reference_loss = compute_weighted_mean(reference_losses, weights)
    differences = np.subtract(losses, reference_losses, out=reference_losses)
    if not math.isfinite(reference_loss):
        raise create_overflow_error("loss", reference_inputs, abs(differences), "y_reference")

    cluster_by = reference.cluster_by
    estimate = estimate_mean(
        differences,
        weights,
        None if cluster_by is None else assign_clusters(cluster_by, row_count),
        expected_moments=predict_rare_class_moments(
            inputs, reference_inputs, differences, reference.class_weights
        ),
        resolution=_RELATIVE_RESOLUTION * abs(reference_loss),
    )
    factor = 1 if reduction == "mean" else sum_weights(inputs)
    interval = [limit * factor for limit in estimate.confidence_interval or ()]
    if not all(map(math.isfinite, [*interval, reference_loss * factor])):
        raise create_overflow_error("comparison", reference_inputs, abs(differences), "y_reference")
    comparison: ReferenceComparison = {
        "value": reference_loss * factor,
        "difference": estimate.mean * factor,
        "confidence_interval": interval or None,
        "p_value": estimate.p_value,
        "verdict": "inconclusive",
    }
    if estimate.p_value < SIGNIFICANCE_LEVEL:
        comparison["verdict"] = "better" if estimate.mean < 0 else "worse"
    if cluster_by is not None:
        comparison["cluster_count"] = estimate.cluster_count
    return comparison


def collect_comparison_warnings(comparison: ReferenceComparison, row_count: int) -> Iterator[Note]:
    count = comparison.get("cluster_count", row_count)
    if count < _MIN_CLUSTER_COUNT:
        unit = "cluster" if "cluster_count" in comparison else "row"
        yield Note(
            code="too_few_to_compare",
            detail=f"The comparison has {format_count(count, unit)}, but a verdict requires at "
            f"least {_MIN_CLUSTER_COUNT}. Send more {unit}s.",
        )
