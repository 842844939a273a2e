"""The JSON loss request, and the entries of the loss catalogue."""

from typing import Self

from pydantic import ConfigDict, Field, field_validator

from app.core.losses import Loss, Output
from app.core.losses.definitions import Labels, Param
from app.learning.scoring import LossOptions
from app.learning.scoring.zero_one import ZERO_ONE
from app.schemas import FailFastDict, FailFastList, Schema
from app.services.loss_files import COLUMN_FIELDS, LossFileOptions
from app.tables.vocabulary import Label

_NumberRows = FailFastList[float] | FailFastList[FailFastList[float]]
_LabelRows = FailFastList[Label] | FailFastList[FailFastList[Label]]
_NullableLabelRows = FailFastList[Label | None] | FailFastList[FailFastList[Label] | None]

_DOMAINS_BY_LABEL_FORMAT = {
    "indices": "a class index, or a label from `classes`",
    "one_hot": "a one-hot or soft row, which sums to 1",
    "vectors": "a row of numbers, or a class",
}
_DOMAINS_BY_OUTPUT_ACTIVATION: dict[Output | None, str] = {
    "sigmoid": "a probability, or a logit with `from_logits`",
    "softmax": "a row of probabilities that sums to 1, or of logits with `from_logits`",
}


class LossRequest(LossOptions):
    """Each list has one item per row. `[1, 2]` and `[[1], [2]]` are equivalent."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"y_true": [1, 0, 1, 0], "y_pred": [0.9, 0.2, 0.3, 0.95]}]}
    )

    y_true: _NullableLabelRows = Field(json_schema_extra={"minItems": 1})
    """The labels: numbers, class indices, one-hot or soft rows, or names from `classes`. With
    `skip_unlabelled`, a row may be null."""
    y_pred: _LabelRows = Field(json_schema_extra={"minItems": 1})
    """The predictions: numbers, or for `zero_one` class labels."""
    y_reference: _LabelRows | None = None
    """Another model's predictions for the same rows, in the form of `y_pred`. Adds `reference`."""
    cluster_by: _LabelRows | FailFastDict[_LabelRows] | None = None
    """For `y_reference`: rows with the same value, such as a day or a customer, may have
    correlated errors. It has the form of `group_by`."""
    sample_weight: _NumberRows | None = None
    """One weight per row."""
    group_by: _LabelRows | FailFastDict[_LabelRows] | None = None
    """The group of each row. With several named lists, each combination of values is a group.
    A list named `time:day` (or `:hour`, `:week`, `:month`) holds dates, which are bucketed."""


class LossDatasetRequest(LossFileOptions):
    """Scores columns of an uploaded dataset. A list of one column name may be a string."""

    dataset: str
    """The id of the dataset."""

    @field_validator(*COLUMN_FIELDS, mode="before", json_schema_input_type=str | FailFastList[str])
    @classmethod
    def _wrap_name(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value


class ParameterEntry(Schema):
    name: str
    default: Param
    expected: str
    description: str


class Domain(Schema):
    y_true: str
    y_pred: str

    @classmethod
    def from_loss(cls, loss: Loss) -> Self:
        if loss is ZERO_ONE:
            return cls(y_true="a class label", y_pred="a class label")
        label_range = "-1 and 1, or 0 and 1" if loss.takes_margins else str(loss.targets)
        return cls(
            y_true=_DOMAINS_BY_LABEL_FORMAT.get(loss.labels, label_range),
            y_pred=_DOMAINS_BY_OUTPUT_ACTIVATION.get(loss.output, str(loss.predictions)),
        )


class LossEntry(Schema):
    name: str
    aliases: list[str]
    summary: str
    formula: str
    """The loss of one row, with labels y and predictions p."""
    parameters: list[ParameterEntry]
    labels: Labels
    domain: Domain
    output_activation: Output | None
    """The matching output activation, or null if the loss cannot be used for training."""

    @classmethod
    def from_loss(cls, loss: Loss) -> Self:
        return cls(
            name=loss.name,
            aliases=list(loss.aliases),
            summary=loss.summary,
            formula=loss.formula,
            parameters=[
                ParameterEntry.model_validate(parameter, from_attributes=True)
                for parameter in loss.parameters
            ],
            labels=loss.labels,
            domain=Domain.from_loss(loss),
            output_activation=loss.output,
        )


class Catalogue(Schema):
    items: list[LossEntry]
