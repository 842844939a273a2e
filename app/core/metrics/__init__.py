"""Metrics, shared by the loss endpoint and training."""

from app.core.metrics.curves import (
    compute_calibration,
    compute_confusion_matrix,
    compute_thresholds,
)
from app.core.metrics.inputs import MetricInputs
from app.core.metrics.registry import (
    METRICS,
    Metric,
    compile_kernels,
    compute_metrics,
    find_metric,
    list_metrics,
)

__all__ = [
    "METRICS",
    "Metric",
    "MetricInputs",
    "compile_kernels",
    "compute_calibration",
    "compute_confusion_matrix",
    "compute_metrics",
    "compute_thresholds",
    "find_metric",
    "list_metrics",
]
