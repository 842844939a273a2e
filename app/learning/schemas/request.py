"""The job request. `app.learning.planning` chooses a default for each omitted field."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    model_validator,
)
from pydantic_core import PydanticCustomError

from app.core.losses import Task
from app.core.metrics.inputs import ErrorCosts
from app.schemas import FailFastDict, FailFastList, Schema, omit_if_none
from app.tables.features import FeatureMode
from app.tables.splits import SplitBy
from app.tables.vocabulary import Label

Count = Annotated[int, Field(ge=1, lt=2**31)]
Positive = Annotated[float, Field(gt=0, le=1e30)]
NonNegative = Annotated[float, Field(ge=0, le=1e30)]
FractionBelowOne = Annotated[float, Field(ge=0, lt=1)]
UnitFraction = Annotated[float, Field(ge=0, le=1)]
LearningRate = Positive | Literal["auto"]
BatchSize = Count | Literal["full"]
HiddenSizes = Annotated[FailFastList[Count], Field(max_length=100)]


def _accept_name_shorthand(schema: type[Schema]) -> BeforeValidator:
    """Return a validator that expands a string such as `"adam"` to `{"name": "adam"}`."""
    return BeforeValidator(
        lambda value: {"name": value} if isinstance(value, str) else value,
        json_schema_input_type=str | schema,
    )


class InlineData(Schema):
    """Either the arrays `x` and `y`, or `rows`."""

    x: FailFastList[Any] | None = omit_if_none()
    """The inputs: one list of numbers per row."""
    y: FailFastList[Any] | None = omit_if_none()
    """The targets: one number, label or list of numbers per row."""
    rows: FailFastList[FailFastDict[Any]] | None = omit_if_none()
    """One object per row, keyed by column name."""


class LayerWeights(Schema):
    kernel: FailFastList[FailFastList[float]]
    """The weight matrix, of shape [inputs, units]."""
    bias: FailFastList[float]


class ModelChoice(Schema):
    hidden: HiddenSizes | None = None
    """The number of units in each hidden layer. `[]` is a linear model."""
    activation: str | None = None
    output_activation: str | None = None
    initializer: Literal["glorot", "he"] | None = None
    initial_weights: FailFastList[LayerWeights] | None = omit_if_none()
    dropout: FractionBelowOne | None = None
    members: Annotated[int, Field(ge=1, le=64)] | None = None
    """The number of networks in the ensemble. The model averages their predictions."""


class LossChoice(Schema):
    name: str
    params: FailFastDict[StrictBool | float | FailFastList[float]] = {}


class OptimizerChoice(Schema):
    """Names and defaults follow Keras. A parameter of another optimizer is rejected."""

    name: str = "adam"
    learning_rate: LearningRate | None = None
    """`auto` searches powers of ten with short trial runs, and selects the best."""
    momentum: FractionBelowOne | None = omit_if_none()
    rho: FractionBelowOne | None = omit_if_none()
    beta_1: FractionBelowOne | None = omit_if_none()
    beta_2: FractionBelowOne | None = omit_if_none()
    epsilon: Positive | None = omit_if_none()
    initial_accumulator_value: NonNegative | None = omit_if_none()
    weight_decay: NonNegative | None = omit_if_none()
    input_l1: NonNegative | None = omit_if_none()
    """L1 penalty on the first layer's weights, which drives uninformative inputs' weights to 0."""
    clip_norm: Positive | None = omit_if_none()
    """The maximum global L2 norm of the gradient."""
    clip_value: Positive | None = omit_if_none()
    """The maximum absolute value of each element of the gradient."""
    lazy_sparse_updates: bool = False
    """Update a sparse input's weights only in batches in which that input is nonzero."""


class ScheduleChoice(Schema):
    """The learning rate schedule. A parameter of another schedule is rejected."""

    name: str = "constant"
    warmup_epochs: Annotated[float, Field(ge=0, lt=2**31)] = 0.0
    """The number of epochs over which the learning rate first rises linearly from 0."""
    factor: Annotated[float, Field(gt=0, le=1)] | None = omit_if_none()
    every: Count | None = omit_if_none()
    patience: Count | None = omit_if_none()
    rise_fraction: FractionBelowOne | None = omit_if_none()
    start_fraction: UnitFraction | None = omit_if_none()
    final_fraction: UnitFraction | None = omit_if_none()


class EarlyStopping(Schema):
    patience: Count = 10
    """Stop after this many epochs without an improvement of the loss."""
    min_delta: NonNegative = 0.0
    """The loss must decrease by more than this to count as an improvement."""


