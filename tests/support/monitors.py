"""Generated predictions for a monitor, and a writer process that kills itself."""

import os
import signal

import numpy as np
import polars as pl
from sqlalchemy import event

from app.config import Settings
from app.monitoring.blocks import MICROSECONDS_PER_DAY
from app.monitoring.rows import Predictions
from app.services.monitors import MonitorService
from app.store import Store
from app.store.repositories import monitor_writer


def create_predictions(ids, days, errors):
    """Return rows whose absolute error is `errors`. `days` and `errors` are broadcast."""
    ids, days, errors = np.broadcast_arrays(ids, days, errors)
    y_pred = errors[:, None].astype(float)
    return Predictions(pl.Series(ids).cast(str), days * MICROSECONDS_PER_DAY, y_pred, 0 * y_pred)


def write_until_killed(settings: Settings, table_name: str):
    """Move the rows 1 and 2, and send SIGKILL before the commit that changes `table_name`.

    Each block is written in its own transaction.
    """
    monitor_writer.MAX_TRANSACTION_BYTES = 200
    store, statements = Store(settings), []

    def kill_before_commit(_connection):
        if any(f"INSERT INTO {table_name}" in statement for statement in statements):
            os.kill(os.getpid(), signal.SIGKILL)

    engine = store.database.engine
    event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    event.listen(engine, "commit", kill_before_commit)
    service = MonitorService(store.monitors)
    service.store_predictions(service.get_monitor("demand"), create_predictions([1, 2], [5, 6], 9))
