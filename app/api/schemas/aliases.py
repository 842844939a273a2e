"""Parameters, requests and responses of the alias routes."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import Path
from pydantic import Field

from app.api.errors.problems import Problem
from app.learning.evaluation.evaluate import PairingOptions
from app.schemas import Note, Schema
from app.services.aliases import AliasAction, AliasRecord, ModelComparison

AliasName = Annotated[
    str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=100, examples=["fraud-current"])
]


class AliasRequest(PairingOptions):
    model: str
    """A model id or another alias."""
    if_better_on: str | None = None
    """A dataset id. The alias moves only if `model` is significantly better on those rows than the
    alias's current model. Otherwise the response is 409 `not_better`, with the comparison."""
    force: bool = False
    """Allows a model with another task, target, classes or quantiles. It does not override
    `if_better_on`."""


class AliasChange(Schema):
    action: AliasAction | None
    """`null` for a change by a release that did not record it. Its `key` is then unknown too."""
    model_id: str
    """The alias's model after the change."""
    changed_at: datetime | None
    """`null` if it was not recorded."""
    key: str | None
    """The name of the API key, such as `TALWEG_API_KEY`. `null` if the server required none."""
    forced: bool
    """Whether `force` allowed an incompatible model."""
    comparison: ModelComparison | None
    """The comparison that `if_better_on` made."""


class Alias(Schema):
    name: str
    model_id: str
    updated_at: datetime
    history: list[str]
    """The ids of the alias's previous models, oldest first. A rollback removes the last one."""
    changes: list[AliasChange]
    """The latest 200 changes, oldest first."""

    @classmethod
    def from_record(cls, record: AliasRecord) -> Self:
        return cls.model_validate(record, from_attributes=True)


class UpdatedAlias(Alias):
    warnings: list[Note] = Field(default=[], exclude_if=lambda warnings: not warnings)
    """Omitted if there are none."""


class Aliases(Schema):
    items: list[Alias]


class NotBetterProblem(ModelComparison, Problem):
    """The error `not_better`, with the comparison."""

    warnings: list[Note]
    """The warnings of the comparison."""