class Validation(Schema):
    """The validation split: a holdout `fraction`, cross-validation `folds`, or a `dataset`."""

    fraction: Annotated[float, Field(gt=0, lt=1)] | None = omit_if_none()
    folds: Annotated[int, Field(ge=2, le=64)] | None = omit_if_none()
    """Each member holds out one fold, so every row gets an out-of-fold prediction."""
    dataset: str | None = omit_if_none()
    by: SplitBy | None = omit_if_none()
    column: str | None = omit_if_none()
    """The time column or the group column to split by."""


class Costs(Schema):
    """The costs of a false positive and of a false negative, in the same unit."""

    false_alarm: Positive
    miss: Positive

    def to_error_costs(self) -> ErrorCosts:
        return ErrorCosts(self.false_alarm, self.miss)


Loss = Annotated[LossChoice, _accept_name_shorthand(LossChoice)]
Optimizer = Annotated[OptimizerChoice, _accept_name_shorthand(OptimizerChoice)]
Schedule = Annotated[ScheduleChoice, _accept_name_shorthand(ScheduleChoice)]


class JobRequest(Schema):
    """A training job. Specified fields are used as given; omitted fields get defaults."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "data": {"x": [[0, 0], [0, 1], [1, 0], [1, 1]], "y": [0, 1, 1, 0]},
                    "model": {"hidden": [8], "activation": "tanh"},
                    "optimizer": {"name": "momentum", "learning_rate": 0.5},
                    "epochs": 300,
                    "validation": None,
                }
            ]
        }
    )

    dataset: str | None = omit_if_none()
    """The id of an uploaded dataset."""
    data: InlineData | None = omit_if_none()
    """Inline rows, instead of `dataset`."""
    target: str | FailFastList[str] | None = omit_if_none()
    """The column or columns to predict. Not required with the arrays `x` and `y`."""
    ignore: FailFastList[str] = []
    """Columns to exclude from the features."""
    task: Task | None = None
    positive_class: Label | None = omit_if_none()
    costs: Costs | None = None
    """Sets a binary model's decision threshold to minimize the cost of its errors."""
    sample_weight: str | None = None
    """The name of the column of row weights."""
    class_weight: Literal["balanced"] | FailFastDict[Positive] | None = None
    """The weight of each class's rows. An omitted class has weight 1."""
    features: FeatureMode | None = None
    bins: Annotated[int, Field(ge=0, le=256)] | None = omit_if_none()
    """With `auto` features, the maximum number of quantile bins per numeric column."""
    start_from: str | None = omit_if_none()
    """The id or alias of a model to warm-start from. The job reuses its features and weights."""
    model: ModelChoice | None = None
    loss: Loss | None = None
    optimizer: Optimizer | None = None
    learning_rate: LearningRate | None = omit_if_none()
    """Shorthand for `optimizer.learning_rate` that keeps the default optimizer and schedule."""
    schedule: Schedule | None = None
    metrics: Annotated[FailFastList[str], Field(max_length=32)] | None = None
    """Computed after each epoch, on the validation rows if the job has any."""
    epochs: Count | None = None
    batch_size: BatchSize | None = None
    shuffle: bool = True
    seed: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    validation: Validation | None = None
    """By default, Talweg chooses a split. `null` trains on every row."""
    early_stopping: EarlyStopping | None = None
    max_seconds: Positive | None = omit_if_none()
    """The time limit for training, in seconds."""

    @model_validator(mode="before")
    @classmethod
    def _reject_misplaced_field(cls, data: Any) -> Any:
        """Name the parent object of a nested field that was sent at the top level."""
        if not isinstance(data, dict):
            return data
        for name in data.keys() - cls.model_fields.keys():
            if parent := _PARENT_FIELDS.get(name):
                raise PydanticCustomError(
                    "unknown_field",
                    "Unknown field '{name}'. It belongs inside `{parent}`.",
                    {"name": name, "parent": parent},
                )
        return data


_NESTED_SCHEMAS: dict[str, type[Schema]] = {
    "data": InlineData,
    "model": ModelChoice,
    "schedule": ScheduleChoice,
    "optimizer": OptimizerChoice,
    "early_stopping": EarlyStopping,
}
_PARENT_FIELDS = {
    name: parent
    for parent, schema in _NESTED_SCHEMAS.items()
    for name in schema.model_fields
    if name != "name"
}
