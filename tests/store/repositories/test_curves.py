"""Queries on long curves return the results of a full scan, and read a bounded amount."""

from contextlib import closing

import numpy as np
import pytest

from app.config import Settings
from app.store.curve_storage import append_points
from app.store.downsampling import select_rows
from app.store.repositories.curves import CurveRepository, StoredCurve
from tests.support.curves import (
    ByteCountingDatabase,
    assert_queries_match_scan,
    generate_points,
    insert_job_row,
)


@pytest.fixture
def database(tmp_path):
    with closing(ByteCountingDatabase(Settings(data_dir=tmp_path))) as database:
        yield database


def store_points(database, job_id, points, generator):
    """Append `points` to a new job, in up to 13 writes of random sizes."""
    epoch_count = len(points["epoch"])
    with database.begin_write() as connection:
        insert_job_row(connection, job_id)
        last_epoch = 0
        for until in [*np.unique(generator.integers(1, epoch_count, 12)), epoch_count]:
            part = select_rows(points, slice(last_epoch, until))
            last_epoch = append_points(connection, job_id, last_epoch, [part])


@pytest.mark.parametrize("epoch_count", [20, 1024, 4097, 70_001])
def test_leaderboard_queries_match_full_scan(database, epoch_count):
    generator = np.random.default_rng(epoch_count)
    points = generate_points(generator, epoch_count)
    store_points(database, "job", points, generator)
    for last_epoch in (epoch_count, int(generator.integers(1, epoch_count))):
        assert_queries_match_scan(CurveRepository(database), "job", points, last_epoch, generator)


@pytest.mark.parametrize("seed", range(3))
def test_downsampling_from_summaries_preserves_endpoints_and_spikes(database, seed):
    generator = np.random.default_rng(seed)
    points = generate_points(generator, 120_000)
    spike_indices = np.arange(generator.integers(5000, 9000), 115_000, 20_000)
    points["loss"][spike_indices] = [10, -10, np.nan, 20, np.inf, 30]
    store_points(database, "job", points, generator)
    after, until = int(generator.integers(5000)), int(generator.integers(115_000, 120_001))
    for max_points in (100, 5000):
        actual = CurveRepository(database).read_downsampled_points("job", after, until, max_points)
        assert max_points // 4 <= len(actual["epoch"]) <= max_points
        assert np.all(np.diff(actual["epoch"]) > 0)
        assert {after + 1, until, *(spike_indices + 1)} <= set(actual["epoch"])
        np.testing.assert_equal(actual, select_rows(points, actual["epoch"] - 1))


def test_bytes_read_do_not_grow_with_curve_length(database):
    generator = np.random.default_rng(0)
    curves = CurveRepository(database)
    for epoch_count in (60_000, 600_000):
        job_id = str(epoch_count)
        store_points(database, job_id, generate_points(generator, epoch_count), generator)
        for max_points, max_bytes in [(2, 32), (100, 60_000), (5000, 700_000)]:
            database.byte_count = 0
            epochs = curves.read_downsampled_points(job_id, 0, epoch_count, max_points)["epoch"]
            assert (epochs[0], epochs[-1]) == (1, epoch_count)
            assert 0 < database.byte_count <= max_bytes
        database.byte_count = 0
        curve = StoredCurve(curves, job_id, epoch_count)
        assert curve.find_first_epoch("loss", 1, curve.get_minimum("loss", 1)) > epoch_count // 2
        assert 0 < database.byte_count <= 100_000
