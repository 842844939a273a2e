"""Group commit: concurrent small writes to one monitor share a transaction."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import numpy as np
import polars as pl

from app.exceptions import ConflictError, InvalidInputError, LimitExceededError
from app.monitoring.rows import Predictions
from app.schemas import Note
from app.services.monitors import MonitorRecord, MonitorService

_MAX_GROUPED_ROW_COUNT = 1000


@dataclass
class _QueuedWrite:
    predictions: Predictions
    is_stored: bool = False


@dataclass
class _WriteQueue:
    writes: list[_QueuedWrite] = field(default_factory=list)
    commit_lock: threading.Lock = field(default_factory=threading.Lock)


class FeedWriter:
    def __init__(self, monitors: MonitorService) -> None:
        self._monitors = monitors
        self._lock = threading.Lock()
        self._queues = WeakValueDictionary[tuple[object, ...], _WriteQueue]()

    def store_predictions(self, monitor: MonitorRecord, predictions: Predictions) -> list[Note]:
        """Block until `predictions` are stored, and return their warnings.

        If a group has a warning or an error, each of its writes is repeated alone, so that it
        reaches only the request that caused it. Writes are idempotent.
        """
        if len(predictions.ids) > _MAX_GROUPED_ROW_COUNT:
            return self._monitors.store_predictions(monitor, predictions).warnings
        write = _QueuedWrite(predictions)
        with self._lock:
            key = (monitor.id, monitor.updated_at, *predictions.segments)
            queue = self._queues.setdefault(key, _WriteQueue())
            queue.writes.append(write)
        with queue.commit_lock:
            with self._lock:
                group = queue.writes if any(each is write for each in queue.writes) else []
                if group:
                    queue.writes = []
            if len(group) == 1:
                return self._monitors.store_predictions(monitor, predictions).warnings
            if group:
                self._store_group(monitor, group)
        if write.is_stored:
            return []
        return self._monitors.store_predictions(monitor, predictions).warnings

    def _store_group(self, monitor: MonitorRecord, group: list[_QueuedWrite]) -> None:
        batches = [write.predictions for write in group]
        merged = Predictions(
            pl.concat([batch.ids for batch in batches]),
            np.concatenate([batch.times for batch in batches]),
            np.concatenate([batch.y_pred for batch in batches]),
            segments={
                name: pl.concat([batch.segments[name] for batch in batches])
                for name in batches[0].segments
            },
        )
        with suppress(InvalidInputError, LimitExceededError, ConflictError):
            if not self._monitors.store_predictions(monitor, merged).warnings:
                for write in group:
                    write.is_stored = True
