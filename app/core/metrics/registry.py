"""The registry of scalar metrics, which the loss endpoint and training both use."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses import LOSSES, Loss, Objective, Task
from app.core.losses.registry import LOSSES_BY_ANY_NAME
from app.core.metrics import classification, ranking, regression
from app.core.metrics.inputs import MetricInputs
from app.exceptions import InvalidInputError
from app.formatting import suggest_name
from app.schemas import Note

_CLASSIFICATION_TASKS: tuple[Task, ...] = ("binary", "multiclass", "multilabel")
_ALL_TASKS: tuple[Task, ...] = ("regression", *_CLASSIFICATION_TASKS)
_OVERFLOW_REASON = "it is too large for a 64-bit number"


@dataclass(frozen=True)
class Metric:
    tasks: tuple[Task, ...]
    higher_is_better: bool
    compute: Callable[[MetricInputs], Float64Array]
    undefined_when: str = _OVERFLOW_REASON
    is_signed: bool = False
    """Whether the value has either sign, and a lower magnitude is better."""

    def __call__(self, inputs: MetricInputs) -> Float64Array:
        """Return the value for each epoch, or NaN where it is undefined."""
        with np.errstate(all="ignore"):
            values = self.compute(inputs)
        return np.where(np.isfinite(values), values, np.nan)


def _create_top_k_metric(k: int) -> Metric:
    return Metric(("multiclass",), True, partial(classification.compute_top_k_accuracy, k=k))


def _create_loss_metric(loss: Loss) -> Metric:
    tasks: tuple[Task, ...] = ("regression", "binary", "multilabel")
    if loss.labels == "binary":
        tasks = ("binary", "multilabel")
    elif loss.output == "softmax":
        tasks = ("multiclass",)
    elif loss.labels == "vectors" or loss.name in ("mse", "mae", "cosine_similarity"):
        tasks = _ALL_TASKS
    reason = f"it needs each label to be {loss.targets} and each prediction {loss.predictions}"
    if loss.takes_margins:
        reason = "it needs margins, and these predictions are not"
    return Metric(tasks, False, partial(regression.compute_mean_loss, loss=loss), reason)


METRICS: dict[str, Metric] = {
    "accuracy": Metric(_CLASSIFICATION_TASKS, True, classification.compute_accuracy),
    "top_k_accuracy": _create_top_k_metric(5),
    "precision": Metric(
        _CLASSIFICATION_TASKS,
        True,
        classification.compute_precision,
        "no row is predicted positive",
    ),
    "recall": Metric(
        _CLASSIFICATION_TASKS, True, classification.compute_recall, "no label is positive"
    ),
    "f1": Metric(
        _CLASSIFICATION_TASKS, True, classification.compute_f1, "no label or prediction is positive"
    ),
    "roc_auc": Metric(
        _CLASSIFICATION_TASKS, True, ranking.compute_roc_auc, "all labels are of one class"
    ),
    "pr_auc": Metric(_CLASSIFICATION_TASKS, True, ranking.compute_pr_auc, "no label is positive"),
    "cost": Metric(("binary",), False, classification.compute_cost, "it needs `costs`"),
    "rmse": Metric(
        _ALL_TASKS,
        False,
        lambda inputs: np.sqrt(regression.compute_mean_loss(inputs, LOSSES["mse"])),
    ),
    "r2": Metric(
        ("regression", "binary"), True, regression.compute_r2, "a target's labels are all the same"
    ),
    "wape": Metric(("regression",), False, regression.compute_wape, "all labels are 0"),
    "bias": Metric(
        ("regression",), False, regression.compute_bias, "all labels are 0", is_signed=True
    ),
    "coverage": Metric(
        ("regression",),
        True,
        regression.compute_coverage,
        "it needs a band, from a list of quantiles",
    ),
    **{name: _create_loss_metric(loss) for name, loss in LOSSES.items()},
}
_ALIASES = {
    "auc": "roc_auc",
    "average_precision": "pr_auc",
    "f1_score": "f1",
    "r2_score": "r2",
    "root_mean_squared_error": "rmse",
    **{name: loss.name for name, loss in LOSSES_BY_ANY_NAME.items()},
}


def _get_metric(name: str) -> Metric | None:
    key = name.lower()
    if match := re.fullmatch(r"top_([1-9][0-9]{0,5})(_accuracy)?", key):
        return _create_top_k_metric(int(match[1]))
    return METRICS.get(_ALIASES.get(key, key))


def reject_metric_as_loss(name: str) -> None:
    if name.lower() not in LOSSES_BY_ANY_NAME and (metric := _get_metric(name)):
        gradient_clause = "" if "regression" in metric.tasks else ", and has no gradient"
        loss = "mse" if "regression" in metric.tasks else "a cross-entropy"
        detail = f"{name} is a metric, not a loss{gradient_clause}. "
        detail += f"List it under `metrics`, and use {loss}."
        raise InvalidInputError("metric_as_loss", detail)


def find_metric(name: str, task: Task, extra_names: Iterable[str] = ()) -> Metric:
    """Return the metric, or raise. `extra_names` are added to the suggestions in the error."""
    metric = _get_metric(name)
    if metric is None:
        hint = suggest_name(name, [*extra_names, "top_3_accuracy", *METRICS])
        raise InvalidInputError(
            "unknown_metric", f"metrics: no metric is called '{name[:100]}'. {hint}"
        )
    if task not in metric.tasks:
        raise create_task_mismatch_error(name, task)
    return metric


def list_metrics(task: Task) -> list[str]:
    return [name for name, metric in METRICS.items() if task in metric.tasks]


def create_task_mismatch_error(name: str, task: Task) -> InvalidInputError:
    valid_names = ", ".join(list_metrics(task))
    return InvalidInputError(
        "wrong_metric", f"metrics: {name} does not fit a {task} task. Use {valid_names}."
    )


def compute_metrics(
    names: Iterable[str], inputs: MetricInputs
) -> tuple[dict[str, float | None], list[Note]]:
    """Compute each metric at the last epoch. An undefined one is None and adds a warning."""
    values: dict[str, float | None] = {}
    warnings = []
    for name in dict.fromkeys(names):
        metric = find_metric(name, inputs.task)
        value = float(metric(inputs)[-1])
        values[name] = None if np.isnan(value) else value
        if values[name] is None:
            detail = f"{name} is undefined: {metric.undefined_when}."
            warnings.append(Note(code="undefined_metric", detail=detail))
    return values, warnings


def compile_kernels() -> None:
    """Compile the loss and metric kernels, or load them from the cache."""
    y = np.array([[0.0], [1.0]])
    inputs = MetricInputs("binary", Objective("bce"), y, y[None], from_logits=True)
    compute_metrics(["roc_auc", "mse"], inputs)
