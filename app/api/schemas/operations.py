"""Responses of the health and worker routes."""

from datetime import datetime
from typing import Literal

from app.schemas import Schema


class Health(Schema):
    status: Literal["ok"]


class Worker(Schema):
    """A process that trains one job at a time."""

    id: str
    host: str
    pid: int
    started_at: datetime
    seen_at: datetime
    """The time of its last heartbeat."""
    job_id: str | None
    """`null` while it is idle."""


class Workers(Schema):
    items: list[Worker]
