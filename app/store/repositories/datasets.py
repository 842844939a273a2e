"""Datasets: immutable tables, uploaded or posted inline in a job. The id is the blob's key."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, exists, insert, select

from app.request_context import reserve_memory
from app.store.blobs import BlobStore
from app.store.cache import BlobCache
from app.store.database import Database, SqlRow
from app.store.ids import generate_id
from app.store.records import Page, convert_timestamp
from app.store.repositories.references import check_not_in_use, create_not_found_error
from app.store.tables import datasets, uses
from app.tables.profile import Profile
from app.tables.serialization import deserialize_table, serialize_table
from app.tables.table import Table

CACHE_CAPACITY_BYTES = 64 * 2**20

_SELECT_ID = select(datasets.c.id).where(datasets.c.id == bindparam("id"))


@dataclass(frozen=True)
class DatasetRecord:
    id: str
    name: str | None
    created_at: datetime
    profile: Profile | None
    """None for an inline dataset, which is profiled on demand."""


class DatasetRepository:
    def __init__(self, database: Database, blobs: BlobStore) -> None:
        self._database = database
        self._blobs = blobs
        self.cache = BlobCache(blobs, self._read_table, CACHE_CAPACITY_BYTES, size_factor=1)

    def add_dataset(self, table: Table, name: str | None, profile: Profile) -> DatasetRecord:
        dataset_id = generate_id("dataset")
        statement = (
            insert(datasets)
            .values(id=dataset_id, name=name, inline=False, profile=profile.model_dump(mode="json"))
            .returning(datasets.c.created_at)
        )
        with self._blobs.write_blob(dataset_id, serialize_table(table)) as connection:
            created_at = connection.execute(statement).scalar_one()
        return DatasetRecord(dataset_id, name, convert_timestamp(created_at), profile)

    def get_dataset(self, dataset_id: str) -> DatasetRecord:
        row = self._database.fetch_first_row(select(datasets).filter_by(id=dataset_id))
        if row is None:
            raise create_not_found_error("dataset", dataset_id)
        return _build_record(row)

    def list_datasets(self, cursor: str | None, limit: int) -> Page[DatasetRecord]:
        """Return a page of the uploaded datasets. Inline datasets are not listed."""
        page = self._database.fetch_page(select(datasets).filter_by(inline=False), cursor, limit)
        return Page([_build_record(row) for row in page.items], page.next_cursor)

    def load_table(self, dataset_id: str) -> Table:
        # Another process may have deleted a dataset that is still in this process's cache.
        if self._database.fetch_first_row(_SELECT_ID, id=dataset_id) is None:
            raise create_not_found_error("dataset", dataset_id)
        table, size_bytes = self.cache.load_entry(dataset_id)
        reserve_memory(2 * size_bytes)  # Callers copy the rows, even after a cache hit.
        return table

    def delete_dataset(self, dataset_id: str) -> None:
        with self._database.begin_write() as connection:
            # The DELETE comes first, because it waits for any submission that has locked the row.
            if connection.execute(delete(datasets).filter_by(id=dataset_id)).rowcount == 0:
                raise create_not_found_error("dataset", dataset_id)
            check_not_in_use(connection, "dataset", dataset_id)
            self._blobs.discard_blob(connection, dataset_id)
        self.cache.discard_entry(dataset_id)
        self._blobs.sweep_loose_blobs()

    def _read_table(self, dataset_id: str) -> Table:
        return deserialize_table(self._blobs.read_blob(dataset_id))


def delete_unused_inline_datasets(
    connection: Connection, blobs: BlobStore, candidate_ids: Collection[str]
) -> None:
    """Delete each inline dataset in `candidate_ids` that no job refers to."""
    is_candidate = datasets.c.id.in_(candidate_ids) & datasets.c.inline
    # Lock first, so that the DELETE sees a job that was submitted concurrently.
    connection.execute(select(datasets.c.id).where(is_candidate).with_for_update())
    is_unused = ~exists().where(uses.c.source_id == datasets.c.id)
    statement = delete(datasets).where(is_candidate, is_unused).returning(datasets.c.id)
    for dataset_id in connection.scalars(statement).all():
        blobs.discard_blob(connection, dataset_id)


def _build_record(row: SqlRow) -> DatasetRecord:
    profile = None if row.inline else Profile.model_validate(row.profile)
    return DatasetRecord(row.id, row.name, convert_timestamp(row.created_at), profile)
