"""Recovers from lost workers and lost messages, and deletes unreferenced blobs.

Every API process and every worker process runs a reconciler, so a job is recovered as long as any
process is alive. Each update is conditional, so concurrent reconcilers are safe.
"""

import logging
import threading

from app.config import Settings
from app.queue.publisher import JobPublisher
from app.schemas import Note
from app.services.periodic import start_periodic_thread
from app.store import Store
from app.store.job_states import JobStatus, QueuedJob, RunningJob
from app.store.repositories.recovery import DELIVERY_TIMEOUT_SECONDS

MAX_INTERVAL_SECONDS = 1

logger = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, settings: Settings, store: Store, publisher: JobPublisher) -> None:
        self._max_crashes = settings.max_crashes
        self._interval_seconds = min(settings.lease_seconds / 4, MAX_INTERVAL_SECONDS)
        self._store = store
        self._publisher = publisher
        self._stop_event = threading.Event()

    def start(self) -> None:
        # One thread for each task, so that an unresponsive broker or storage blocks only one.
        for task in (
            self.recover_jobs,
            self.resend_lost_messages,
            self._store.blobs.sweep_loose_blobs,
            self._store.database.restore_disk_reserve,
        ):
            start_periodic_thread(task, self._interval_seconds, self._stop_event)

    def stop(self) -> None:
        self._stop_event.set()

    def recover_jobs(self) -> None:
        """Recover each running job whose lease has expired or whose worker process has died."""
        lost_workers = self._store.workers.find_lost_workers()
        for job in self._store.recovery.list_running_jobs():
            is_worker_dead = job.worker_id in lost_workers.dead_ids
            if is_worker_dead or job.has_lease_expired:
                self._recover_job(job, is_worker_dead)
        if lost_ids := lost_workers.dead_ids | lost_workers.expired_ids:
            self._store.workers.delete_workers(lost_ids)

    def resend_lost_messages(self) -> None:
        """Resend each overdue message if the broker is empty or a later message was claimed."""
        recovery = self._store.recovery
        oldest_send_time = recovery.find_oldest_overdue_send_time()
        # After a broker failure, `count_messages` is also the probe that detects its recovery.
        if oldest_send_time is None and self._publisher.is_broker_reachable:
            return
        sent_before = None
        if self._publisher.count_messages() > 0:
            claimed_send_times = [job.sent_at for job in recovery.list_running_jobs()]
            sent_before = max(claimed_send_times, default=0) - DELIVERY_TIMEOUT_SECONDS
            if oldest_send_time is None or oldest_send_time >= sent_before:
                return
        self._publisher.publish_messages(recovery.record_resends(sent_before))

    def _recover_job(self, job: RunningJob, is_worker_dead: bool) -> None:
        crash_count = job.crash_count + 1
        can_retry = crash_count < self._max_crashes
        status: JobStatus
        error = None
        if job.cancel_requested:
            # With a checkpoint, another attempt can still store the best model so far.
            status = "queued" if can_retry and job.checkpoint_key is not None else "cancelled"
        elif can_retry:
            status = "queued"
        else:
            status = "failed"
            error = _build_crash_error(crash_count, is_worker_dead)
        recovery = self._store.recovery
        if not recovery.recover_job(job, status, error=error, is_worker_dead=is_worker_dead):
            return
        logger.warning("job lost its worker", extra={"job_id": job.id, "status": status})
        if status == "queued":
            self._publisher.publish_messages([QueuedJob(job.id, job.attempt_number)])


def _build_crash_error(crash_count: int, is_worker_dead: bool) -> Note:
    cause = "died" if is_worker_dead else "stopped renewing its lease"
    return Note(
        code="worker_crashed",
        detail=(
            f"The job lost its worker process {crash_count} times with no checkpoint in between "
            f"(TALWEG_MAX_CRASHES). The last process {cause}. The most common cause is "
            "insufficient memory: use fewer rows, a smaller model or a smaller batch_size, or "
            "give the workers more memory."
        ),
    )
