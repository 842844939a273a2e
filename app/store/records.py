"""Types and conversions that the records of several repositories use."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

type JsonObject = dict[str, Any]
"""The value of a JSON column. It was validated before it was written, so reads skip that cost."""


@dataclass(frozen=True)
class Page[T]:
    items: list[T]
    next_cursor: str | None
    """The `cursor` of the next page, or None on the last page."""


def convert_timestamp(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)


def dump_optional_model(model: BaseModel | None) -> JsonObject | None:
    return None if model is None else model.model_dump(mode="json")
