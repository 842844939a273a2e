"""Defines monitors, stores their predictions and labels, and computes their history."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from app.exceptions import (
    ConflictError,
    InvalidInputError,
    LimitExceededError,
    NotFoundError,
    OverloadedError,
    ServiceUnavailableError,
    TalwegError,
)
from app.monitoring import columns
from app.monitoring.alerts.report import check_alert_settings
from app.monitoring.blocks import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    SEGMENT_PREFIX,
    BlockReader,
    decode_rows,
)
from app.monitoring.columns import LabelColumns, PredictionColumns
from app.monitoring.definition import MAX_SEGMENT_COUNT, MonitorDefinition
from app.monitoring.history import HistoryQuery, compute_points, resolve_query
from app.monitoring.merge import MergeCounts, create_batch, delete_expired_blocks, merge_batch
from app.monitoring.points import PeriodStatistics
from app.monitoring.reports import IngestReport, build_ingest_report
from app.monitoring.rows import (
    Predictions,
    check_definition,
    check_values,
    convert_labels,
    convert_predictions,
)
from app.request_context import reserve_memory
from app.services.losses import get_loss
from app.services.periodic import start_periodic_thread
from app.services.table_sources import JsonRows, TableFile, TableSource
from app.store.records import Page
from app.store.repositories.monitor_writer import MonitorWriter
from app.store.repositories.monitors import MonitorRecord, MonitorRepository, RowCounts
from app.tables.date_buckets import load_time_zone
from app.tables.formats import normalize_name
from app.tables.table import Table, get_table_bytes

__all__ = ["MonitorRecord", "MonitorService", "RowCounts"]

_MAINTENANCE_INTERVAL_SECONDS = 600
_PAGE_SIZE = 1000
# A write that changes this many blocks also updates the cached points of the default history.
_MIN_PRECOMPUTED_BLOCK_COUNT = 8
# The table, its rows as text and numbers, and the copies that validation and merging make.
_PEAK_TABLE_FACTOR = 5
_PEAK_BYTES_PER_ROW = 100


class MonitorService:
    """All methods block."""

    def __init__(
        self, monitors: MonitorRepository, get_time: Callable[[], float] = time.time
    ) -> None:
        self._monitors = monitors
        self._get_time = get_time
        self._stop_event = threading.Event()

    def put_monitor(self, name: str, definition: MonitorDefinition) -> tuple[MonitorRecord, bool]:
        """Create the monitor or replace its definition. Return it, and whether it is new."""
        definition = normalize_definition(definition)
        check_definition(definition)
        check_alert_settings(definition)
        monitor, is_created = self._monitors.add_monitor(name, definition)
        if monitor.definition.model_dump() == definition.model_dump():
            return monitor, is_created
        with self._monitors.open_writer(monitor) as (current, writer):
            self._apply_retention(writer, definition)
            _check_stored_rows(writer, current.definition, definition)
            self._monitors.replace_definition(writer, definition)
        return self.get_monitor(name), False

    def get_monitor(self, name: str) -> MonitorRecord:
        return self._monitors.get_monitor(name)

    def list_monitors(self, cursor: str | None, limit: int) -> Page[MonitorRecord]:
        return self._monitors.list_monitors(cursor, limit)

    def count_rows(self, monitors: list[MonitorRecord]) -> dict[str, RowCounts]:
        """Return the counts by monitor id."""
        return self._monitors.count_rows([monitor.id for monitor in monitors])

    def delete_monitor(self, name: str) -> None:
        self._monitors.delete_monitor(name)
        with suppress(ServiceUnavailableError):  # `run_maintenance` deletes the remaining rows.
            self._monitors.purge_deleted_monitors()

    def ingest_predictions(
        self, monitor: MonitorRecord, source: TableSource, names: PredictionColumns
    ) -> IngestReport:
        table = _read_source(source, monitor.definition, names)
        date_order = source.read_options.date_order if isinstance(source, TableFile) else None
        predictions = columns.select_predictions(table, monitor.definition, names, date_order)
        report = self.store_predictions(monitor, predictions)
        report.warnings[:0] = table.warnings
        return report

    def ingest_labels(
        self, monitor: MonitorRecord, source: TableSource, names: LabelColumns
    ) -> IngestReport:
        table = _read_source(source, monitor.definition, names)
        labels = columns.select_labels(table, monitor.definition, names)
        now = round(self._get_time() * MICROSECONDS_PER_SECOND)
        rows = convert_labels(monitor.definition, labels, now)
        report = self._store_rows(monitor, rows, len(table))
        report.warnings[:0] = table.warnings
        return report

    def store_predictions(self, monitor: MonitorRecord, predictions: Predictions) -> IngestReport:
        """Validate `predictions`, and store all of them or none."""
        rows = convert_predictions(monitor.definition, predictions)
        return self._store_rows(monitor, rows, len(rows))

    def compute_history(
        self, monitor: MonitorRecord, query: HistoryQuery
    ) -> list[PeriodStatistics]:
        """Return the points of the periods that have rows, ordered by time and group."""
        with self._monitors.open_snapshot(monitor) as snapshot:
            monitor = snapshot.monitor
            view = resolve_query(monitor.definition, monitor.segment_columns, query)
            cache = snapshot.read_cached_periods(view.cache_key, view.start, view.end)
            points, new_entries = compute_points(snapshot, view, cache)
        with suppress(ServiceUnavailableError):  # A full disk must not prevent reading.
            self._monitors.save_cached_periods(
                monitor.id, view.cache_key, new_entries, is_new_view=not cache
            )
        return points

    def start_maintenance(self) -> None:
        start_periodic_thread(self.run_maintenance, _MAINTENANCE_INTERVAL_SECONDS, self._stop_event)

    def stop_maintenance(self) -> None:
        self._stop_event.set()

    def run_maintenance(self) -> None:
        """Delete expired rows, and the remaining rows of deleted monitors."""
        self._monitors.purge_deleted_monitors()
        cursor = None
        while True:
            page = self.list_monitors(cursor, _PAGE_SIZE)
            for monitor in page.items:
                if monitor.definition.retention_days is None:
                    continue
                with (
                    suppress(NotFoundError, OverloadedError),
                    self._monitors.open_writer(monitor) as (current, writer),
                ):
                    self._apply_retention(writer, current.definition)
                    writer.commit_changes()
            if (cursor := page.next_cursor) is None:
                return

    def _store_rows(
        self, monitor: MonitorRecord, rows: pl.DataFrame, row_count: int
    ) -> IngestReport:
        if rows.is_empty():
            return build_ingest_report(row_count, 0, 0, MergeCounts())
        batch = create_batch(rows)
        # Nothing waits for admission under the lease, because admitted requests wait for the lease.
        with self._monitors.open_writer(monitor) as (current, writer):
            if current.definition.dump_scoring_fields() != monitor.definition.dump_scoring_fields():
                raise ConflictError(
                    "monitor_changed",
                    f"The definition of the monitor '{monitor.name}' changed during this request. "
                    "Nothing was stored. Send the rows again.",
                )
            renamed_rows, segment_columns = _match_segment_columns(
                batch.rows, current.segment_columns
            )
            first_day = self._apply_retention(writer, current.definition)
            counts = merge_batch(writer, replace(batch, rows=renamed_rows), first_day)
            writer.commit_changes(segment_columns=segment_columns)
        if len(writer.changed_numbers) >= _MIN_PRECOMPUTED_BLOCK_COUNT:
            with suppress(TalwegError):  # The rows are stored.
                self.compute_history(monitor, HistoryQuery())
        return build_ingest_report(row_count, len(rows), len(batch.rows), counts)

    def _apply_retention(self, writer: MonitorWriter, definition: MonitorDefinition) -> int:
        """Delete the expired blocks, and return the first UTC day that is retained."""
        if definition.retention_days is None:
            return int(np.iinfo(np.int64).min)
        today = int(self._get_time() * MICROSECONDS_PER_SECOND // MICROSECONDS_PER_DAY)
        first_day = today - definition.retention_days
        delete_expired_blocks(writer, first_day)
        if writer.changed_numbers:
            writer.delete_points(before=first_day * MICROSECONDS_PER_DAY)
        return first_day


def normalize_definition(definition: MonitorDefinition) -> MonitorDefinition:
    """Return `definition` with the canonical names of its loss and its time zone."""
    try:
        loss = get_loss(definition.loss)
    except NotFoundError as error:
        raise InvalidInputError(error.code, error.detail) from None
    names = {"loss": loss.name, "time_zone": load_time_zone(definition.time_zone).key}
    return MonitorDefinition.model_validate(definition.model_dump() | names)


def _check_stored_rows(
    reader: BlockReader, previous: MonitorDefinition, definition: MonitorDefinition
) -> None:
    """Raise ConflictError unless the stored rows are valid for `definition` too."""
    if not reader.blocks or previous.dump_scoring_fields() == definition.dump_scoring_fields():
        return
    try:
        for name in ("classes", "class_indices", "has_hard_labels"):
            if getattr(previous, name) != getattr(definition, name):
                detail = "`classes`, `ignore_class` and the meaning of y_pred cannot change."
                raise InvalidInputError("invalid_classes", detail)
        for block in reader.blocks.values():
            rows = decode_rows(reader.read_payload(block.payload_id), ("y_true", "y_pred"))
            y_pred = None if block.is_unmatched else rows["y_pred"].to_numpy()
            check_values(definition, rows["y_true"].to_numpy(), y_pred)
    except InvalidInputError as error:
        raise ConflictError(
            "incompatible_monitor",
            f"The stored rows do not fit the new definition: {error.detail} Use another name, or "
            "delete the monitor first.",
        ) from None


def _read_source(source: TableSource, definition: MonitorDefinition, names: LabelColumns) -> Table:
    reference_format = columns.build_reference_format(definition, names)
    match source:
        case TableFile():
            table = source.read_table(reference_format)
        case JsonRows():
            table = source.consume_table(reference_format)
        case _:
            raise InvalidInputError(
                "invalid_source", 'A monitor takes {"rows": [{"id": ...}]} or a file.'
            )
    bytes_per_row = _PEAK_BYTES_PER_ROW + 24 * (definition.output_count + len(table.columns))
    reserve_memory(_PEAK_TABLE_FACTOR * get_table_bytes(table) + bytes_per_row * len(table))
    return table


def _match_segment_columns(
    rows: pl.DataFrame, stored_names: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """Give each segment column its stored spelling. Return the rows and all segment names."""
    names_by_key = {normalize_name(name): name for name in stored_names}
    new_names = {}
    for column_name in rows.columns:
        if column_name.startswith(SEGMENT_PREFIX):
            name = column_name.removeprefix(SEGMENT_PREFIX)
            new_name = SEGMENT_PREFIX + names_by_key.setdefault(normalize_name(name), name)
            new_names[column_name] = new_name
    if len(set(new_names.values())) < len(new_names):
        raise InvalidInputError(
            "duplicate_column",
            "Two segment columns have names that differ only in case or spacing. Rename one.",
        )
    if len(names_by_key) > MAX_SEGMENT_COUNT:
        raise LimitExceededError(
            "too_many_columns",
            f"The monitor would have {len(names_by_key):,} segment columns, and the limit is "
            f"{MAX_SEGMENT_COUNT}. List the columns to store in its `segments`.",
        )
    return rows.rename(new_names), list(names_by_key.values())
