"""Creates, profiles, lists and deletes datasets."""

from dataclasses import dataclass
from datetime import datetime

from app.services.table_sources import TableFile
from app.store.records import Page
from app.store.repositories.datasets import DatasetRecord, DatasetRepository
from app.tables.profile import Profile, profile_table

_MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class ProfiledDataset:
    id: str
    name: str | None
    created_at: datetime
    profile: Profile


class DatasetService:
    """All methods block."""

    def __init__(self, datasets: DatasetRepository) -> None:
        self._datasets = datasets

    def create_dataset(self, table_file: TableFile, name: str | None) -> ProfiledDataset:
        table = table_file.read_table()
        record = self._datasets.add_dataset(table, _sanitize_name(name), profile_table(table))
        return self._attach_profile(record)

    def get_dataset(self, dataset_id: str) -> ProfiledDataset:
        return self._attach_profile(self._datasets.get_dataset(dataset_id))

    def list_datasets(self, cursor: str | None, limit: int) -> Page[ProfiledDataset]:
        page = self._datasets.list_datasets(cursor, limit)
        return Page([self._attach_profile(record) for record in page.items], page.next_cursor)

    def delete_dataset(self, dataset_id: str) -> None:
        self._datasets.delete_dataset(dataset_id)

    def _attach_profile(self, record: DatasetRecord) -> ProfiledDataset:
        profile = record.profile
        if profile is None:  # The inline data of a job is profiled on demand.
            profile = profile_table(self._datasets.load_table(record.id))
        return ProfiledDataset(record.id, record.name, record.created_at, profile)


def _sanitize_name(name: str | None) -> str | None:
    """Truncate `name` and remove its non-printable characters. Return None if nothing remains."""
    if name is None:
        return None
    return "".join(filter(str.isprintable, name[:_MAX_NAME_LENGTH])) or None
