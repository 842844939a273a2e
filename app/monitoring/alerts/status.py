"""The stored summary of a monitor's active alerts."""

from typing import Self

from app.monitoring.alerts.report import Alert, AlertReport
from app.schemas import Note, Schema

_MAX_LISTED_ALERT_COUNT = 20


class AlertStatus(Schema):
    alerting: bool = False
    """Whether an alert is active, overall or in a segment of `alerts.group_by`."""
    active_alert_count: int = 0
    active_alerts: list[Alert] = []
    """At most 20: the overall alert, and then the most significant segments."""
    warnings: list[Note] = []
    """What prevents alerts, or the feed, from working."""

    @classmethod
    def from_reports(cls, reports: list[AlertReport]) -> Self:
        alerts = [alert for report in reports for alert in report.alerts if alert["active"]]
        alerts.sort(key=lambda alert: ("group" in alert, alert["p_value"]))
        warnings = {note.code: note for report in reversed(reports) for note in report.warnings}
        return cls(
            alerting=bool(alerts),
            active_alert_count=len(alerts),
            active_alerts=alerts[:_MAX_LISTED_ALERT_COUNT],
            warnings=list(warnings.values()),
        )
