"""Attempts: a worker's writes to a job, from the claim until it finishes or requeues the job."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select, update

from app.exceptions import NotFoundError
from app.learning.model.model import Model
from app.learning.schemas.results import Diagnosis, Progress, Result
from app.learning.schemas.spec import Spec
from app.schemas import Note
from app.store import job_states
from app.store.blobs import BlobStore
from app.store.curve_storage import append_points
from app.store.database import Database
from app.store.downsampling import Points
from app.store.ids import generate_id
from app.store.job_states import ClaimedJob, LeasedJob, QueuedJob, TerminalStatus
from app.store.records import dump_optional_model
from app.store.repositories.admission import MemoryBudget, admit_job, select_waiting_jobs
from app.store.repositories.models import ModelRepository
from app.store.tables import jobs, specs

_UPDATE_JOB = update(jobs).where(jobs.c.id == bindparam("job_id"))
_SELECT_SPEC = select(specs.c.spec).filter_by(job_id=bindparam("job_id"))
_SELECT_FIRST_WAITING = select_waiting_jobs(limit=1)
_SELECT_QUEUED_CANCELLATIONS = select(jobs.c.id, jobs.c.attempt).where(
    jobs.c.cancel_requested, jobs.c.status == "queued"
)


@dataclass(frozen=True)
class JobOutcome:
    status: TerminalStatus
    error: Note | None = None
    model: Model | None = None
    result: Result | None = None
    diagnosis: Diagnosis | None = None
    warnings: Sequence[Note] = ()
    """Appended to the warnings from the job's submission."""
    spec: Spec | None = None
    """Replaces the stored spec, as after a learning rate search."""


class AttemptRepository:
    def __init__(
        self, database: Database, blobs: BlobStore, models: ModelRepository, lease_seconds: float
    ) -> None:
        self._database = database
        self._blobs = blobs
        self._models = models
        self._lease_seconds = lease_seconds

    def claim_job(self, job: QueuedJob, worker_id: str, budget: MemoryBudget) -> Attempt | None:
        """Start an attempt, or return None if `job` is stale or does not fit `budget`."""
        with self._database.begin_write() as connection:
            self._database.acquire_advisory_lock(connection)
            if not admit_job(connection, job, budget):
                return None
            claimed_job = job_states.claim_job(
                connection, job, worker_id, budget.pool, self._lease_seconds
            )
            if claimed_job is None:
                return None
            stored_spec = connection.scalar(_SELECT_SPEC, {"job_id": job.id})
        return Attempt(
            self._database,
            self._blobs,
            self._models,
            lease_seconds=self._lease_seconds,
            job_id=job.id,
            number=job.attempt_count + 1,
            spec=Spec.model_validate(stored_spec),
            claimed_job=claimed_job,
        )

    def find_job_waiting_for_memory(self) -> QueuedJob | None:
        """Return the job with the highest priority among those that admission has deferred."""
        row = self._database.fetch_first_row(_SELECT_FIRST_WAITING)
        return None if row is None else QueuedJob(*row)

    def list_queued_cancellations(self) -> list[QueuedJob]:
        """Return the queued jobs with a cancel request, whose models a worker must store."""
        return [QueuedJob(*row) for row in self._database.fetch_rows(_SELECT_QUEUED_CANCELLATIONS)]


