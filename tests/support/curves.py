"""Generated curves, and a full-scan reference for the queries on stored curves."""

import math

import numpy as np
from sqlalchemy import insert

from app.store import tables
from app.store.database import Database
from app.store.repositories.curves import StoredCurve


class InMemoryCurve(dict):
    """The leaderboard's `CurveQueries`, on a dict of lists, by scanning every point."""

    def get_value(self, name, epoch):
        column = self.get(name, ())
        return column[epoch - 1] if epoch <= len(column) else None

    def get_minimum(self, name, sign):
        values = (sign * value for value in self.get(name, ()) if not math.isnan(value))
        return min(values, default=math.inf)

    def find_first_epoch(self, name, sign, target):
        for epoch, value in enumerate(self.get(name, ()), start=1):
            if sign * value <= sign * target:
                return epoch
        return None


class ByteCountingDatabase(Database):
    byte_count = 0
    """The bytes of curve points that queries have returned."""

    def fetch_rows(self, query, **parameters):
        rows = super().fetch_rows(query, **parameters)
        self.byte_count += sum(len(getattr(row, "points", b"")) for row in rows)
        return rows


def insert_job_row(connection, job_id):
    row = {"id": job_id, "status": "running", "dataset_id": "dataset", "warnings": []}
    connection.execute(insert(tables.jobs), row)


def generate_points(generator, epoch_count):
    """Return a noisy decreasing `loss`, and an increasing `accuracy` with ties and NaN."""
    epochs = np.arange(1, epoch_count + 1)
    loss = 1 / np.sqrt(epochs) + generator.random(epoch_count) / 100
    accuracy = np.round(epochs / epoch_count + generator.random(epoch_count) / 10, 2)
    accuracy[generator.random(epoch_count) < 0.01] = np.nan
    return {"epoch": epochs, "loss": loss, "accuracy": accuracy}


def assert_queries_match_scan(curves, job_id, points, last_epoch, generator):
    actual = StoredCurve(curves, job_id, last_epoch)
    columns = {name: column[:last_epoch].tolist() for name, column in points.items()}
    expected = InMemoryCurve(columns)
    for name, sign in [("loss", 1), ("accuracy", -1), ("absent", 1)]:
        minimum = expected.get_minimum(name, sign)
        assert actual.get_minimum(name, sign) == minimum
        sampled_values = generator.choice(columns.get(name, [0]), 5)
        for target in map(float, [sign * minimum, sign * (minimum - 1), *sampled_values]):
            expected_epoch = expected.find_first_epoch(name, sign, target)
            assert actual.find_first_epoch(name, sign, target) == expected_epoch
        for epoch in [1, last_epoch, last_epoch + 1, int(generator.integers(1, last_epoch + 1))]:
            np.testing.assert_equal(actual.get_value(name, epoch), expected.get_value(name, epoch))
