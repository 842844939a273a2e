"""Queries on training curves. `app.store.curve_storage` defines the format and the ranges."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.store import curve_storage
from app.store.curve_storage import RAW_LEVEL, choose_level, choose_top_level, get_epochs_per_bucket
from app.store.database import Database
from app.store.downsampling import Points, concatenate_points, downsample_curve

MAX_FULL_SCAN_EPOCHS = 10_000
"""A range of up to this many epochs is downsampled from all its points, not from summaries."""
POINTS_PER_BUCKET = 4
"""The minimum and the maximum of both `loss` and `val_loss`."""


class CurveRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read_points(self, job_id: str, after: int, until: int, level: int = RAW_LEVEL) -> Points:
        """Return the points of the epochs `after` + 1 to `until` that `level` holds."""
        return curve_storage.read_points(self._database.fetch_rows, job_id, after, until, level)

    def read_downsampled_points(
        self, job_id: str, after: int, until: int, max_points: int
    ) -> Points:
        """Return up to `max_points` points. The bytes read do not grow with the range."""
        epoch_count = until - after
        if max_points < POINTS_PER_BUCKET and epoch_count > max_points:
            first_point = self.read_points(job_id, after, after + 1)
            last_point = self.read_points(job_id, until - 1, until)
            return concatenate_points([first_point, last_point])
        level = RAW_LEVEL
        if epoch_count > max(MAX_FULL_SCAN_EPOCHS, max_points):
            level = choose_level(epoch_count * POINTS_PER_BUCKET // max_points)
        return downsample_curve(self.read_points(job_id, after, until, level), max_points)


@dataclass
class StoredCurve:
    """The leaderboard's `CurveQueries` on epochs 1 to `last_epoch`: exact, but from summaries.

    `name` is a column. `sign` is 1 if its lower values are better, and -1 otherwise.
    """

    curves: CurveRepository
    job_id: str
    last_epoch: int

    def get_value(self, name: str, epoch: int) -> float | None:
        if epoch > self.last_epoch or name not in self._top_level_points:
            return None
        points = self._top_level_points
        if epoch not in points["epoch"]:
            points = self.curves.read_points(self.job_id, epoch - 1, epoch)
        if not points:  # The job has been deleted since the first query.
            return None
        return float(points[name][points["epoch"] == epoch][0])

    def get_minimum(self, name: str, sign: int) -> float:
        column = self._top_level_points.get(name, np.zeros(0))
        return float(np.fmin.reduce(sign * column, initial=np.inf))

    def find_first_epoch(self, name: str, sign: int, target: float) -> int | None:
        points = self._top_level_points
        level = choose_top_level(self.last_epoch)
        while name in points:
            reaches_target = sign * points[name] <= sign * target
            if not reaches_target.any():
                return None
            epoch = int(points["epoch"][reaches_target.argmax()])
            if level == RAW_LEVEL:
                return epoch
            # No previous bucket reaches `target`, so the first epoch is in the bucket of `epoch`.
            epochs_per_bucket = get_epochs_per_bucket(level)
            after = (epoch - 1) // epochs_per_bucket * epochs_per_bucket
            level = choose_top_level(epoch - after)
            points = self.curves.read_points(self.job_id, after, epoch, level)
        return None

    @cached_property
    def _top_level_points(self) -> Points:
        level = choose_top_level(self.last_epoch)
        return self.curves.read_points(self.job_id, 0, self.last_epoch, level)
