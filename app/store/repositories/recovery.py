"""The reconciler's queries: jobs that lost their worker, and jobs whose message is overdue."""

from sqlalchemy import case, func, select, update

from app.schemas import Note
from app.store import job_states
from app.store.blobs import BlobStore
from app.store.database import Database
from app.store.job_states import JobStatus, QueuedJob, RunningJob
from app.store.records import dump_optional_model
from app.store.repositories.admission import select_waiting_jobs
from app.store.tables import NOW, jobs

DELIVERY_TIMEOUT_SECONDS = 0.5
"""The time from a commit to the claim after which a message is overdue. Each resend doubles it."""
MAX_BACKOFF_DOUBLINGS = 4
MAX_RESENT_WAITING_JOBS = 16
"""Among the jobs that wait for memory, only this many, in priority order, are resent."""

_SELECT_RUNNING = select(
    jobs.c.id,
    jobs.c.attempt,
    jobs.c.worker_id,
    jobs.c.sent_at,
    jobs.c.crashes,
    jobs.c.cancel_requested,
    jobs.c.checkpoint,
    jobs.c.lease_until < NOW,
).where(jobs.c.status == "running")
_BACKOFF_SECONDS = DELIVERY_TIMEOUT_SECONDS * case(
    {resend_count: 2**resend_count for resend_count in range(MAX_BACKOFF_DOUBLINGS)},
    value=jobs.c.resends,
    else_=2**MAX_BACKOFF_DOUBLINGS,
)
_SELECT_FIRST_WAITING_IDS = select(select_waiting_jobs(MAX_RESENT_WAITING_JOBS).subquery().c.id)
_IS_OVERDUE = (
    (jobs.c.status == "queued")
    & (jobs.c.sent_at + _BACKOFF_SECONDS < NOW)
    & (~jobs.c.waiting_for_memory | jobs.c.id.in_(_SELECT_FIRST_WAITING_IDS))
)
_SELECT_OLDEST_OVERDUE = select(func.min(jobs.c.sent_at)).where(_IS_OVERDUE)
_RECORD_RESENDS = (
    update(jobs)
    .where(_IS_OVERDUE)
    .values(sent_at=NOW, resends=jobs.c.resends + 1)
    .returning(jobs.c.id, jobs.c.attempt, jobs.c.queued_at)
)


class RecoveryRepository:
    """Times are Unix seconds on the database's clock."""

    def __init__(self, database: Database, blobs: BlobStore) -> None:
        self._database = database
        self._blobs = blobs

    def list_running_jobs(self) -> list[RunningJob]:
        return [RunningJob(*row) for row in self._database.fetch_rows(_SELECT_RUNNING)]

    def recover_job(
        self, job: RunningJob, status: JobStatus, *, error: Note | None, is_worker_dead: bool
    ) -> bool:
        """Apply `job_states.recover_job`, and discard the checkpoint if `status` is terminal."""
        with self._database.begin_write() as connection:
            is_recovered = job_states.recover_job(
                connection,
                job,
                status,
                error=dump_optional_model(error),
                is_worker_dead=is_worker_dead,
            )
            if is_recovered and status != "queued" and job.checkpoint_key is not None:
                self._blobs.discard_blob(connection, job.checkpoint_key)
        return is_recovered

    def find_oldest_overdue_send_time(self) -> float | None:
        """Return the minimum `sent_at` of the overdue messages, or None if none is overdue."""
        sent_at: float | None = self._database.fetch_rows(_SELECT_OLDEST_OVERDUE)[0][0]
        return sent_at

    def record_resends(self, sent_before: float | None) -> list[QueuedJob]:
        """Restart the backoff of the overdue messages, and return them in queue order.

        `sent_before`, if given, excludes later messages. The caller publishes the result.
        """
        statement = _RECORD_RESENDS
        if sent_before is not None:
            statement = statement.where(jobs.c.sent_at < sent_before)
        with self._database.begin_write() as connection:
            self._database.acquire_advisory_lock(connection)
            rows = connection.execute(statement).all()
        ordered_rows = sorted(rows, key=lambda row: (row.queued_at, row.id))
        return [QueuedJob(row.id, row.attempt) for row in ordered_rows]
