"""Computes the scalar and tabular metrics that a loss report requests."""

from dataclasses import replace

from app.core import metrics
from app.core.losses import Task
from app.core.losses.definitions import Range
from app.core.metrics import MetricInputs
from app.core.metrics.registry import create_task_mismatch_error
from app.learning.scoring.schemas import MetricValue, ReportOptions
from app.schemas import Note

TABULAR_METRICS = ("confusion_matrix", "calibration", "thresholds")
_MAX_CONFUSION_MATRIX_CLASS_COUNT = 1000


def compute_report_metrics(
    inputs: MetricInputs, options: ReportOptions
) -> tuple[dict[str, MetricValue], list[Note]]:
    """Return the metrics in request order. An undefined one is None and adds a warning."""
    values: dict[str, MetricValue] = dict.fromkeys(options.metrics)
    if options.costs:
        values.setdefault("thresholds")
    if not values:
        return {}, []
    for name in values:
        check_metric_name(name, inputs.task)

    # The metrics cache derived arrays on this copy, which is freed on return.
    inputs = apply_decision_options(inputs, options)
    scalars, warnings = metrics.compute_metrics(list_scalar_metrics(options), inputs)
    values.update(scalars)
    if "calibration" in values:
        if Range(0, 1).contains_interval(inputs.predictions.min(), inputs.predictions.max()):
            values["calibration"] = metrics.compute_calibration(inputs)
        else:
            detail = "calibration is undefined: the predictions are not probabilities."
            warnings.append(Note(code="undefined_metric", detail=detail))
    if "thresholds" in values:
        costs = inputs.costs or ()
        values["thresholds"] = metrics.compute_thresholds(inputs, *costs)
    if "confusion_matrix" in values:
        max_class_count = _MAX_CONFUSION_MATRIX_CLASS_COUNT
        if inputs.task == "multiclass" and inputs.class_count > max_class_count:
            detail = f"confusion_matrix is omitted for more than {max_class_count:,} classes."
            warnings.append(Note(code="undefined_metric", detail=detail))
        else:
            values["confusion_matrix"] = metrics.compute_confusion_matrix(inputs)
    return values, warnings


def list_scalar_metrics(options: ReportOptions) -> list[str]:
    return [name for name in options.metrics if name not in TABULAR_METRICS]


def apply_decision_options(inputs: MetricInputs, options: ReportOptions) -> MetricInputs:
    """Return a copy of `inputs` with the threshold and the costs of `options`, if specified."""
    threshold = inputs.threshold if options.threshold is None else options.threshold
    costs = options.costs.to_error_costs() if options.costs else inputs.costs
    return replace(inputs, threshold=threshold, costs=costs)


def check_metric_name(name: str, task: Task) -> None:
    if name not in TABULAR_METRICS:
        metrics.find_metric(name, task, TABULAR_METRICS)
    elif task == "regression" or (name == "thresholds" and task != "binary"):
        raise create_task_mismatch_error(name, task)
