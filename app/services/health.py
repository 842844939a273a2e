"""Use cases for operators: readiness, live workers and queue statistics."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.exceptions import ServiceUnavailableError
from app.queue.publisher import JobPublisher
from app.store.blobs import BlobStore
from app.store.repositories.jobs import JobRepository, JobStatistics
from app.store.repositories.workers import WorkerRecord, WorkerRepository


@dataclass(frozen=True)
class ServiceStatistics:
    jobs: JobStatistics
    worker_count: int


class HealthService:
    def __init__(
        self,
        workers: WorkerRepository,
        jobs: JobRepository,
        blobs: BlobStore,
        publisher: JobPublisher,
    ) -> None:
        self._workers = workers
        self._jobs = jobs
        self._blobs = blobs
        self._publisher = publisher

    def check_readiness(self) -> None:
        """Raise ServiceUnavailableError unless database, worker, storage and broker are all up."""
        if not self._workers.list_live_workers():
            raise ServiceUnavailableError(
                "no_worker", "No worker is ready. One may still be starting."
            )
        self._blobs.check_connection()
        self._publisher.count_messages()

    def is_ready(self) -> bool:
        try:
            self.check_readiness()
        except ServiceUnavailableError:
            return False
        return True

    def list_workers(self) -> Sequence[WorkerRecord]:
        return self._workers.list_live_workers()

    def get_statistics(self) -> ServiceStatistics | None:
        """Return None if the database is unavailable."""
        try:
            return ServiceStatistics(self._jobs.get_statistics(), len(self.list_workers()))
        except ServiceUnavailableError:
            return None
