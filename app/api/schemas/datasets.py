"""Request options and responses of the dataset routes."""

from datetime import datetime
from typing import Self

from app.schemas import Schema
from app.services.datasets import ProfiledDataset
from app.tables.profile import Profile


class DatasetOptions(Schema):
    name: str | None = None
    """The name of the dataset. Defaults to the filename."""


class _DatasetMetadata(Schema):
    id: str
    name: str | None
    """The `name` option of the upload, or else the filename."""
    created_at: datetime


class Dataset(Profile, _DatasetMetadata):
    """An uploaded table, with its inferred column types and statistics."""

    @classmethod
    def from_dataset(cls, dataset: ProfiledDataset) -> Self:
        return cls(
            id=dataset.id, name=dataset.name, created_at=dataset.created_at, **dict(dataset.profile)
        )


class DatasetSummary(_DatasetMetadata):
    rows: int
    """The row count."""

    @classmethod
    def from_dataset(cls, dataset: ProfiledDataset) -> Self:
        return cls(
            id=dataset.id,
            name=dataset.name,
            created_at=dataset.created_at,
            rows=dataset.profile.rows,
        )
