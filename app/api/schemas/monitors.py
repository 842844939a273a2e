"""Parameters and responses of the monitor routes."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any, NotRequired, Self

from fastapi import Path

from app.learning.scoring.schemas import BestConstant, GroupKey
from app.monitoring.alerts.report import Alert
from app.monitoring.alerts.status import AlertStatus
from app.monitoring.definition import MonitorDefinition
from app.monitoring.points import PeriodStatistics
from app.schemas import Note, ResponseDict, Schema
from app.services.monitors import MonitorRecord, RowCounts
from app.tables.date_buckets import Frequency

MonitorName = Annotated[
    str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=100, examples=["demand"])
]

_EPOCH = datetime.fromtimestamp(0, UTC)


class MonitorRequest(MonitorDefinition):
    """A monitor's definition. Replacing it resets the omitted fields, and keeps the rows."""

    model_config = {"json_schema_extra": {"examples": [{"loss": "mae", "metrics": ["rmse"]}]}}


class _MonitorState(Schema):
    name: str
    created_at: datetime
    updated_at: datetime
    """When the definition was last changed."""
    n: int
    """The number of predictions with a label."""
    pending: int
    """The number of predictions without a label."""
    unmatched_labels: int
    """The number of labels whose prediction has not arrived."""
    first_time: datetime | None
    """The earliest `time` of a prediction."""
    last_time: datetime | None
    """The latest `time` of a prediction."""
    segment_columns: list[str]
    """The columns that `group_by` accepts."""


class Monitor(MonitorDefinition, AlertStatus, _MonitorState):
    """A monitor's definition, and a summary of its rows."""

    @classmethod
    def from_record(cls, record: MonitorRecord, counts: RowCounts, status: AlertStatus) -> Self:
        first_time, last_time = (
            None if time is None else convert_time(time, UTC)
            for time in (counts.first_time, counts.last_time)
        )
        return cls(
            name=record.name,
            created_at=record.created_at,
            updated_at=record.updated_at,
            n=counts.labelled_count,
            pending=counts.pending_count,
            unmatched_labels=counts.unmatched_count,
            first_time=first_time,
            last_time=last_time,
            segment_columns=record.segment_columns,
            **dict(status),
            **record.definition.model_dump(),
        )


class HistoryPoint(ResponseDict):
    time: datetime
    """The start of the period, with the UTC offset of the time zone."""
    group: NotRequired[GroupKey]
    """With `group_by`: the segment's value, or an object for several columns."""
    n: int
    """The number of predictions with a label."""
    pending: int
    """The number of predictions without a label."""
    value: float | None
    """The weighted mean loss. Null without a labelled row of positive weight."""
    baseline: BestConstant | None
    """The best constant prediction for these rows, and its loss."""
    metrics: dict[str, Any]
    """As in a loss report. A metric that is undefined for these rows is null."""


class History(ResponseDict):
    loss: str
    frequency: Frequency
    time_zone: str
    points: list[HistoryPoint]
    """Ordered by time and group. A period without predictions is omitted."""
    alerts: list[Alert]
    """One for each point that is significantly worse than its reference."""
    warnings: list[Note]


def convert_time(microseconds: int, time_zone: tzinfo) -> datetime:
    return (_EPOCH + timedelta(microseconds=microseconds)).astimezone(time_zone)


def build_point(statistics: PeriodStatistics, time_zone: tzinfo, is_grouped: bool) -> HistoryPoint:
    point: HistoryPoint = {
        "time": convert_time(statistics.start, time_zone),
        "n": statistics.row_count,
        "pending": statistics.pending_count,
        "value": statistics.loss_mean,
        "baseline": statistics.baseline,
        "metrics": statistics.metrics,
    }
    if is_grouped:
        point["group"] = statistics.group
    return point
