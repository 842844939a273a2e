"""Parameters and responses of the model routes."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import Path

from app.learning.model.model import ModelCard
from app.schemas import Schema
from app.services.models import ModelRecord

ModelName = Annotated[str, Path(description="A model id or an alias.")]


class _ModelMetadata(Schema):
    id: str
    job_id: str | None
    """`null` for an imported model."""
    created_at: datetime
    aliases: list[str]


class StoredModel(ModelCard, _ModelMetadata):
    """A model's input columns, outputs and validation scores."""

    @classmethod
    def from_record(cls, record: ModelRecord) -> Self:
        return cls(
            id=record.id,
            job_id=record.job_id,
            created_at=record.created_at,
            aliases=record.aliases,
            **dict(record.card),
        )
