"""The parts of a monitor's definition that configure its alerts and its feed."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from app.schemas import FailFastList, Schema, omit_if_none
from app.tables.date_buckets import Frequency

MODEL_SEGMENT = "model_id"
"""The segment column in which a feed stores the id of the model."""

ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]


class AlertReference(Schema):
    """Either a range of times, or a value."""

    start: datetime | None = omit_if_none()
    """A date or a time. Without a UTC offset, it is in the monitor's `time_zone`."""
    end: datetime | None = omit_if_none()
    """Exclusive. Only later periods are tested."""
    value: Annotated[float, Field(ge=-1e50, le=1e50)] | None = omit_if_none()
    """The expected loss of every period and group, such as a model's validation loss."""

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if (self.value is None) == (self.end is None) or (self.start and not self.end):
            raise ValueError("Specify either `value`, or `end` and optionally `start`.")
        return self


class AlertSettings(Schema):
    reference: AlertReference | None = None
    """Default: the first 28 days, and each later block of 28 days that is not worse."""
    min_increase: Annotated[float, Field(ge=0, le=1000)] = 0.1
    """The smallest increase of the loss that raises an alert, as a fraction of the reference."""
    frequency: Frequency = "day"
    """The periods that `alerting` and /metrics watch. A history tests its own periods."""
    group_by: FailFastList[ColumnName] = Field(default_factory=list, max_length=10)
    """The segments that `alerting` and /metrics watch, in addition to the overall loss."""


class FeedSettings(Schema):
    alias: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=100)]
    """Each prediction that is requested through this alias is stored in the monitor."""
    id: ColumnName | None = None
    """The input column by which labels join the predictions. Default: the model's id column."""
    time: ColumnName | None = None
    """The input column of the times. Default: the time of the request."""
