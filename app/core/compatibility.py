"""The valid pairs of output activation and loss for each task, for validation and advice."""

from dataclasses import dataclass
from typing import Literal

from app.core.losses import LOSSES, Loss, Output, Task, find_loss
from app.core.metrics.registry import reject_metric_as_loss
from app.exceptions import InvalidInputError

LabelFormat = Literal["numbers", "counts", "integer", "text", "one_hot", "soft"]


@dataclass(frozen=True)
class Pair:
    output_activation: Output
    loss: str
    caution: str | None = None


def _create_pairs(output: Output, losses: str, warning: str | None = None) -> list[Pair]:
    return [Pair(output, loss, warning) for loss in losses.split()]


_REGRESSION_LOSSES = "mse mae huber log_cosh mape quantile"
_DISTANCE_LOSSES = "mse quadratic_cost euclidean_distance"
_VANISHING_GRADIENT_WARNING = (
    "Cross-entropy converges faster: with this loss, the gradient vanishes where an output "
    "saturates at the wrong class."
)
_BINARY_PAIRS = [
    *_create_pairs("sigmoid", "binary_crossentropy binary_focal_crossentropy"),
    *_create_pairs("linear", "squared_hinge"),
    *_create_pairs("sigmoid", _DISTANCE_LOSSES, _VANISHING_GRADIENT_WARNING),
]

# A task's first pair is its default. The first pair with a loss gives that loss's default output.
PAIRS: dict[Task, list[Pair]] = {
    "regression": [
        *_create_pairs("linear", f"{_REGRESSION_LOSSES} quadratic_cost euclidean_distance"),
        *_create_pairs("exponential", f"poisson tweedie msle {_REGRESSION_LOSSES}"),
        *_create_pairs(
            "linear", "msle", "A negative prediction has zero gradient, so it may stay negative."
        ),
    ],
    "binary": _BINARY_PAIRS,
    "multiclass": [
        *_create_pairs("softmax", "sparse_categorical_crossentropy categorical_crossentropy"),
        *_create_pairs("softmax", "categorical_focal_crossentropy kl_divergence"),
        *_create_pairs("softmax", _DISTANCE_LOSSES, _VANISHING_GRADIENT_WARNING),
        *_create_pairs("sigmoid", _DISTANCE_LOSSES, _VANISHING_GRADIENT_WARNING),
    ],
    "multilabel": _BINARY_PAIRS,
}


def find_trainable_loss(name: str) -> Loss:
    reject_metric_as_loss(name)
    loss = find_loss(name)
    if loss.output is None:
        trainable_names = ", ".join(key for key, candidate in LOSSES.items() if candidate.output)
        raise InvalidInputError(
            "loss_does_not_train",
            f"loss: {loss.name} is for evaluation only, not for training. Omit `loss`, or specify "
            f"one of: {trainable_names}.",
        )
    return loss


def find_pair(task: Task, loss: str | None = None, output: str | None = None) -> Pair:
    """Return the first pair that matches `loss` and `output`, or raise `wrong_pair`."""
    definition = find_trainable_loss(loss) if loss else None
    for pair in PAIRS[task]:
        matches_loss = definition is None or definition.name == pair.loss
        if matches_loss and output in (None, pair.output_activation):
            return pair
    raise InvalidInputError("wrong_pair", _format_mismatch(task, definition, output))


def _format_pair(pair: Pair) -> str:
    return f"the {pair.output_activation} output with {pair.loss}"


def _format_mismatch(task: Task, loss: Loss | None, output: str | None) -> str:
    specified = [f"model.output_activation '{output[:100]}'"] if output else []
    specified += [f"loss '{loss.name}'"] if loss else []
    entries = [(key, pair) for key, pairs in PAIRS.items() for pair in pairs]
    same_loss = [(key, pair) for key, pair in entries if loss and pair.loss == loss.name]
    same_output = [(key, pair) for key, pair in entries if pair.output_activation == output]
    compatible = [pair for key, pair in same_loss + same_output if key == task and not pair.caution]
    best = compatible[0] if compatible else PAIRS[task][0]
    detail = f"{' with '.join(specified)} is invalid for a {task} task. Use {_format_pair(best)}."
    for matches in (same_loss, same_output):
        if matches and matches[0][0] != task and PAIRS[matches[0][0]] is not PAIRS[task]:
            other_task, pair = matches[0]
            return f"{detail} For a {other_task} task, use {_format_pair(pair)}."
    return detail


@dataclass(frozen=True)
class Recommendation:
    output_activation: Output
    loss: str
    metric: str
    reason: str


def recommend_loss(
    task: Task, labels: LabelFormat | None = None, outliers: bool = False
) -> Recommendation:
    metric = "mae" if task == "regression" else "accuracy"
    if task == "regression" and labels in ("text", "one_hot", "soft"):
        detail = f"labels is '{labels}', which encodes classes, but task is 'regression'."
        raise InvalidInputError("wrong_labels", f"{detail} Use the task binary or multiclass.")
    if task != "regression" and labels == "counts":
        detail = f"labels is 'counts', but task is '{task}', whose labels are classes."
        raise InvalidInputError("wrong_labels", f"{detail} Use the task regression.")

    if task == "regression" and outliers:
        loss, reason = "mae", "The absolute error is robust to outliers in the target."
    elif labels == "counts":
        loss, reason = "poisson", "Counts are non-negative, and their variance grows with the mean."
    elif task == "regression":
        loss, reason = "mse", "The target is a real number, and mse estimates its mean."
    elif task == "binary":
        loss, reason = "binary_crossentropy", "One output is the positive class's probability."
    elif task == "multilabel":
        loss, reason = "binary_crossentropy", "Each label is an independent binary target."
    elif labels in ("one_hot", "soft"):
        loss = "categorical_crossentropy"
        reason = "Class probabilities sum to 1, and each label is a probability distribution."
    else:
        loss = "sparse_categorical_crossentropy"
        reason = "Class probabilities sum to 1, and each label identifies one class."
    if task == "regression":
        reason += " Report mae, which is in the target's unit."
    else:
        reason += " Cross-entropy penalises confident errors most. Accuracy has no gradient, so"
        reason += " report it, but do not train on it."
    return Recommendation(find_pair(task, loss).output_activation, loss, metric, reason)
