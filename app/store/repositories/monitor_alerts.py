"""A cache of each monitor's alert status, which is valid for one revision of the monitor."""

from dataclasses import dataclass

from sqlalchemy import select, update

from app.monitoring.alerts.status import AlertStatus
from app.store.database import Database
from app.store.tables import monitors

_IS_STALE = monitors.c.alert_revision.is_distinct_from(monitors.c.revision).label("is_stale")


@dataclass(frozen=True)
class AlertCount:
    monitor_name: str
    active_alert_count: int
    is_stale: bool


class AlertRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find_current_statuses(self, monitor_ids: list[str]) -> dict[str, AlertStatus]:
        """Return the statuses by monitor id, without those that a later write has invalidated."""
        query = select(monitors.c.id, monitors.c.alert_status).where(
            monitors.c.id.in_(monitor_ids), monitors.c.alert_revision == monitors.c.revision
        )
        rows = self._database.fetch_rows(query)
        return {row.id: AlertStatus.model_validate_json(row.alert_status) for row in rows}

    def save_status(self, monitor_id: str, revision: int, status: AlertStatus) -> None:
        """Store `status`, unless that of the same or a later revision is stored."""
        stored_revision = monitors.c.alert_revision
        statement = (
            update(monitors)
            .filter_by(id=monitor_id)
            .where(stored_revision.is_(None) | (stored_revision < revision))
            .values(
                alert_revision=revision,
                alert_status=status.model_dump_json(),
                active_alert_count=status.active_alert_count,
            )
        )
        with self._database.begin_write() as connection:
            connection.execute(statement)

    def list_alert_counts(self) -> list[AlertCount]:
        """Return the last stored count of every monitor. The highest counts are first."""
        name, count = monitors.c.name, monitors.c.active_alert_count
        query = select(name, count, _IS_STALE).where(name.is_not(None)).order_by(count.desc(), name)
        return [AlertCount(*row) for row in self._database.fetch_rows(query)]
