"""Referential integrity for datasets and models, which jobs and aliases refer to."""

from typing import Literal

from sqlalchemy import Connection, bindparam, select

from app.exceptions import ConflictError, NotFoundError
from app.store.job_states import ACTIVE_STATUSES
from app.store.tables import datasets, jobs, models, uses

type ReferencedKind = Literal["dataset", "model"]
type ResourceKind = Literal["dataset", "model", "alias", "job", "comparison", "monitor"]

MAX_QUOTED_NAME_LENGTH = 100

_SELECT_FOR_SHARE = {
    kind: select(table.c.id).filter_by(id=bindparam("id")).with_for_update(read=True)
    for kind, table in (("dataset", datasets), ("model", models))
}


def create_not_found_error(kind: ResourceKind, name: str) -> NotFoundError:
    return NotFoundError(
        f"{kind}_not_found", f"There is no {kind} '{name[:MAX_QUOTED_NAME_LENGTH]}'."
    )


def lock_resource(connection: Connection, kind: ReferencedKind, resource_id: str) -> bool:
    """Take a shared lock on the resource's row, and return whether the row exists.

    A concurrent delete waits for the lock, and then sees the reference that the caller inserted.
    """
    return connection.scalar(_SELECT_FOR_SHARE[kind], {"id": resource_id}) is not None


def check_not_in_use(connection: Connection, kind: ReferencedKind, resource_id: str) -> None:
    """Raise ConflictError if a queued or running job reads the resource."""
    job_id = connection.scalar(
        select(jobs.c.id)
        .join(uses)
        .where(uses.c.source_id == resource_id, jobs.c.status.in_(ACTIVE_STATUSES))
        .limit(1)
    )
    if job_id is not None:
        raise ConflictError(
            f"{kind}_in_use",
            f"The {kind} '{resource_id}' is in use by the job '{job_id}'. "
            "Wait for that job to end, or cancel it.",
        )
