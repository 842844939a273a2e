"""Runs one attempt: training, with lease renewal, checkpoints, preemption and cancellation."""

import logging
import threading
import time
from collections.abc import Callable
from enum import Enum, auto

from app.config import Settings
from app.exceptions import ServiceUnavailableError, TalwegError
from app.learning.training.session import TrainingOutcome, TrainingSession
from app.queue.publisher import JobPublisher
from app.schemas import Note
from app.services.job_inputs import load_job_inputs
from app.store import Store
from app.store.job_states import JobStatus, LeaseLostError, TerminalStatus
from app.store.repositories.attempts import Attempt, JobOutcome
from worker.scheduling import choose_checkpoint_interval, choose_thread_count

FLUSH_INTERVAL_SECONDS = 0.1
RETRY_INTERVAL_SECONDS = 0.5

logger = logging.getLogger(__name__)


class _StopReason(Enum):
    COMPLETED = auto()
    CANCELLED = auto()
    SHUTDOWN = auto()
    TIME_SLICE_EXPIRED = auto()
    MEMORY_NEEDED = auto()
    """A cancelled job needs this job's memory to store its model."""


class JobRunner:
    """Trains on the calling thread, while a lease thread stores progress and renews the lease.

    Training therefore waits for the database only at checkpoints. `clock` returns monotonic
    seconds, and times the checkpoints and the time slice.
    """

    def __init__(
        self,
        attempt: Attempt,
        settings: Settings,
        store: Store,
        publisher: JobPublisher,
        is_shutting_down: Callable[[], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._attempt = attempt
        self._settings = settings
        self._store = store
        self._publisher = publisher
        self._is_shutting_down = is_shutting_down
        self._clock = clock
        self._load = store.workers.get_worker_load()
        self._logger = logging.LoggerAdapter(
            logger, {"job_id": attempt.job_id, "attempt": attempt.number}
        )
        self._flush_requested = threading.Event()
        self._holds_lease = True

    def run_attempt(self) -> None:
        """Return when the job has finished, has been requeued, or belongs to another attempt."""
        self._logger.info("job started")
        lease_thread = threading.Thread(target=self._run_lease_loop, daemon=True)
        lease_thread.start()
        try:
            status = self._run_job_and_handle_errors()
            self._logger.info("job %s", "requeued" if status == "queued" else status)
        except LeaseLostError:
            self._logger.warning("job lease lost")
        finally:
            self._holds_lease = False
            self._flush_requested.set()
            lease_thread.join()
        self._store.blobs.sweep_loose_blobs()

    def _run_job_and_handle_errors(self) -> JobStatus:
        try:
            return self._run_job()
        except LeaseLostError:
            raise
        except ServiceUnavailableError as error:
            if not self._attempt.cancel_requested:
                return self._requeue_job(keep_queue_position=True)
            outcome = JobOutcome("cancelled", error=_describe_error(error))
        except Exception as error:
            self._logger.exception("job raised an exception")
            outcome = JobOutcome("failed", error=_describe_error(error))
        return self._finish_job(outcome)

    def _run_job(self) -> JobStatus:
        session = self._retry_operation(self._create_session)
        if self._attempt.cancel_requested:
            reason = _StopReason.CANCELLED
        else:
            reason = self._run_training(session)
        match reason:
            case _StopReason.SHUTDOWN | _StopReason.MEMORY_NEEDED:
                return self._requeue_job(keep_queue_position=True)
            case _StopReason.TIME_SLICE_EXPIRED:
                return self._requeue_job(keep_queue_position=False)
            case _StopReason.COMPLETED | _StopReason.CANCELLED:
                return self._finish_job(_convert_outcome(session.build_outcome(), reason))

    def _create_session(self) -> TrainingSession:
        spec = self._attempt.spec
        job_inputs = load_job_inputs(self._store.datasets, self._store.models, spec)
        return TrainingSession(spec, job_inputs, self._attempt.read_checkpoint())

    def _run_training(self, session: TrainingSession) -> _StopReason:
        settings = self._settings
        start_time = self._clock()
        time_slice_deadline = start_time + settings.turn_seconds
        checkpoint_deadline = start_time + settings.checkpoint_seconds
        has_flushed_points = False
        session.thread_count = choose_thread_count(self._load, settings.max_threads)
        for step in session.run():
            self._attempt.buffer_progress(step.progress, step.points)
            # Show the first points at once, unless the final write is about to store them.
            if not has_flushed_points and step.points is not None and step.progress.fraction < 1:
                has_flushed_points = True
                self._flush_requested.set()
            if not self._holds_lease:
                raise LeaseLostError
            now = self._clock()
            if self._attempt.cancel_requested:
                return _StopReason.CANCELLED
            if self._is_shutting_down():
                self._try_save_checkpoint(session)
                return _StopReason.SHUTDOWN
            if self._should_release_memory() and self._try_save_checkpoint(session):
                return _StopReason.MEMORY_NEEDED
            if now > time_slice_deadline and self._can_other_job_start():
                if self._try_save_checkpoint(session):
                    return _StopReason.TIME_SLICE_EXPIRED
                time_slice_deadline = now + settings.turn_seconds
            elif now > checkpoint_deadline:
                self._try_save_checkpoint(session)
                saved_time = self._clock()
                checkpoint_deadline = saved_time + choose_checkpoint_interval(
                    settings.checkpoint_seconds, write_seconds=saved_time - now
                )
            session.thread_count = choose_thread_count(self._load, settings.max_threads)
        return _StopReason.COMPLETED

    def _should_release_memory(self) -> bool:
        # After a failed write, only the periodic checkpoints retry the storage.
        can_save = self._attempt.blocked_reason is None
        return self._load.has_blocked_cancellation and can_save and self._can_other_job_start()

    def _can_other_job_start(self) -> bool:
        # While the broker is down, preempting this job would leave the process idle.
        return self._load.has_queued_jobs and self._publisher.is_broker_reachable

    def _try_save_checkpoint(self, session: TrainingSession) -> bool:
        """Return False if the database or the storage is unavailable. Training can continue."""
        try:
            self._run_operation(lambda: self._attempt.save_checkpoint(session.create_checkpoint()))
        except ServiceUnavailableError:
            return False
        return True

    def _requeue_job(self, *, keep_queue_position: bool) -> JobStatus:
        job = self._attempt.requeue_job(keep_queue_position=keep_queue_position)
        self._publisher.publish_messages([job])
        return "queued"

    def _finish_job(self, outcome: JobOutcome) -> JobStatus:
        self._retry_operation(lambda: self._attempt.finish_job(outcome))
        return outcome.status

    def _retry_operation[T](self, operation: Callable[[], T]) -> T:
        """Call `operation` every RETRY_INTERVAL_SECONDS while it raises ServiceUnavailableError.

        Re-raises on shutdown or cancellation. Raises LeaseLostError if the lease has been lost.
        """
        while True:
            try:
                return self._run_operation(operation)
            except ServiceUnavailableError:
                if not self._holds_lease:
                    raise LeaseLostError from None
                if self._is_shutting_down() or self._attempt.cancel_requested:
                    raise
                time.sleep(RETRY_INTERVAL_SECONDS)

    def _run_operation[T](self, operation: Callable[[], T]) -> T:
        """Call `operation`. A ServiceUnavailableError sets `blocked_reason`; success clears it."""
        try:
            result = operation()
        except ServiceUnavailableError as error:
            if self._attempt.blocked_reason is None:
                self._logger.warning(error.detail)
            self._attempt.blocked_reason = _describe_error(error)
            raise
        self._attempt.blocked_reason = None
        return result

    def _run_lease_loop(self) -> None:
        while True:
            if self._flush_requested.wait(FLUSH_INTERVAL_SECONDS):
                self._flush_requested.clear()
            if not self._holds_lease:
                return
            try:
                self._attempt.flush_progress()
                if self._attempt.cancel_requested and not self._attempt.has_training_progress:
                    # There is no model to store, and preparing a large table can take long.
                    self._attempt.finish_job(JobOutcome("cancelled"))
                self._load = self._store.workers.get_worker_load()
            except ServiceUnavailableError:
                continue
            except LeaseLostError:
                self._holds_lease = False
            except Exception:
                # The lease expires, and the reconciler requeues the job from its checkpoint.
                self._logger.exception("lease renewal failed")
                self._holds_lease = False


def _convert_outcome(outcome: TrainingOutcome, reason: _StopReason) -> JobOutcome:
    status: TerminalStatus = "succeeded"
    if outcome.error is not None:
        status = "failed"
    elif reason is _StopReason.CANCELLED:
        status = "cancelled"
    return JobOutcome(
        status,
        error=outcome.error,
        model=outcome.model,
        result=outcome.result,
        diagnosis=outcome.diagnosis,
        warnings=outcome.warnings,
        spec=outcome.spec,
    )


def _describe_error(error: Exception) -> Note:
    if isinstance(error, TalwegError):
        return Note(code=error.code, detail=error.detail)
    if isinstance(error, MemoryError):
        return Note(
            code="out_of_memory",
            detail="The worker ran out of memory. Use fewer rows or a smaller model or batch_size.",
        )
    return Note(
        code="internal_error",
        detail="An internal error occurred. The worker's log has the cause, under this job's id.",
    )
