"""Finds the alerts of a history, and maintains each monitor's alert status."""

import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime

from app.config import get_settings
from app.exceptions import (
    InvalidInputError,
    LimitExceededError,
    NotFoundError,
    ServiceUnavailableError,
)
from app.monitoring.alerts.report import (
    AlertReport,
    find_alerts,
    get_group_id,
    resolve_reference_range,
)
from app.monitoring.alerts.series import SCHEDULES
from app.monitoring.alerts.status import AlertStatus
from app.monitoring.blocks import MICROSECONDS_PER_SECOND
from app.monitoring.history import HistoryQuery
from app.monitoring.points import PeriodStatistics
from app.schemas import Note
from app.services.monitors import MonitorRecord, MonitorService
from app.store.repositories.monitor_alerts import AlertCount, AlertRepository
from app.tables.date_buckets import find_bucket_start, load_time_zone
from app.tables.formats import SECONDS_PER_DAY

__all__ = ["AlertCount", "AlertService"]

logger = logging.getLogger(__name__)

_MAX_CONTEXT_PERIOD_COUNT = 2000
_MAX_SCRAPE_DELAY_SECONDS = 0.5


class AlertService:
    """All methods block."""

    def __init__(self, monitors: MonitorService, alerts: AlertRepository) -> None:
        self._monitors = monitors
        self._alerts = alerts
        self._refresh_thread: threading.Thread | None = None
        self._refresh_lock = threading.Lock()

    def find_history_alerts(
        self, monitor: MonitorRecord, query: HistoryQuery, points: list[PeriodStatistics]
    ) -> AlertReport:
        """Return the alerts of `points`. The reference may be outside the bounds of `query`."""
        if query.start is None and query.end is None:
            return self._find_alerts(monitor, query, points)
        if not any(point.row_count for point in points):
            return AlertReport()
        try:
            report = self._find_alerts(monitor, query, self._load_context(monitor, query, points))
        except LimitExceededError as error:
            return _report_failure(error.detail)
        keys = {(p.start // MICROSECONDS_PER_SECOND, get_group_id(p.group)) for p in points}
        alerts = [
            alert
            for alert in report.alerts
            if (alert["time"].timestamp(), get_group_id(alert.get("group"))) in keys
        ]
        return AlertReport(alerts, report.warnings)

    def get_statuses(self, monitors: list[MonitorRecord]) -> dict[str, AlertStatus]:
        """Return the statuses by monitor id. Only those of changed monitors are computed."""
        statuses = self._alerts.find_current_statuses([monitor.id for monitor in monitors])
        for monitor in monitors:
            if monitor.id not in statuses:
                statuses[monitor.id] = self._refresh_status(monitor)
        return statuses

    def list_alert_counts(self) -> list[AlertCount]:
        """Return the stored counts, after a bounded wait for the refresh of the stale ones."""
        counts = self._alerts.list_alert_counts()
        stale_names = [count.monitor_name for count in counts if count.is_stale]
        if not stale_names:
            return counts
        with self._refresh_lock:
            thread = self._refresh_thread
            if thread is None or not thread.is_alive():
                thread = threading.Thread(
                    target=self._refresh_statuses, args=[stale_names], daemon=True
                )
                thread.start()
                self._refresh_thread = thread
        thread.join(_MAX_SCRAPE_DELAY_SECONDS)
        return self._alerts.list_alert_counts()

    def _refresh_statuses(self, monitor_names: list[str]) -> None:
        for name in monitor_names:
            try:
                self.get_statuses([self._monitors.get_monitor(name)])
            except NotFoundError, ServiceUnavailableError:
                pass  # The next scrape is the retry.
            except Exception:
                logger.exception("alert refresh failed", extra={"monitor": name})

    def _refresh_status(self, monitor: MonitorRecord) -> AlertStatus:
        settings = monitor.definition.alerts
        reports = []
        for group_by in [[], settings.group_by] if settings.group_by else [[]]:
            query = HistoryQuery(frequency=settings.frequency, group_by=group_by)
            try:
                points = self._monitors.compute_history(monitor, query)
            except NotFoundError:  # It was deleted after it was listed.
                return AlertStatus()
            except (InvalidInputError, LimitExceededError) as error:
                reports.append(_report_failure(error.detail))
                continue
            if not points:
                break
            reports.append(self._find_alerts(monitor, query, points))
        status = AlertStatus.from_reports(reports)
        with suppress(ServiceUnavailableError):  # A full disk must not prevent reading.
            self._alerts.save_status(monitor.id, monitor.revision, status)
        return status

    def _find_alerts(
        self, monitor: MonitorRecord, query: HistoryQuery, points: list[PeriodStatistics]
    ) -> AlertReport:
        definition = monitor.definition
        time_zone = load_time_zone(query.time_zone or definition.time_zone)
        return find_alerts(definition, points, query.frequency, time_zone, any(query.group_by))

    def _load_context(
        self, monitor: MonitorRecord, query: HistoryQuery, points: list[PeriodStatistics]
    ) -> list[PeriodStatistics]:
        """Return the whole history, or if that is long, the reference and the periods in use."""
        counts = self._monitors.count_rows([monitor])[monitor.id]
        if counts.first_time is None or counts.last_time is None:
            return []
        schedule = SCHEDULES[query.frequency]
        period_seconds = schedule.period_days * SECONDS_PER_DAY
        first_time = counts.first_time / MICROSECONDS_PER_SECOND
        last_time = counts.last_time / MICROSECONDS_PER_SECOND
        period_count = (last_time - first_time) / period_seconds + 1
        point_count = period_count * len(points) / len({point.start for point in points})
        unbounded = query.model_copy(update={"start": None, "end": None})
        if period_count <= _MAX_CONTEXT_PERIOD_COUNT and point_count <= get_settings().max_groups:
            return self._monitors.compute_history(monitor, unbounded)

        time_zone = load_time_zone(query.time_zone or monitor.definition.time_zone)

        def load_range(start: float, end: float) -> list[PeriodStatistics]:
            """Widen the range to whole periods."""
            start, end = max(start, first_time), min(end, last_time) + 1.1 * period_seconds
            if start >= end:
                return []
            bounds: dict[str, datetime] = {
                name: find_bucket_start(seconds, query.frequency, time_zone).astimezone(UTC)
                for name, seconds in (("start", start), ("end", max(end, start + period_seconds)))
            }
            return self._monitors.compute_history(monitor, query.model_copy(update=bounds))

        reference_seconds = schedule.reference_days * SECONDS_PER_DAY
        reference_range = resolve_reference_range(monitor.definition)
        earlier = load_range(*reference_range or (first_time, first_time + reference_seconds))
        start, end = (point.start / MICROSECONDS_PER_SECOND for point in (points[0], points[-1]))
        later = load_range(start - reference_seconds, end + reference_seconds)
        later_starts = {point.start for point in later}
        earlier = [point for point in earlier if point.start not in later_starts]
        return sorted(earlier + later, key=lambda point: point.start)


def _report_failure(cause: str) -> AlertReport:
    return AlertReport([], [Note(code="alerts_unavailable", detail=f"Cannot find alerts. {cause}")])
