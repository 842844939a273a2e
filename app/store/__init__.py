"""Persistence: datasets, jobs, curves and models in a SQL database and a blob store.

All SQL is in this package. `job_states` defines the job state machine. The store publishes no
messages: a method that queues a job returns it, and the caller publishes it after the commit.
"""

from app.config import Settings
from app.store.blobs import BlobStore
from app.store.database import Database
from app.store.repositories.aliases import AliasRepository
from app.store.repositories.attempts import AttemptRepository
from app.store.repositories.comparisons import ComparisonRepository
from app.store.repositories.curves import CurveRepository
from app.store.repositories.datasets import DatasetRepository
from app.store.repositories.jobs import JobRepository
from app.store.repositories.models import ModelRepository
from app.store.repositories.monitor_alerts import AlertRepository
from app.store.repositories.monitors import MonitorRepository
from app.store.repositories.recovery import RecoveryRepository
from app.store.repositories.submissions import SubmissionRepository
from app.store.repositories.workers import WorkerRepository


class Store:
    """The database, the blob store and the repositories. All are thread-safe and blocking."""

    def __init__(self, settings: Settings) -> None:
        self.database = database = Database(settings)
        self.blobs = blobs = BlobStore(settings, database)
        self.datasets = DatasetRepository(database, blobs)
        self.models = ModelRepository(database, blobs)
        self.aliases = AliasRepository(database)
        self.submissions = SubmissionRepository(database, blobs, settings.max_queued_jobs)
        self.jobs = JobRepository(database, blobs)
        self.curves = CurveRepository(database)
        self.comparisons = ComparisonRepository(database, blobs)
        self.attempts = AttemptRepository(database, blobs, self.models, settings.lease_seconds)
        self.recovery = RecoveryRepository(database, blobs)
        self.workers = WorkerRepository(database)
        self.alerts = AlertRepository(database)
        self.monitors = MonitorRepository(
            database, settings.lease_seconds, settings.max_queued_request_seconds
        )

    def close(self) -> None:
        self.database.close()
