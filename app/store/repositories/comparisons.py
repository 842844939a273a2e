"""Comparisons: groups of jobs that one request submitted."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import delete, select

from app.store.blobs import BlobStore
from app.store.database import Database, SqlRow
from app.store.records import JsonObject, Page, convert_timestamp
from app.store.repositories.jobs import delete_ended_jobs
from app.store.repositories.references import create_not_found_error
from app.store.tables import comparisons, idempotency_keys, jobs


@dataclass(frozen=True)
class ComparisonRecord:
    id: str
    created_at: datetime
    job_ids: list[str]
    """In the order of the request, including jobs that have since been deleted."""
    request: JsonObject
    """The request's fields other than `job`."""


class ComparisonRepository:
    def __init__(self, database: Database, blobs: BlobStore) -> None:
        self._database = database
        self._blobs = blobs

    def get_comparison(self, comparison_id: str) -> ComparisonRecord:
        row = self._database.fetch_first_row(select(comparisons).filter_by(id=comparison_id))
        if row is None:
            raise create_not_found_error("comparison", comparison_id)
        return _build_record(row)

    def list_comparisons(self, cursor: str | None, limit: int) -> Page[ComparisonRecord]:
        page = self._database.fetch_page(select(comparisons), cursor, limit)
        return Page([_build_record(row) for row in page.items], page.next_cursor)

    def delete_comparison(self, comparison_id: str) -> None:
        """Delete the comparison and its jobs. Raises ConflictError if any job is still active."""
        with self._database.begin_write() as connection:
            if connection.execute(delete(comparisons).filter_by(id=comparison_id)).rowcount == 0:
                raise create_not_found_error("comparison", comparison_id)
            delete_ended_jobs(connection, self._blobs, jobs.c.comparison_id == comparison_id)
            connection.execute(delete(idempotency_keys).filter_by(created_id=comparison_id))
        self._blobs.sweep_loose_blobs()


def _build_record(row: SqlRow) -> ComparisonRecord:
    return ComparisonRecord(row.id, convert_timestamp(row.created_at), row.job_ids, row.request)
