"""The registry of worker processes: one row, with a heartbeat, for each child of a Celery pool."""

import os
import socket
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, exists, insert, select, update

from app.store.database import Database, SqlRow
from app.store.records import convert_timestamp
from app.store.tables import NOW, jobs, workers


def _read_machine_identity() -> tuple[str, str]:
    """Return the ids of this process's kernel and of its PID namespace.

    The host name alone is ambiguous: containers and cloned machines can have the same one.
    """
    host_name = socket.gethostname()
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        pid_namespace = Path("/proc/self/ns/pid").readlink()
    except OSError:
        return host_name, host_name
    return boot_id, f"{host_name} {boot_id} {pid_namespace}"


BOOT_ID, MACHINE_ID = _read_machine_identity()


@dataclass(frozen=True)
class WorkerRecord:
    id: str
    host: str
    pid: int
    started_at: datetime
    seen_at: datetime
    job_id: str | None
    """The job that the worker is running, or None if it is idle."""


class LostWorkers(NamedTuple):
    dead_ids: set[str]
    """Workers on this machine whose process no longer exists."""
    expired_ids: set[str]
    """Workers on any machine whose heartbeat has expired."""


@dataclass(frozen=True)
class WorkerLoad:
    """The demand for worker processes, memory and CPUs, as a running job sees it."""

    has_queued_jobs: bool
    has_blocked_cancellation: bool
    """A cancelled job cannot store its model until running jobs release memory."""
    machine_job_count: int
    """The jobs that run or are about to start in this container or machine; at least 1."""
    host_job_count: int
    """The same count over all containers of this host."""


_IS_ALIVE = workers.c.alive_until > NOW
_IS_JOB_OF_WORKER = (jobs.c.status == "running") & (jobs.c.worker_id == workers.c.id)
_CURRENT_JOB_ID = select(jobs.c.id).where(_IS_JOB_OF_WORKER).limit(1).scalar_subquery()
_SELECT_LIVE = (
    select(workers, _CURRENT_JOB_ID.label("job_id")).where(_IS_ALIVE).order_by(workers.c.id)
)
_SELECT_ALL = select(workers, (workers.c.alive_until < NOW).label("has_expired"))
_SELECT_LIVE_ON_HOST = select(
    workers.c.machine, exists().where(_IS_JOB_OF_WORKER).label("is_busy")
).where(workers.c.boot_id == BOOT_ID, _IS_ALIVE)
_QUEUED_JOB_EXISTS = exists().where(jobs.c.status == "queued")
_SELECT_QUEUE_STATE = select(
    _QUEUED_JOB_EXISTS.label("has_queued_jobs"),
    _QUEUED_JOB_EXISTS.where(~jobs.c.waiting_for_memory).label("has_startable_jobs"),
    _QUEUED_JOB_EXISTS.where(jobs.c.waiting_for_memory, jobs.c.cancel_requested).label(
        "has_blocked_cancellation"
    ),
)


class WorkerRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def update_heartbeat(self, worker_id: str, timeout_seconds: float) -> None:
        """Mark this process as alive for `timeout_seconds`, and register it if necessary."""
        heartbeat = {"seen_at": NOW, "alive_until": NOW + timeout_seconds}
        with self._database.begin_write() as connection:
            result = connection.execute(update(workers).filter_by(id=worker_id).values(heartbeat))
            if result.rowcount == 0:
                connection.execute(
                    insert(workers).values(
                        id=worker_id,
                        host=socket.gethostname(),
                        machine=MACHINE_ID,
                        boot_id=BOOT_ID,
                        pid=os.getpid(),
                        **heartbeat,
                    )
                )

    def delete_workers(self, worker_ids: Collection[str]) -> None:
        with self._database.begin_write() as connection:
            connection.execute(delete(workers).where(workers.c.id.in_(worker_ids)))

    def list_live_workers(self) -> list[WorkerRecord]:
        rows = self._database.fetch_rows(_SELECT_LIVE)
        return [_build_record(row) for row in rows if not _is_process_dead(row)]

    def find_lost_workers(self) -> LostWorkers:
        rows = self._database.fetch_rows(_SELECT_ALL)
        return LostWorkers(
            dead_ids={row.id for row in rows if _is_process_dead(row)},
            expired_ids={row.id for row in rows if row.has_expired},
        )

    def get_worker_load(self) -> WorkerLoad:
        queue = self._database.fetch_rows(_SELECT_QUEUE_STATE)[0]
        # An idle worker counts as busy while there is a job that it could start.
        machine_ids = [
            worker.machine
            for worker in self._database.fetch_rows(_SELECT_LIVE_ON_HOST)
            if worker.is_busy or queue.has_startable_jobs
        ]
        return WorkerLoad(
            has_queued_jobs=queue.has_queued_jobs,
            has_blocked_cancellation=queue.has_blocked_cancellation,
            machine_job_count=max(machine_ids.count(MACHINE_ID), 1),
            host_job_count=max(len(machine_ids), 1),
        )


def _is_process_dead(worker: SqlRow) -> bool:
    """Return True if the process is known not to exist. Only its machine can detect that."""
    if worker.machine != MACHINE_ID:
        return False
    try:
        os.kill(worker.pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _build_record(row: SqlRow) -> WorkerRecord:
    return WorkerRecord(
        id=row.id,
        host=row.host,
        pid=row.pid,
        started_at=convert_timestamp(row.started_at),
        seen_at=convert_timestamp(row.seen_at),
        job_id=row.job_id,
    )
