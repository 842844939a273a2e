"""Server-Sent Events, and the tokens that authorize a stream."""

from typing import Literal

from pydantic import BaseModel

from app.api.schemas.comparisons import Comparison
from app.api.schemas.jobs import Job, JobProgress, QueuePlace
from app.learning.schemas.results import Curve
from app.schemas import ResponseDict, Schema
from app.services.jobs import JobStatus

EventName = Literal["status", "progress", "curve", "end"]


class _Event(BaseModel):
    event: EventName
    data: object
    id: str | None = None


class StatusChange(ResponseDict):
    status: JobStatus


class JobStatusEvent(_Event):
    event: Literal["status"]
    data: StatusChange


class JobProgressEvent(_Event):
    event: Literal["progress"]
    data: JobProgress | QueuePlace


class JobCurveEvent(_Event):
    event: Literal["curve"]
    data: Curve


class JobEndEvent(_Event):
    event: Literal["end"]
    data: Job


JobEvent = JobStatusEvent | JobProgressEvent | JobCurveEvent | JobEndEvent


# A comparison's stream adds `job_id` to the data of its jobs' events.
class ComparisonStatusChange(StatusChange):
    job_id: str


class ComparisonJobProgress(JobProgress):
    job_id: str


class ComparisonQueuePlace(QueuePlace):
    job_id: str


class ComparisonCurve(Curve):
    job_id: str


class ComparisonStatusEvent(_Event):
    event: Literal["status"]
    data: ComparisonStatusChange


class ComparisonProgressEvent(_Event):
    event: Literal["progress"]
    data: ComparisonJobProgress | ComparisonQueuePlace


class ComparisonCurveEvent(_Event):
    event: Literal["curve"]
    data: ComparisonCurve


class ComparisonEndEvent(_Event):
    event: Literal["end"]
    data: Comparison


ComparisonEvent = (
    ComparisonStatusEvent | ComparisonProgressEvent | ComparisonCurveEvent | ComparisonEndEvent
)


class StreamToken(Schema):
    token: str
    url: str
    """The stream's path with the token in its query, for `new EventSource(...)`."""
    expires_in: int
    """The token's lifetime in seconds. Expiry does not close an open stream."""
