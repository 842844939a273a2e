"""Finds the alerts of a monitor's points, and describes them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NotRequired
from zoneinfo import ZoneInfo

import numpy as np

from app.exceptions import InvalidInputError
from app.formatting import format_count, format_values
from app.learning.scoring.schemas import GroupKey
from app.monitoring.alerts.detection import AlertDetector, Detections, compute_p_value
from app.monitoring.alerts.series import SCHEDULES, LossSeries
from app.monitoring.blocks import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND
from app.monitoring.definition import MonitorDefinition
from app.monitoring.points import PeriodStatistics
from app.monitoring.settings import MODEL_SEGMENT
from app.schemas import Note, ResponseDict
from app.tables.date_buckets import Frequency, format_bucket, load_time_zone
from app.tables.formats import SECONDS_PER_DAY, normalize_name

# Larger values are clipped, so that their squares and sums are finite.
_MAX_LOSS = 1e50
_PREPOSITIONS: dict[Frequency, str] = {
    "hour": "in the hour from",
    "day": "on",
    "week": "in the week from",
    "month": "in the month from",
}


class Alert(ResponseDict):
    time: datetime
    """The start of the period, as in its point."""
    frequency: Frequency
    group: NotRequired[GroupKey]
    """With `group_by`: the group of the point."""
    n: int
    """The number of labelled rows in the period."""
    value: float
    """The loss of the period."""
    reference_value: float
    reference_start: datetime | None
    """The start of the reference's first period. Null if the reference is a specified value."""
    reference_end: datetime | None
    """The end of the reference's last period."""
    period_count: int
    """The number of consecutive periods, ending with this one, that were tested together."""
    p_value: float
    """One-sided and approximate, for this test alone."""
    active: bool
    """Whether this is the group's latest alert, and the loss has not recovered since."""
    detail: str


@dataclass(frozen=True)
class AlertReport:
    alerts: list[Alert] = field(default_factory=list)
    """Ordered by time and group."""
    warnings: list[Note] = field(default_factory=list)


def resolve_reference_range(definition: MonitorDefinition) -> tuple[float, float] | None:
    """Return the specified range in seconds since 1970 UTC, if the reference is one."""
    reference = definition.alerts.reference
    if reference is None or reference.end is None:
        return None
    time_zone = load_time_zone(definition.time_zone)
    start, end = (
        time.replace(tzinfo=time.tzinfo or time_zone).timestamp() if time else -np.inf
        for time in (reference.start, reference.end)
    )
    if start >= end:
        raise InvalidInputError(
            "invalid_request",
            f"alerts.reference.end ({reference.end}) is exclusive, and must be later than "
            f"alerts.reference.start ({reference.start}).",
        )
    return start, end


def check_alert_settings(definition: MonitorDefinition) -> None:
    resolve_reference_range(definition)
    names = definition.segments
    if definition.feed:
        names = [*(names or ()), MODEL_SEGMENT]
    for name in definition.alerts.group_by:
        if names is not None and normalize_name(name) not in map(normalize_name, names):
            raise InvalidInputError(
                "unknown_column",
                f"alerts.group_by has {format_values([name])}, which the monitor does not store. "
                "Add it to `segments`.",
            )


def get_group_id(group: GroupKey) -> Hashable:
    """Return a dictionary key. The type distinguishes True from 1."""
    if isinstance(group, dict):
        return tuple(map(get_group_id, group.values()))
    return (bool, group) if isinstance(group, bool) else group


