"""Monitors: their definitions, consistent reads of their blocks, and their cached points."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from app.exceptions import OverloadedError
from app.monitoring.blocks import Block, CachedPeriod
from app.monitoring.definition import MonitorDefinition
from app.request_context import raise_if_cancelled
from app.store.database import Database, SqlRow
from app.store.ids import generate_id
from app.store.records import Page, convert_timestamp
from app.store.repositories.monitor_writer import (
    MAX_TRANSACTION_BYTES,
    SELECT_BLOCKS,
    SELECT_PAYLOAD,
    MonitorWriter,
)
from app.store.repositories.references import create_not_found_error
from app.store.tables import NOW, monitor_blocks, monitor_points, monitors

_LEASE_POLL_SECONDS = 0.01
_MAX_CACHED_VIEW_COUNT = 16
_MAX_PERIODS_PER_TRANSACTION = 2000

_SELECT_FED = select(monitors).filter_by(feed_alias=bindparam("alias")).order_by(monitors.c.id)


@dataclass(frozen=True)
class MonitorRecord:
    id: str
    """Differs between a deleted monitor and a later one of the same name."""
    name: str
    definition: MonitorDefinition
    segment_columns: list[str]
    """The segment columns that predictions have had."""
    created_at: datetime
    updated_at: datetime
    revision: int
    """Increases with each change of the definition or the rows."""


@dataclass(frozen=True)
class RowCounts:
    labelled_count: int = 0
    pending_count: int = 0
    unmatched_count: int = 0
    first_time: int | None = None
    """Of the predictions, in microseconds since 1970 UTC."""
    last_time: int | None = None


class MonitorSnapshot:
    """A monitor as of one instant, whatever is written meanwhile. Implements `BlockReader`."""

    def __init__(self, connection: Connection, row: SqlRow) -> None:
        self._connection = connection
        self.monitor = _build_record(row)
        block_rows = connection.execute(SELECT_BLOCKS, {"monitor_id": row.id})
        self.blocks = {block.number: Block(*block) for block in block_rows}

    def read_payload(self, payload_id: str) -> bytes:
        return bytes(self._connection.execute(SELECT_PAYLOAD, {"id": payload_id}).scalar_one())

    def read_cached_periods(self, view: str, start: int, end: int) -> dict[int, CachedPeriod]:
        points = monitor_points.c
        query = (
            select(points.start, points.signature, points.points)
            .filter_by(monitor_id=self.monitor.id, view=view)
            .where(points.start >= start, points.start < end)
        )
        rows = self._connection.execute(query)
        return {row.start: CachedPeriod(row.signature, row.points) for row in rows}


class MonitorRepository:
    """A deleted monitor loses its name at once, and its rows in `purge_deleted_monitors`."""

    def __init__(self, database: Database, lease_seconds: float, timeout_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._timeout_seconds = timeout_seconds

    def add_monitor(self, name: str, definition: MonitorDefinition) -> tuple[MonitorRecord, bool]:
        """Return the monitor called `name`, and whether this call created it."""
        with self._database.begin_write() as connection:
            self._database.acquire_advisory_lock(connection)
            if row := connection.execute(select(monitors).filter_by(name=name)).first():
                return _build_record(row), False
            statement = insert(monitors).values(
                id=generate_id("monitor"),
                name=name,
                segment_columns=[],
                **_dump_definition(definition),
            )
            return _build_record(connection.execute(statement.returning(monitors)).one()), True

    def replace_definition(self, writer: MonitorWriter, definition: MonitorDefinition) -> None:
        writer.commit_changes(**_dump_definition(definition), updated_at=NOW)

    def get_monitor(self, name: str) -> MonitorRecord:
        row = self._database.fetch_first_row(select(monitors).filter_by(name=name))
        if row is None:
            raise create_not_found_error("monitor", name)
        return _build_record(row)

    def list_monitors(self, cursor: str | None, limit: int) -> Page[MonitorRecord]:
        query = select(monitors).where(monitors.c.name.is_not(None))
        page = self._database.fetch_page(query, cursor, limit)
        return Page([_build_record(row) for row in page.items], page.next_cursor)

    def list_fed_monitors(self, alias: str) -> list[MonitorRecord]:
        return list(map(_build_record, self._database.fetch_rows(_SELECT_FED, alias=alias)))

    def count_rows(self, monitor_ids: list[str]) -> dict[str, RowCounts]:
        blocks = monitor_blocks.c
        is_matched = ~blocks.is_unmatched
        query = (
            select(
                blocks.monitor_id,
                func.sum(blocks.labelled_count).filter(is_matched),
                func.sum(blocks.row_count - blocks.labelled_count),
                func.sum(blocks.row_count).filter(blocks.is_unmatched),
                func.min(blocks.first_time).filter(is_matched),
                func.max(blocks.last_time).filter(is_matched),
            )
            .where(blocks.monitor_id.in_(monitor_ids))
            .group_by(blocks.monitor_id)
        )
        return dict.fromkeys(monitor_ids, RowCounts()) | {
            monitor_id: RowCounts(labelled or 0, pending, unmatched or 0, first, last)
            for monitor_id, labelled, pending, unmatched, first, last in self._database.fetch_rows(
                query
            )
        }

    def delete_monitor(self, name: str) -> None:
        """Remove the name, and revoke the lease of a write in progress."""
        statement = (
            update(monitors)
            .filter_by(name=name)
            .values(name=None, feed_alias=None, lease_token=None, lease_until=0)
        )
        with self._database.begin_write() as connection:
            if connection.execute(statement).rowcount == 0:
                raise create_not_found_error("monitor", name)

    def purge_deleted_monitors(self) -> None:
        for (monitor_id,) in self._database.fetch_rows(select(monitors.c.id).filter_by(name=None)):
            if row := self._try_acquire_lease(monitor_id, name=None):
                MonitorWriter(self._database, row, self._lease_seconds).purge_monitor()

    @contextmanager
    def open_writer(self, monitor: MonitorRecord) -> Iterator[tuple[MonitorRecord, MonitorWriter]]:
        """Wait for the monitor's lease, and yield its current record and the writer.

        Changes are discarded unless the caller commits them.
        """
        deadline = time.monotonic() + self._timeout_seconds
        while (row := self._try_acquire_lease(monitor.id, monitor.name)) is None:
            self._wait_for_lease(monitor, deadline)
        writer = MonitorWriter(self._database, row, self._lease_seconds)
        try:
            yield _build_record(row), writer
        finally:
            writer.release_lease()

    @contextmanager
    def open_snapshot(self, monitor: MonitorRecord) -> Iterator[MonitorSnapshot]:
        with self._database.begin_snapshot() as connection:
            query = select(monitors).filter_by(id=monitor.id, name=monitor.name)
            if (row := connection.execute(query).first()) is None:
                raise create_not_found_error("monitor", monitor.name)
            yield MonitorSnapshot(connection, row)

    def save_cached_periods(
        self, monitor_id: str, view: str, periods: Mapping[int, CachedPeriod], is_new_view: bool
    ) -> None:
        """Insert or replace `periods`. A new view may evict the least recently updated one."""
        for rows in _split_periods(monitor_id, view, periods):
            with self._database.begin_write() as connection:
                lock = select(monitors.c.id).filter_by(id=monitor_id).with_for_update()
                if connection.scalar(lock) is None:
                    return
                points = monitor_points.c
                delete_points = delete(monitor_points).filter_by(monitor_id=monitor_id)
                starts = [row["start"] for row in rows]
                connection.execute(
                    delete_points.filter_by(view=view).where(points.start.in_(starts))
                )
                connection.execute(insert(monitor_points), rows)
                if is_new_view:
                    old_views = (
                        select(points.view)
                        .filter_by(monitor_id=monitor_id)
                        .group_by(points.view)
                        .order_by(func.max(points.created_at).desc())
                        .offset(_MAX_CACHED_VIEW_COUNT)
                    )
                    connection.execute(delete_points.where(points.view.in_(old_views)))
                    is_new_view = False

    def _try_acquire_lease(self, monitor_id: str, name: str | None) -> SqlRow | None:
        statement = (
            update(monitors)
            .filter_by(id=monitor_id, name=name)
            .where(monitors.c.lease_until < NOW)
            .values(lease_token=generate_id("write"), lease_until=NOW + self._lease_seconds)
            .returning(monitors)
        )
        with self._database.begin_write() as connection:
            return connection.execute(statement).first()

    def _wait_for_lease(self, monitor: MonitorRecord, deadline: float) -> None:
        """Poll with reads, which do not compete for SQLite's write lock."""
        query = select(monitors.c.lease_until < NOW).filter_by(id=monitor.id, name=monitor.name)
        while time.monotonic() < deadline:
            raise_if_cancelled()
            time.sleep(_LEASE_POLL_SECONDS)
            if (row := self._database.fetch_first_row(query)) is None:
                raise create_not_found_error("monitor", monitor.name)
            if row[0]:
                return
        raise OverloadedError(
            "monitor_busy",
            f"Other requests wrote to the monitor '{monitor.name}' for {self._timeout_seconds:g} "
            "seconds (TALWEG_MAX_QUEUED_REQUEST_SECONDS). Nothing was stored. Try again.",
        )


def _split_periods(
    monitor_id: str, view: str, periods: Mapping[int, CachedPeriod]
) -> Iterator[list[dict[str, Any]]]:
    """Yield the SQL rows of each transaction."""
    rows: list[dict[str, Any]] = []
    size_bytes = 0
    for start, period in periods.items():
        rows.append({"monitor_id": monitor_id, "view": view, "start": start, **period._asdict()})
        size_bytes += len(period.points)
        if size_bytes >= MAX_TRANSACTION_BYTES or len(rows) == _MAX_PERIODS_PER_TRANSACTION:
            yield rows
            rows, size_bytes = [], 0
    if rows:
        yield rows


def _dump_definition(definition: MonitorDefinition) -> dict[str, Any]:
    feed_alias = definition.feed.alias if definition.feed else None
    return {"definition": definition.model_dump(mode="json"), "feed_alias": feed_alias}


def _build_record(row: SqlRow) -> MonitorRecord:
    return MonitorRecord(
        row.id,
        row.name,
        MonitorDefinition.model_validate(row.definition),
        row.segment_columns,
        convert_timestamp(row.created_at),
        convert_timestamp(row.updated_at),
        row.revision,
    )
