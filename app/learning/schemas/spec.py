"""The spec: a fully resolved job request. Submitted again, it gives bitwise identical results."""

from typing import Literal

from pydantic import ConfigDict

from app.core.losses import Objective, Output, Task
from app.learning.schemas.request import (
    BatchSize,
    Count,
    FractionBelowOne,
    HiddenSizes,
    JobRequest,
    LearningRate,
    LossChoice,
    ModelChoice,
    OptimizerChoice,
    ScheduleChoice,
)
from app.schemas import FailFastList, Note, Schema
from app.tables.features import FeatureMode, FeatureTransformer
from app.tables.target import Target


class ModelSpec(ModelChoice):
    hidden: HiddenSizes
    activation: str
    output_activation: Output
    initializer: Literal["glorot", "he"]
    dropout: FractionBelowOne
    members: Count


class OptimizerSpec(OptimizerChoice):
    learning_rate: LearningRate


class Spec(JobRequest):
    """A job request with every default resolved."""

    model_config = ConfigDict(json_schema_extra=None)

    task: Task
    features: FeatureMode
    model: ModelSpec
    loss: LossChoice
    optimizer: OptimizerSpec
    schedule: ScheduleChoice
    metrics: FailFastList[str]
    epochs: Count
    batch_size: BatchSize
    seed: int

    def build_objective(self) -> Objective:
        return Objective(self.loss.name, self.loss.params, self.model.output_activation)

    def get_layer_sizes(self, features: FeatureTransformer, target: Target) -> list[int]:
        """Return the number of inputs, then the number of units in each layer."""
        output_count = len(self.build_objective().quantiles) or target.output_count
        return [features.input_count, *self.model.hidden, output_count]

    def get_batch_row_count(self, training_row_count: int) -> int:
        return training_row_count if self.batch_size == "full" else self.batch_size

    def with_learning_rate(self, learning_rate: LearningRate) -> Spec:
        optimizer = self.optimizer.model_copy(update={"learning_rate": learning_rate})
        return self.model_copy(update={"optimizer": optimizer})


class Preview(Schema):
    spec: Spec
    reasons: dict[str, str]
    """The reason for each default that Talweg chose, keyed by the field of `spec`."""
    updates_per_epoch: int
    training_rows: int
    validation_rows: int
    warnings: list[Note]
