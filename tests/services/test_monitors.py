"""The storage of monitors, on SQLite and PostgreSQL."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from sqlalchemy import func, select, update

from app.config import Settings
from app.exceptions import NotFoundError, ServiceUnavailableError
from app.monitoring import id_index, merge
from app.monitoring.blocks import MICROSECONDS_PER_DAY
from app.monitoring.columns import LabelColumns
from app.monitoring.definition import MonitorDefinition
from app.monitoring.history import HistoryQuery
from app.monitoring.rows import Predictions
from app.services.monitors import MonitorService
from app.services.table_sources import JsonRows
from app.store import Store, tables
from benchmarks.harness.servers import Postgres
from tests.support.monitors import create_predictions, write_until_killed

MONITOR_TABLES = [table for name, table in tables.metadata.tables.items() if "monitor" in name]


@pytest.fixture(scope="module")
def postgres_url(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as postgres:
        yield postgres.url


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    return Settings(data_dir=tmp_path, database_url=url)


@pytest.fixture
def store(settings):
    with closing(Store(settings)) as store:
        yield store


@pytest.fixture
def service(store):
    return MonitorService(store.monitors)


@pytest.fixture
def monitor(service):
    yield service.put_monitor("demand", MonitorDefinition(loss="mae"))[0]
    service.delete_monitor("demand")


def list_points(service, monitor):
    return [
        (point.start // MICROSECONDS_PER_DAY, point.row_count, point.loss_mean)
        for point in service.compute_history(monitor, HistoryQuery())
    ]


def count_rows(store, table):
    return store.database.fetch_first_row(select(func.count()).select_from(table))[0]


def expire_leases(store):
    with store.database.begin_write() as connection:
        connection.execute(update(tables.monitors).values(lease_until=0))


@pytest.mark.slow
@pytest.mark.parametrize("has_collisions", [False, True])
def test_random_writes_match_dictionary(service, monitor, store, monkeypatch, has_collisions):
    monkeypatch.setattr(merge, "_MAX_BLOCK_ROWS", 16)
    monkeypatch.setattr(id_index, "_MIN_PAGE_LIMIT", 2)
    monkeypatch.setattr(id_index, "_PAGE_LIMIT_RANGE", 2)
    monkeypatch.setattr(id_index, "_ENTRIES_PER_READ", 20)
    if has_collisions:
        monkeypatch.setattr(merge, "hash_ids", lambda ids: id_index.hash_ids(ids.str.tail(1)))
    rng, expected = np.random.default_rng(0), {}
    for _ in range(6):
        ids, days, errors = rng.integers([80, 3, 100], size=(30, 3)).T
        report = service.store_predictions(monitor, create_predictions(ids, days, errors))
        assert report.replaced == len(expected.keys() & set(ids))
        expected |= zip(ids, zip(days, errors, strict=True), strict=True)
    days, errors = np.array(list(expected.values())).T
    assert list_points(service, monitor) == [
        (day, (days == day).sum(), pytest.approx(errors[days == day].mean())) for day in range(3)
    ]
    assert count_rows(store, tables.monitor_payloads) == count_rows(store, tables.monitor_blocks)


def test_id_hash_is_stable():
    """Stored indexes depend on it. 0xaf63dc4c8601ec8c is the published FNV-1a of `a`."""
    expected = (0xAF63DC4C8601EC8C ^ 0xAF63DC4C) * 0x9E3779B97F4A7C15 % 2**64
    assert id_index.hash_ids(pl.Series(["é", "a"]))[1] == expected


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_statistics_of_weighted_row_losses(service, monitor):
    errors, weights = np.array([1.0, 2, 7]), np.array([1.0, 3, 0.5])
    predictions = create_predictions([1, 2, 3], 0, errors)
    service.store_predictions(monitor, Predictions(**vars(predictions) | {"weights": weights}))
    [point] = service.compute_history(monitor, HistoryQuery())
    assert point.loss_variance == pytest.approx(np.cov(errors, aweights=weights, ddof=0))
    assert point.effective_row_count == pytest.approx(4.5**2 / 10.25)


@pytest.mark.integration
def test_killed_write_stores_nothing_and_retry_stores_once(service, monitor, store, settings):
    service.store_predictions(monitor, create_predictions([1, 2], [0, 1], 1))
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=write_until_killed, args=(settings, "monitor_blocks"))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert count_rows(store, tables.monitor_payloads) == 4  # Two are of the aborted write.
    assert list_points(service, monitor) == [(0, 1, 1), (1, 1, 1)]

    expire_leases(store)
    assert service.store_predictions(monitor, create_predictions([1, 2], [5, 6], 9)).replaced == 2
    assert list_points(service, monitor) == [(5, 1, 9), (6, 1, 9)]
    assert count_rows(store, tables.monitor_payloads) == 2


@pytest.mark.slow
def test_concurrent_writers_lose_and_double_nothing(service, monitor, settings):
    def write_rows(writer_index):
        with closing(Store(settings)) as own_store:
            own_service = MonitorService(own_store.monitors)
            for step in range(4):
                ids = [-2, -1, 10 * writer_index + step]
                own_service.store_predictions(monitor, create_predictions(ids, [step, step, 9], 1))
                # A reader sees the two shared rows once, and on one day.
                assert [point[1] for point in list_points(own_service, monitor)[:-1]] == [2]

    with ThreadPoolExecutor(3) as executor:
        list(executor.map(write_rows, range(3)))
    assert list_points(service, monitor) == [(3, 2, 1), (9, 12, 1)]


def test_writer_that_lost_its_lease_cannot_commit(service, monitor, store):
    service.store_predictions(monitor, create_predictions([1], 0, 1))
    with store.monitors.open_writer(monitor) as (_, stalled_writer):
        stalled_writer.delete_block(0)
        expire_leases(store)
        service.store_predictions(monitor, create_predictions([2], 0, 3))
        with pytest.raises(ServiceUnavailableError):
            stalled_writer.commit_changes()
    assert list_points(service, monitor) == [(0, 2, 2)]


def test_snapshot_can_read_blocks_that_are_replaced(service, monitor, store):
    service.store_predictions(monitor, create_predictions([1], 0, 1))
    with store.monitors.open_snapshot(monitor) as snapshot:
        service.store_predictions(monitor, create_predictions([1], 0, 2))
        assert snapshot.read_payload(snapshot.blocks[0].payload_id)


def test_retention_deletes_whole_days_and_reports_expired_rows(store, monitor):
    today = 100
    service = MonitorService(store.monitors, get_time=lambda: 86400 * today + 5)
    service.store_predictions(monitor, create_predictions([1, 2, 3], [0, 90, 91], 1))
    service.ingest_labels(monitor, JsonRows([{"id": "early", "y_true": 1}]), LabelColumns())
    service.run_maintenance()
    assert len(list_points(service, monitor)) == 3

    monitor, _ = service.put_monitor("demand", MonitorDefinition(loss="mae", retention_days=10))
    report = service.store_predictions(monitor, create_predictions([4, 5], [89, 90], 1))
    assert (report.stored, report.skipped, report.warnings[0].code) == (1, 1, "expired_rows")
    assert list_points(service, monitor) == [(90, 2, 1), (91, 1, 1)]
    today = 101
    service.run_maintenance()
    assert list_points(service, monitor) == [(91, 1, 1)]
    assert service.count_rows([monitor])[monitor.id].unmatched_count == 1
    today = 111
    service.run_maintenance()
    assert count_rows(store, tables.monitor_payloads) == 0


def test_interrupted_deletion_is_finished_by_maintenance(service, store):
    monitor, _ = service.put_monitor("demand", MonitorDefinition(loss="mae"))
    service.store_predictions(monitor, create_predictions(range(20), range(20), 1))
    assert count_rows(store, tables.monitor_points) == 20  # A large write precomputes them.
    store.monitors.delete_monitor("demand")
    with pytest.raises(NotFoundError):
        service.store_predictions(monitor, create_predictions([1], 0, 1))
    service.run_maintenance()
    assert not any(count_rows(store, table) for table in MONITOR_TABLES)
