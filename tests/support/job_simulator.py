"""The job protocol in one process: a real store and reconciler, a manual clock, a fake broker."""

from functools import cache
from typing import NamedTuple

import numpy as np
from sqlalchemy import event, select, update

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.learning.planning.job_inputs import JobInputs, read_inline_table
from app.learning.planning.resolver import resolve_job
from app.learning.schemas.request import JobRequest
from app.learning.schemas.results import Progress
from app.learning.schemas.spec import Preview
from app.services.reconciler import Reconciler
from app.store import Store, tables
from app.store.job_states import QueuedJob
from app.store.repositories.admission import MemoryBudget
from app.tables.profile import profile_table

BUDGET = MemoryBudget("pool", limit_bytes=100)
EPSILON_SECONDS = 0.01
"""Greater than the rounding error of SQLite's Julian day."""

_UNIX_EPOCH_JULIAN_DAY = 2440587.5
_SECONDS_PER_DAY = 86_400
_NONEXISTENT_PID = 2**22 + 1  # Above Linux's maximum.
_JOB_REQUEST = {
    "data": {"x": [[index] for index in range(200)], "y": [index / 7 for index in range(200)]},
    "model": {"hidden": [32, 32]},
    "learning_rate": 1e-4,
    "batch_size": 1,
    "validation": None,
    "early_stopping": None,
    "seed": 1,
}


class ManualClock:
    """Replaces the `julianday` function, from which `tables.NOW` reads SQLite's time."""

    def __init__(self, database):
        self.unix_seconds = 1_800_000_000.0
        event.listen(database.engine, "connect", self._override_julianday)
        database.engine.dispose()  # Pooled connections still have the built-in function.

    def advance_time(self, seconds):
        self.unix_seconds += seconds

    def _override_julianday(self, connection, _pool_entry):
        def get_julian_day(_time_value):
            return _UNIX_EPOCH_JULIAN_DAY + self.unix_seconds / _SECONDS_PER_DAY

        connection.create_function("julianday", 1, get_julian_day)


class InMemoryPublisher:
    """A synchronous JobPublisher whose broker is the list `messages`."""

    def __init__(self):
        self.messages = []
        self.is_broker_running = True
        self.is_broker_reachable = True

    def publish_messages(self, messages):
        if not self.is_broker_running:
            self.is_broker_reachable = False
        if self.is_broker_reachable:
            self.messages.extend(messages)

    def count_messages(self):
        self.is_broker_reachable = self.is_broker_running
        if not self.is_broker_running:
            raise ServiceUnavailableError("broker_unavailable", "The broker is stopped.")
        return len(self.messages)

    def pop_messages(self):
        messages, self.messages = self.messages, []
        return messages


class _Plan(NamedTuple):
    preview: Preview
    estimated_bytes: int | None


class JobSimulator:
    """The test performs the steps of the API and the workers. No thread runs in the background.

    The database's time changes only through `clock`. With a `database_url`, the database keeps
    its real clock, and `clock` is None.
    """

    def __init__(self, data_directory, **settings):
        self.settings = Settings(data_dir=data_directory, **settings)
        self.store = Store(self.settings)
        self.clock = None if self.settings.database_url else ManualClock(self.store.database)
        self.publisher = InMemoryPublisher()
        self.reconciler = Reconciler(self.settings, self.store, self.publisher)
        table, profile, self._preview = _prepare_job()
        self._dataset_id = self.store.datasets.add_dataset(table, None, profile).id

    def close(self):
        self.store.close()

    def submit_job(self, memory_bytes=1, epochs=1_000_000):
        """Queue a job and return its id. Its message is not published."""
        changes = {"dataset": self._dataset_id, "data": None, "epochs": epochs}
        spec = self._preview.spec.model_copy(update=changes)
        plan = _Plan(self._preview.model_copy(update={"spec": spec}), memory_bytes)
        return self.store.submissions.add_submission([plan], None, None).id

    def claim_job(self, job_id, attempt_count=None, worker_id="worker", budget=BUDGET):
        """Process a message for the job. `attempt_count` defaults to the current value."""
        if attempt_count is None:
            attempt_count = self.get_job_row(job_id).attempt
        return self.store.attempts.claim_job(QueuedJob(job_id, attempt_count), worker_id, budget)

    def start_job(self, **submit_options):
        """Submit and claim a job, and return the attempt."""
        return self.claim_job(self.submit_job(**submit_options))

    def recover_after_lease_expiry(self):
        self.clock.advance_time(self.settings.lease_seconds + EPSILON_SECONDS)
        self.reconciler.recover_jobs()

    def register_dead_worker(self, worker_id):
        """Add a worker on this machine with a valid heartbeat and a PID that does not exist."""
        self.store.workers.update_heartbeat(worker_id, self.settings.lease_seconds)
        with self.store.database.begin_write() as connection:
            statement = update(tables.workers).filter_by(id=worker_id).values(pid=_NONEXISTENT_PID)
            connection.execute(statement)

    def get_job_row(self, job_id):
        return self.store.database.fetch_first_row(select(tables.jobs).filter_by(id=job_id))

    def sweep_and_list_checkpoints(self):
        """Return the keys of the checkpoint blobs that remain after a sweep."""
        self.store.blobs.sweep_loose_blobs()
        return {path.name for path in self.settings.data_dir.glob("blobs/checkpoint_*")}


def buffer_epochs(attempt, first_epoch, last_epoch):
    """Report these epochs, inclusive, as trained. The loss of each epoch is its reciprocal."""
    epochs = np.arange(first_epoch, last_epoch + 1)
    progress = Progress(
        epoch=last_epoch,
        epochs=attempt.spec.epochs,
        fraction=last_epoch / attempt.spec.epochs,
        seconds=1,
        rows_per_second=100,
        seconds_left=None,
        baseline=1,
    )
    attempt.buffer_progress(progress, {"epoch": epochs, "loss": 1 / epochs})


@cache
def _prepare_job():
    request = JobRequest.model_validate(_JOB_REQUEST)
    table = read_inline_table(request)
    return table, profile_table(table), resolve_job(request, JobInputs(table)).preview