class Attempt:
    """One execution of a job.

    Every write renews the lease, stores the buffered progress, and is safe to retry. It raises
    LeaseLostError, and changes nothing, once the attempt no longer owns the job.
    """

    def __init__(
        self,
        database: Database,
        blobs: BlobStore,
        models: ModelRepository,
        *,
        lease_seconds: float,
        job_id: str,
        number: int,
        spec: Spec,
        claimed_job: ClaimedJob,
    ) -> None:
        self.job_id = job_id
        self.number = number
        self.spec = spec
        self.cancel_requested = claimed_job.cancel_requested
        """Refreshed by every write."""
        self.blocked_reason: Note | None = None
        """Why the attempt cannot proceed, such as a full disk. Clients see it as a warning."""
        self._database = database
        self._blobs = blobs
        self._models = models
        self._lease_seconds = lease_seconds
        self._claimed_job = claimed_job
        self._buffered_points: deque[Points] = deque()
        self._progress: Progress | None = None

    @property
    def has_training_progress(self) -> bool:
        return self._claimed_job.checkpoint_key is not None or self._progress is not None

    def read_checkpoint(self) -> bytes | None:
        """Return the checkpoint that the job had when it was claimed, if any."""
        if self._claimed_job.checkpoint_key is None:
            return None
        try:
            return bytes(self._blobs.read_blob(self._claimed_job.checkpoint_key))
        except NotFoundError:
            # A restored backup may refer to a deleted checkpoint. Training is deterministic, so
            # restarting from epoch 0 gives the same result.
            return None

    def buffer_progress(self, progress: Progress, points: Points | None) -> None:
        """Buffer `progress` and `points` for the next write, which may be on another thread."""
        if points is not None:
            self._buffered_points.append(points)
        self._progress = progress

    def flush_progress(self) -> None:
        with self._database.begin_write() as connection:
            self._renew_lease_and_flush(connection)

    def save_checkpoint(self, checkpoint: bytes) -> None:
        """Replace the job's checkpoint, and reset its crash count."""
        key = generate_id("checkpoint")
        with self._blobs.write_blob(key, [checkpoint]) as connection:
            self._discard_checkpoint(connection, self._renew_lease_and_flush(connection))
            parameters = {"job_id": self.job_id, "checkpoint": key, "crashes": 0}
            connection.execute(_UPDATE_JOB, parameters)

    def requeue_job(self, *, keep_queue_position: bool) -> QueuedJob:
        """Return the job to the queue. The caller publishes the returned message."""
        with self._database.begin_write() as connection:
            self._renew_lease_and_flush(connection)
            job_states.requeue_job(connection, self.job_id, keep_queue_position=keep_queue_position)
        return QueuedJob(self.job_id, attempt_count=self.number)

    def finish_job(self, outcome: JobOutcome) -> None:
        """Store the model, the result and the terminal status in one transaction."""
        if outcome.model is None:
            model_id = None
            transaction = self._database.begin_write()
        else:
            model_id = generate_id("model")
            transaction = self._models.write_model(model_id, outcome.model, self.job_id)
        result = dump_optional_model(outcome.result)
        if result is not None:
            result["model_id"] = model_id
        new_warnings = [warning.model_dump(mode="json") for warning in outcome.warnings]
        with transaction as connection:
            self._discard_checkpoint(connection, self._renew_lease_and_flush(connection))
            job_states.finish_job(
                connection,
                self.job_id,
                outcome.status,
                result=result,
                diagnosis=dump_optional_model(outcome.diagnosis),
                warnings=self._claimed_job.warnings + new_warnings,
                error=dump_optional_model(outcome.error),
            )
            if outcome.spec is not None and outcome.spec != self.spec:
                connection.execute(
                    update(specs).filter_by(job_id=self.job_id),
                    {"spec": outcome.spec.model_dump(mode="json")},
                )

    def _renew_lease_and_flush(self, connection: Connection) -> LeasedJob:
        job = job_states.renew_lease(connection, self.job_id, self.number, self._lease_seconds)
        self.cancel_requested = job.cancel_requested
        # Points leave the buffer only once they are known to be stored. The stored curve is also
        # ahead after a resume, or after a commit whose acknowledgement was lost.
        while self._buffered_points and self._buffered_points[0]["epoch"][-1] <= job.last_epoch:
            self._buffered_points.popleft()
        parameters: dict[str, object] = {
            "job_id": self.job_id,
            "blocked_reason": dump_optional_model(self.blocked_reason),
        }
        # Read before the points, so that the stored progress is never ahead of the stored curve.
        if self._progress is not None:
            parameters["progress"] = self._progress.model_dump(mode="json")
        parameters["last_epoch"] = append_points(
            connection, self.job_id, job.last_epoch, self._buffered_points.copy()
        )
        connection.execute(_UPDATE_JOB, parameters)
        return job

    def _discard_checkpoint(self, connection: Connection, job: LeasedJob) -> None:
        if job.checkpoint_key is not None:
            self._blobs.discard_blob(connection, job.checkpoint_key)