@np.errstate(all="ignore")
def find_alerts(
    definition: MonitorDefinition,
    points: list[PeriodStatistics],
    frequency: Frequency,
    time_zone: ZoneInfo,
    is_grouped: bool,
) -> AlertReport:
    """`points` are chronological, and include those of the reference."""
    points, series = _build_series([point for point in points if point.loss_mean is not None])
    if not points:
        return AlertReport()
    settings = definition.alerts
    detector = AlertDetector(series, SCHEDULES[frequency], settings.min_increase)
    warnings = []
    if seconds := resolve_reference_range(definition):
        start_day, end_day = (time / SECONDS_PER_DAY for time in seconds)
        detections = detector.compare_with_range(start_day, end_day)
        is_untested = (series.start_days >= end_day) & ~detections.has_reference
        if untested_count := int(is_untested.sum()):
            detail = (
                f"{format_count(untested_count, 'point')} cannot raise an alert: no labelled "
                f"{frequency} of the same rows starts in the range of alerts.reference. Choose "
                "another range, or remove the reference."
            )
            warnings.append(Note(code="empty_reference", detail=detail))
    else:
        value = settings.reference.value if settings.reference else None
        detections = detector.compare_automatically(value)
    if awaiting_count := int(detections.awaits_labels.sum()):
        detail = (
            f"The loss is significantly above the reference in the labelled rows of "
            f"{format_count(awaiting_count, 'point')}, but too many rows are pending for an alert."
        )
        warnings.append(Note(code="incomplete_labels", detail=detail))
    alerts = _describe_alerts(definition, points, detections, frequency, time_zone, is_grouped)
    return AlertReport(alerts, warnings)


def _build_series(points: list[PeriodStatistics]) -> tuple[list[PeriodStatistics], LossSeries]:
    """Return `points` in the order of the series."""
    codes_by_id: dict[Hashable, int] = {}
    codes = np.array(
        [codes_by_id.setdefault(get_group_id(point.group), len(codes_by_id)) for point in points],
        np.int64,
    )
    order = codes.argsort(kind="stable")
    points = [points[index] for index in order.tolist()]
    variances = np.array([point.loss_variance for point in points], np.float64)
    means = np.array([point.loss_mean for point in points], np.float64)
    return points, LossSeries(
        group_codes=codes[order],
        start_days=np.array([point.start for point in points]) / MICROSECONDS_PER_DAY,
        row_counts=np.array([point.row_count for point in points], np.float64),
        pending_counts=np.array([point.pending_count for point in points], np.float64),
        effective_row_counts=np.array([point.effective_row_count for point in points]),
        means=means.clip(-_MAX_LOSS, _MAX_LOSS),
        variances=np.fmin(variances, _MAX_LOSS**2),
    )


def _describe_alerts(
    definition: MonitorDefinition,
    points: list[PeriodStatistics],
    detections: Detections,
    frequency: Frequency,
    time_zone: ZoneInfo,
    is_grouped: bool,
) -> list[Alert]:
    @cache
    def convert_time(microseconds: int) -> datetime:
        return datetime.fromtimestamp(microseconds // MICROSECONDS_PER_SECOND, time_zone)

    @cache
    def format_time(microseconds: int) -> str:
        return format_bucket(convert_time(microseconds), frequency)

    reference = definition.alerts.reference
    has_periods = reference is None or reference.value is None
    indices = sorted(detections.alert_indices.tolist(), key=lambda index: points[index].start)
    alerts = []
    for index in indices:
        point, period_count = points[index], int(detections.window_lengths[index])
        first = points[detections.reference_first_indices[index]]
        last = points[detections.reference_last_indices[index]]
        expected = float(detections.reference_means[index])
        assert point.loss_mean is not None

        subject = f"The {definition.loss}" + (_describe_group(point.group) if is_grouped else "")
        detail = f"{subject} was {point.loss_mean:.4g} {_PREPOSITIONS[frequency]} "
        detail += format_time(point.start)
        if period_count > 1:
            window_mean = detections.window_means[index]
            detail += (
                f" and {window_mean:.4g} over the last {period_count} {frequency}s with labels"
            )
        detail += f", significantly above the reference of {expected:.4g}"
        if has_periods:
            detail += f" ({format_time(first.start)} to {format_time(last.start)})"
        alert: Alert = {
            "time": convert_time(point.start),
            "frequency": frequency,
            "n": point.row_count,
            "value": point.loss_mean,
            "reference_value": expected,
            "reference_start": convert_time(first.start) if has_periods else None,
            "reference_end": convert_time(last.end) if has_periods else None,
            "period_count": period_count,
            "p_value": compute_p_value(detections.z_scores[index]),
            "active": bool(detections.is_active[index]),
            "detail": detail + ".",
        }
        if is_grouped:
            alert["group"] = point.group
        alerts.append(alert)
    return alerts


def _describe_group(group: GroupKey) -> str:
    values = group.values() if isinstance(group, dict) else [group]
    return " of " + format_values("(missing)" if value is None else value for value in values)
