from itertools import pairwise

import numpy as np
import pytest

from app.store.curve_storage import append_points
from app.store.downsampling import select_rows
from app.store.repositories.curves import CurveRepository
from tests.support.curves import insert_job_row

EPOCH_COUNT = 300


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_writes_read_back_as_one_curve(database, seed):
    generator = np.random.default_rng(seed)
    points = {
        "epoch": np.arange(1, EPOCH_COUNT + 1),
        "loss": generator.random(EPOCH_COUNT),
        "r2": generator.random(EPOCH_COUNT),
    }
    points["r2"][::7] = np.nan
    with database.begin_write() as connection:
        insert_job_row(connection, "job")
        last_epoch = 0
        while last_epoch < EPOCH_COUNT:
            # As after a resume, each write starts at or before the end of the stored curve.
            start = generator.integers(max(last_epoch - 20, 0), last_epoch + 1)
            offsets = np.cumsum([0, *generator.integers(1, 15, 3)])
            bounds = np.unique(np.minimum(start + offsets, EPOCH_COUNT))
            parts = [select_rows(points, slice(*pair)) for pair in pairwise(bounds)]
            last_epoch = append_points(connection, "job", last_epoch, parts)

    random_ranges = np.sort(generator.integers(0, EPOCH_COUNT + 1, (50, 2))).tolist()
    for after, until in [(0, EPOCH_COUNT), *random_ranges]:
        expected = select_rows(points, slice(after, until)) if after < until else {}
        actual = CurveRepository(database).read_points("job", after, until)
        np.testing.assert_equal(actual, expected)
