"""A job's learning curve, progress, result and diagnosis."""

from typing import Any, Literal

from pydantic import ConfigDict

from app.learning.schemas.request import JobRequest
from app.schemas import FailFastDict, FailFastList, Schema, omit_if_none
from app.tables.vocabulary import Label

Verdict = Literal[
    "healthy",
    "diverged",
    "rate_too_high",
    "rate_too_low",
    "overfitting",
    "still_improving",
    "no_better_than_baseline",
]
StoppedBy = Literal["epochs", "early_stopping", "max_seconds", "cancel"]


class Curve(Schema):
    """Columns of equal length, with one point per epoch. Each of `metrics` adds a column."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": True})

    epoch: list[int]
    loss: list[float]
    """The mean training loss of the epoch. Each batch's loss is computed before its update."""
    val_loss: list[float] | None = omit_if_none()
    learning_rate: list[float]
    gradient_norm: list[float]


class Baseline(Schema):
    """The best constant prediction for the training rows, scored on the same rows as the model."""

    value: float
    prediction: float | FailFastList[float]
    metrics: FailFastDict[float | None] = {}


class Progress(Schema):
    epoch: int
    """The number of completed epochs."""
    epochs: int
    fraction: float
    seconds: float
    rows_per_second: float
    seconds_left: float | None
    """The estimated remaining time, assuming no early stopping."""
    baseline: float
    """The loss of the best constant prediction."""
    trying_rate: float | None = omit_if_none()
    """The learning rate of the current trial, during a `"learning_rate": "auto"` search."""


class Scores(Schema):
    loss: float
    scored_on: Literal["validation", "training"]
    rows: int
    baseline: Baseline
    metrics: FailFastDict[float | None]


class Sample(Schema):
    """Actual and predicted values of the first target, for a sample of the scored rows."""

    actual: list[float]
    predicted: list[float]


class RateTrial(Schema):
    """One trial run of a `"learning_rate": "auto"` search. Its curve ends if it diverges."""

    learning_rate: float
    epochs: int
    """The planned number of epochs. Only trials with equal `epochs` are compared."""
    diverged: bool
    best_loss: float | None
    """The minimum validation loss, or the final training loss if the job has no validation."""
    epoch: list[int]
    """The epoch of each point of `loss` and `val_loss`, which are downsampled to 200 points."""
    loss: list[float]
    val_loss: list[float] | None = omit_if_none()


class Result(Scores):
    """The scores of the saved model: the best epoch's with validation, otherwise the last's."""

    model_id: str | None = None
    best_epoch: int
    epochs_run: int
    stopped_by: StoppedBy
    seconds: float
    classes: list[Label] | None = omit_if_none()
    positive_class: Label | None = omit_if_none()
    threshold: float | None = omit_if_none()
    confusion_matrix: list[list[Any]] | None = omit_if_none()
    """One row per actual class and one column per predicted class."""
    sample: Sample | None = omit_if_none()
    rate_trials: list[RateTrial] | None = omit_if_none()


class Diagnosis(Schema):
    verdict: Verdict
    detail: str
    suggestion: JobRequest | None
    """A complete job request that applies the advice. `null` for a healthy job."""
