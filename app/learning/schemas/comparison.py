"""The request and the leaderboard of a comparison: several jobs that differ in a few fields."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, RootModel

from app.learning.schemas.request import (
    BatchSize,
    Count,
    HiddenSizes,
    JobRequest,
    LearningRate,
    Loss,
    Optimizer,
)
from app.learning.schemas.results import Verdict
from app.schemas import FailFastList, Schema, omit_if_none


class Vary(Schema):
    """The parameter grid. One job runs for each combination of values."""

    optimizer: FailFastList[Optimizer] | None = omit_if_none()
    learning_rate: FailFastList[LearningRate] | None = omit_if_none()
    batch_size: FailFastList[BatchSize] | None = omit_if_none()
    loss: FailFastList[Loss] | None = omit_if_none()
    hidden: FailFastList[HiddenSizes] | None = omit_if_none()


class ComparisonRequest(Schema):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "job": {
                        "data": {"x": [[0, 0], [0, 1], [1, 0], [1, 1]], "y": [0, 1, 1, 0]},
                        "model": {"hidden": [8], "activation": "tanh"},
                        "epochs": 300,
                    },
                    "vary": {"optimizer": ["sgd", "adam"], "learning_rate": [0.1, 0.01]},
                }
            ]
        }
    )

    job: JobRequest
    vary: Vary
    rank_by: str | None = None
    """The metric to rank by. Default: the loss, or the job's first metric if the loss varies."""
    at_epochs: Annotated[FailFastList[Count], Field(max_length=20)] | None = None
    """The epochs whose loss the leaderboard reports. Default: 10%, 50% and 100% of `epochs`."""
    target: float | None = None
    """The score to reach. Default: 95% of the improvement from the baseline to the best score."""


class Standing(Schema):
    rank: int | None
    """`null` if the job has failed or has no score yet."""
    job_id: str
    status: str
    varied: dict[str, Any]
    verdict: Verdict | None
    model_id: str | None
    ranked_by: str
    score: float | None
    best_loss: float | None
    """Like `loss_at`, a validation loss, or a training loss if the job has no validation."""
    best_epoch: int | None
    loss_at: dict[int, float | None]
    target: float | None
    epochs_to_target: int | None
    seconds_to_target: float | None


class Leaderboard(RootModel[list[Standing]]):
    """The jobs of a comparison, sorted by rank."""
