"""A worker process: a child of the Celery pool that sends heartbeats and runs one job at a time."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.learning.training.warm_up import warm_up_training
from app.queue.publisher import JobPublisher
from app.services.periodic import start_periodic_thread
from app.services.reconciler import Reconciler
from app.store import Store
from app.store.ids import generate_id
from app.store.job_states import QueuedJob
from app.store.repositories.admission import MemoryBudget
from app.store.repositories.attempts import Attempt
from app.store.repositories.workers import BOOT_ID, MACHINE_ID
from app.system_resources import get_memory_bytes
from worker.job_runner import JobRunner

CANCELLATION_POLL_INTERVAL_SECONDS = 0.25
CONNECT_RETRY_INTERVAL_SECONDS = 1
HEARTBEATS_PER_LEASE = 4

logger = logging.getLogger(__name__)


class WorkerProcess:
    def __init__(self, settings: Settings, is_shutting_down: Callable[[], bool]) -> None:
        self._id = generate_id("worker")
        self._settings = settings
        self._is_shutting_down = is_shutting_down
        self._budget = MemoryBudget(_get_memory_pool(), settings.worker_memory_bytes)
        warm_up_training()
        self._store = _open_store_when_available(settings)
        self._publisher = JobPublisher(settings)
        self._reconciler = Reconciler(settings, self._store, self._publisher)
        self._stop_event = threading.Event()
        heartbeat_interval_seconds = settings.lease_seconds / HEARTBEATS_PER_LEASE
        self._threads = [
            start_periodic_thread(
                self._send_heartbeat, heartbeat_interval_seconds, self._stop_event
            ),
            # On its own thread, so that a cancellation does not wait for the running job.
            start_periodic_thread(
                self._finish_cancelled_jobs, CANCELLATION_POLL_INTERVAL_SECONDS, self._stop_event
            ),
        ]
        self._reconciler.start()
        logger.info("worker ready", extra={"worker_id": self._id})

    def handle_job_message(self, job_id: str, attempt_count: int) -> None:
        """Run the job if it can be claimed, and then any jobs that were waiting for memory.

        If the message is dropped and the job is still queued, the reconciler resends it.
        """
        # Service managers signal the whole process group, which must not count as a crash.
        sigterm_received = threading.Event()
        previous_handler = signal.signal(signal.SIGTERM, lambda *_: sigterm_received.set())

        def is_shutting_down() -> bool:
            return sigterm_received.is_set() or self._is_shutting_down()

        try:
            self._run_jobs(QueuedJob(job_id, attempt_count), is_shutting_down)
        except ServiceUnavailableError as error:
            logger.warning(error.detail, extra={"job_id": job_id})
        finally:
            signal.signal(signal.SIGTERM, previous_handler)

    def close(self) -> None:
        self._stop_event.set()
        for thread in self._threads:
            thread.join()
        with suppress(ServiceUnavailableError):
            self._store.workers.delete_workers([self._id])
        self._reconciler.stop()
        self._publisher.close()
        self._store.close()

    def _run_jobs(self, first_job: QueuedJob, is_shutting_down: Callable[[], bool]) -> None:
        if is_shutting_down():
            return
        if attempt := self._claim_job(first_job):
            self._run_attempt(attempt, is_shutting_down)
        while not is_shutting_down():
            attempt = self._claim_waiting_job()
            if attempt is None:
                return
            self._run_attempt(attempt, is_shutting_down)

    def _run_attempt(self, attempt: Attempt, is_shutting_down: Callable[[], bool]) -> None:
        runner = JobRunner(attempt, self._settings, self._store, self._publisher, is_shutting_down)
        runner.run_attempt()

    def _claim_job(self, job: QueuedJob) -> Attempt | None:
        return self._store.attempts.claim_job(job, self._id, self._budget)

    def _claim_waiting_job(self) -> Attempt | None:
        """Claim the first job that waits for memory. Its message has already been consumed."""
        job = self._store.attempts.find_job_waiting_for_memory()
        attempt = None if job is None else self._claim_job(job)
        if attempt is not None:
            self._publish_waiting_job()
        return attempt

    def _publish_waiting_job(self) -> None:
        """Publish the first job that waits for memory, so that an idle worker process tries it."""
        with suppress(ServiceUnavailableError):
            if job := self._store.attempts.find_job_waiting_for_memory():
                self._publisher.publish_messages([job])

    def _send_heartbeat(self) -> None:
        self._store.workers.update_heartbeat(self._id, self._settings.lease_seconds)

    def _finish_cancelled_jobs(self) -> None:
        """Store the best model of each queued job that has a cancel request."""
        for job in self._store.attempts.list_queued_cancellations():
            if self._is_shutting_down():
                return
            if attempt := self._claim_job(job):
                self._run_attempt(attempt, self._is_shutting_down)
                self._publish_waiting_job()


def _get_memory_pool() -> str:
    """Return the container's id if it has a memory limit, and otherwise the host's."""
    host_memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return MACHINE_ID if get_memory_bytes() < host_memory_bytes else BOOT_ID


def _open_store_when_available(settings: Settings) -> Store:
    while True:
        try:
            return Store(settings)
        except ServiceUnavailableError as error:
            logger.warning(error.detail)
            time.sleep(CONNECT_RETRY_INTERVAL_SECONDS)
